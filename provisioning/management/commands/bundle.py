import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError, CommandParser

from controlplane import documents
from controlplane.management.base import ServerCommand
from nodes import add_on_presets
from nodes.add_ons import OF_OPENYURT, POD_NETWORKS, AddOn, validate_add_ons
from nodes.models import Cluster, HubForm
from nodes.validators import with_v
from provisioning.bundles.packing import BundleSpec, pack
from provisioning.errors import Failure
from provisioning.remote.artifacts import sha256_of
from provisioning.remote.facts import ARCHITECTURES
from provisioning.state import hub_setup, versions
from provisioning.steps.cluster import pod_network

RELEASE = r"v\d+\.\d+\.\d+"


def _like(pattern: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        text = with_v(text)
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ArgumentTypeError(f"write it as {example}")
        return text

    return check


def _add_ons_in(path: str) -> list[dict[str, Any]]:
    try:
        validate_add_ons(entries := documents.parse(Path(path).read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise ArgumentTypeError(str(error)) from None
    except ValidationError as error:
        raise ArgumentTypeError(error.messages[0]) from None
    return list(entries)


class Command(ServerCommand):
    help = (
        "Download the binaries and images for a Kubernetes version into one file for offline use. "
        "Load the file with `nodeyard load-bundle`. This command needs no database."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        add, defaults = parser.add_argument, Cluster()
        add(
            "kubernetes",
            metavar="VERSION",
            type=_like(rf"{RELEASE}(\+k3s\d+)?", "v1.33.4 or v1.33.4+k3s1"),
            help="the Kubernetes or k3s version, such as v1.33.4 or v1.33.4+k3s1",
        )
        add("file", metavar="FILE", type=Path, help="the bundle file to create")
        add(
            "--architecture",
            action="append",
            choices=ARCHITECTURES.values(),
            help="a CPU architecture to include; can be repeated (default: amd64)",
        )
        add("--workers-only", action="store_true", help="leave out the control-plane images")
        for part in ("containerd", "runc", "cni-plugins", "yurthub"):
            default = getattr(defaults, f"{part.replace('-', '_')}_version")
            version = _like(rf"{RELEASE}(-[a-z0-9.]+)?" + "|none" * (part == "yurthub"), default)
            about = f"the {part} version" + ", or none to leave it out" * (part == "yurthub")
            add(
                f"--{part}",
                metavar="VERSION",
                type=version,
                default=default,
                help=f"{about} (default: {default})",
            )
        add(
            "--yurthub-pod",
            action="store_true",
            help="include YurtHub's image, for nodes that run it as a pod",
        )
        add(
            "--yurthub-image",
            metavar="NAME",
            default=defaults.yurthub_image,
            help="YurtHub's image name, without a tag",
        )
        add(
            "--etcd",
            metavar="VERSION",
            type=_like(RELEASE, "v3.5.33"),
            help="include the etcd binaries, for an etcd that kubeadm does not manage",
        )
        add(
            "--flannel",
            action="store_true",
            help="include the images of Flannel, the default pod network of create-cluster",
        )
        add(
            "--add-ons",
            metavar="FILE",
            type=_add_ons_in,
            default=[],
            help="include Helm, and the charts and images of the add-ons that this YAML file lists",
        )
        add(
            "--openyurt",
            action="store_true",
            help="include the charts and images of OpenYurt's cluster side, for the --yurthub version",
        )
        add(
            "--image-repository",
            metavar="NAME",
            default="registry.k8s.io",
            help="the registry of the Kubernetes images, as in kubeadm's --image-repository",
        )
        add(
            "--image",
            action="append",
            default=[],
            metavar="NAME",
            help="an extra image for every node; can be repeated",
        )

    def handle(self, *, file: Path, **options: Any) -> str:
        if file.exists():
            raise CommandError(f"{file} already exists. Choose another name, or delete the file.")
        try:
            packed = pack(_spec(**options), file.absolute(), settings.NODEYARD_MIRROR_URL, self.stderr.write)
        except Failure as failure:
            raise CommandError(failure) from None
        except OSError as error:
            raise CommandError(
                f"{file} could not be written: {error}. Fix the cause and try again."
            ) from None
        return f"Packed {packed} into {file}.\nSHA-256 {sha256_of(file)}"


def _spec(*, yurthub: str, **options: Any) -> BundleSpec:
    form = "" if yurthub == "none" else hub_setup.usual_form(yurthub)
    needs_image = form == HubForm.STATIC_POD or (form and options["yurthub_pod"])
    as_given = ("kubernetes", "containerd", "runc", "cni_plugins", "image_repository", "workers_only")
    return BundleSpec(
        **{name: options[name] for name in as_given},
        architectures=list(dict.fromkeys(options["architecture"] or ["amd64"])),
        yurthub_binary=yurthub if form == HubForm.SERVICE else "",
        yurthub_image=f"{options['yurthub_image']}:{yurthub}" if needs_image else "",
        crictl=versions.kubeadm_needs("crictl", options["kubernetes"]),
        etcd=options["etcd"] or "",
        images=[*options["image"], *(pod_network.flannel_images() if options["flannel"] else [])],
        add_ons=_add_ons(options["add_ons"], yurthub, with_openyurt=options["openyurt"]),
    )


def _add_ons(listed: list[dict[str, Any]], yurthub: str, *, with_openyurt: bool) -> list[AddOn]:
    named = {one["name"] for one in listed}.union(OF_OPENYURT * with_openyurt)
    if yurthub == "none" and named.intersection(OF_OPENYURT):
        raise CommandError("OpenYurt's charts need a version. Leave out `--yurthub none`.")
    networks = [add_on_presets.pod_network(name, ["10.244.0.0/16"]) for name in POD_NETWORKS]  # any range
    presets = [*networks, *add_on_presets.openyurt(yurthub)]
    return add_on_presets.completed((one for one in presets if one["name"] in named), listed)
