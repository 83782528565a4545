"""Downloading everything that hosts need for one Kubernetes version, and packing it into one file."""

import io
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from controlplane.private_file import replacing
from nodes import releases
from nodes.add_ons import AddOn
from provisioning.bundles import add_ons, index
from provisioning.bundles.index import Audience, File, Image, Index
from provisioning.errors import Failure
from provisioning.remote import artifacts, registry, waiting
from provisioning.remote.artifacts import Artifact, Cache, sha256_of
from provisioning.remote.facts import ARCHITECTURES

ON_CONTROL_PLANES = re.compile(r"/(kube-apiserver|kube-controller-manager|kube-scheduler|etcd):")


@dataclass(frozen=True)
class BundleSpec:
    """What to put in a bundle. An optional component with an empty version is left out."""

    kubernetes: str
    architectures: Sequence[str]
    containerd: str
    runc: str
    cni_plugins: str
    image_repository: str
    yurthub_binary: str = ""
    yurthub_image: str = ""
    etcd: str = ""
    crictl: bool = False
    workers_only: bool = False
    images: Sequence[str] = ()
    add_ons: Sequence[AddOn] = ()

    @property
    def is_k3s(self) -> bool:
        return "+k3s" in self.kubernetes

    def downloads(self, architecture: str) -> Iterator[Artifact]:
        if self.add_ons:  # for Nodeyard's own machine
            yield artifacts.helm(releases.HELM, architecture)
        if self.yurthub_binary:
            yield artifacts.yurthub(self.yurthub_binary, architecture)
        if self.is_k3s:
            yield artifacts.k3s(self.kubernetes, architecture)
            yield artifacts.k3s_images(self.kubernetes, architecture)
            return
        for program in ("kubeadm", "kubelet"):
            yield artifacts.kubernetes(program, self.kubernetes, architecture)
        if self.crictl:
            yield artifacts.crictl(self.kubernetes, architecture)
        for program in artifacts.CONTAINERD_PROGRAMS:
            yield artifacts.containerd(program, self.containerd, architecture)
        yield artifacts.runc(self.runc, architecture)
        for plugin in artifacts.CNI_PLUGINS:
            yield artifacts.cni_plugin(plugin, self.cni_plugins, architecture)
        for program in ("etcd", "etcdutl") if self.etcd else ():
            yield artifacts.etcd(program, self.etcd, architecture)


@dataclass
class _Reporter(waiting.Supervisor):
    report: Callable[[str], None]

    def log(self, line: str) -> None:
        self.report(line)


def pack(spec: BundleSpec, target: Path, mirror: str, report: Callable[[str], None]) -> Index:
    """Write a bundle. Downloads are staged next to the target file, because /tmp is often small."""
    extra = [registry.Reference.parse(name) for name in spec.images]
    with (
        tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder,
        waiting.supervised_by(_Reporter(report)),
    ):
        scratch = Path(folder)
        cache, blobs = Cache(scratch / "downloads", mirror), {}
        files: list[File] = []
        images: list[Image] = []
        for artifact, path in _files(spec, cache, report):
            blobs[path.name], size = path, path.stat().st_size
            files.append(
                File(sha256=path.name, size=size, location=artifact.location, member=artifact.member)
            )
        audiences = dict(_images(spec, cache, scratch)) | dict.fromkeys(extra, "all")
        for architecture in spec.architectures:
            for name, audience in audiences.items():
                report(f"{name} for {architecture}")
                path = scratch / f"{len(images)}.tar"
                registry.save(name, architecture, path, mirror)
                blobs[sha256 := sha256_of(path)] = path
                about = {"name": str(name), "architecture": architecture, "audience": audience}
                images.append(Image.model_validate(about | {"sha256": sha256, "size": path.stat().st_size}))
        packed = Index(format=1, kubernetes=spec.kubernetes, files=files, images=images)
        _write(packed, blobs, target)
    return packed


def _files(spec: BundleSpec, cache: Cache, report: Callable[[str], None]) -> Iterator[tuple[Artifact, Path]]:
    for artifact in (one for each in spec.architectures for one in spec.downloads(each)):
        report(f"{artifact.location} {artifact.member}".strip())
        yield artifact, cache.fetch(artifact)
    for add_on in (one for one in spec.add_ons if one.chart):
        report(add_on.source)
        yield add_ons.chart_of(add_on, cache)


def _images(spec: BundleSpec, cache: Cache, scratch: Path) -> Iterator[tuple[registry.Reference, Audience]]:
    for name in (name for one in spec.add_ons for name in add_ons.images_of(one, cache, spec.kubernetes)):
        yield registry.Reference.parse(name), "add-on"
    for name in [] if spec.is_k3s else _kubeadm_images(spec, cache, scratch):
        if not ON_CONTROL_PLANES.search(name):
            yield registry.Reference.parse(name), "all"
        elif not spec.workers_only:
            yield registry.Reference.parse(name), "control-plane"
    if spec.yurthub_image:
        yield registry.Reference.parse(spec.yurthub_image), "hub"


def _kubeadm_images(spec: BundleSpec, cache: Cache, scratch: Path) -> list[str]:
    """Ask kubeadm for its images. Only kubeadm knows the etcd, CoreDNS and pause versions that it uses."""
    own = ARCHITECTURES.get(platform.machine())
    if platform.system() != "Linux" or own is None:
        raise Failure(
            "Building a bundle runs kubeadm to list the required images, "
            "and kubeadm cannot run on this machine.",
            "Run `nodeyard bundle` on an amd64 or arm64 Linux machine.",
        )
    kubeadm = scratch / "kubeadm"
    shutil.copy(cache.fetch(artifacts.kubernetes("kubeadm", spec.kubernetes, own)), kubeadm)
    kubeadm.chmod(0o700)
    options = (f"--kubernetes-version={spec.kubernetes}", f"--image-repository={spec.image_repository}")
    listed = subprocess.run(
        [kubeadm, "config", "images", "list", *options], capture_output=True, text=True, check=False
    )
    if listed.returncode:
        raise Failure(
            f"`kubeadm config images list` failed: {listed.stderr.strip()[:300]}",
            "Check the Kubernetes version and --image-repository.",
        )
    return listed.stdout.split()


def _write(packed: Index, blobs: dict[str, Path], target: Path) -> None:
    text = packed.model_dump_json(indent=1).encode()
    with replacing(target) as draft, tarfile.open(fileobj=draft, mode="w") as archive:
        archive.addfile(_entry(index.NAME, len(text)), io.BytesIO(text))
        for sha256, path in blobs.items():
            with path.open("rb") as file:
                archive.addfile(_entry(f"blobs/{sha256}", path.stat().st_size), file)


def _entry(name: str, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry
