"""A new cluster's pod network: Flannel, or the user's own manifests."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from ipaddress import ip_network
from pathlib import Path

from django.core.exceptions import ValidationError

from nodes.manifests import describe, parse_manifests
from provisioning.engine.changes import Change
from provisioning.engine.step import Verdict, Wait, needs
from provisioning.remote.kube import Object, object_path
from provisioning.steps.base.context import Context, Step
from provisioning.steps.cluster.creation import KubeadmInit

FLANNEL = Path(__file__).with_name("flannel.yaml")
# The API server fills in defaults and rewrites quantities, so objects are compared by the digest in this
# annotation instead of by their fields.
APPLIED = "nodeyard/applied"
FIRST_KINDS = ("Namespace", "CustomResourceDefinition")


class PodNetwork(Step):
    name = "pod-network"
    title = "Install the pod network"

    def __init__(self, objects: Sequence[Object]) -> None:
        self.objects = sorted(objects, key=lambda item: item["kind"] not in FIRST_KINDS)

    def wanted(self, ctx: Context) -> list[Object]:
        return self.objects

    def check(self, ctx: Context) -> Verdict:
        missing = self.wanted(ctx)
        if missing and not ctx.will_change(KubeadmInit):
            missing = [item for item, _ in self._missing(ctx)]
        return needs(
            Change("apply-object", describe(item), new=item, says="Apply {target}") for item in missing
        )

    def apply(self, ctx: Context) -> None:
        unserved = set()
        # Skip unknown kinds and apply the other objects, which may include the operator that adds the CRD.
        for item, path in self._missing(ctx):
            if path:
                ctx.kube.apply(path, _stamped(item))
                ctx.log(f"Applied {describe(item)}.")
            else:
                unserved.add("{kind} of {apiVersion}".format_map(item))
        if unserved:
            raise Wait(
                f"the API server to serve {', '.join(sorted(unserved))}",
                ctx.timeout,
                "Check the kind and apiVersion in the manifests, and that the manifests install the CRD.",
            )

    def _missing(self, ctx: Context) -> Iterator[tuple[Object, str | None]]:
        """Yield each missing or outdated object with its API path, which is None if its kind is unknown."""
        resources = cache(ctx.kube.resources)
        for item in self.wanted(ctx):
            resource = resources(item["apiVersion"]).get(item["kind"])
            path = object_path(item, resource) if resource else None
            found = ctx.kube.get(path) if path else None
            if not found or found["metadata"].get("annotations", {}).get(APPLIED) != _digest(item):
                yield item, path


def _digest(item: Object) -> str:
    return hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()


def _stamped(item: Object) -> Object:
    annotations = (item["metadata"].get("annotations") or {}) | {APPLIED: _digest(item)}
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def flannel(pod_ranges: list[str]) -> list[Object]:
    """Return Flannel's objects for one IPv4 range, one IPv6 range, or one of each."""
    ranges = {network.version: str(network) for network in map(ip_network, pod_ranges)}
    if not ranges or len(ranges) < len(pod_ranges):
        raise ValidationError(
            "Flannel takes one pod range per IP family. "
            "Set pod_range to one range, or to one IPv4 range and one IPv6 range."
        )
    settings: Object = {"EnableIPv4": 4 in ranges, "EnableIPv6": 6 in ranges, "Backend": {"Type": "vxlan"}}
    settings |= {"Network" if version == 4 else "IPv6Network": cidr for version, cidr in ranges.items()}

    objects = {item["kind"]: item for item in parse_manifests(FLANNEL.read_text())}
    objects["ConfigMap"]["data"]["net-conf.json"] = json.dumps(settings, sort_keys=True)
    # Choose the interface by the node's address, because the default route may not lead to the other nodes.
    # With IPv6, that address can be of a family for which flanneld finds no interface.
    if 6 not in ranges:
        objects["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]["args"] = ["--iface=$(NODE_IP)"]
    return list(objects.values())


def flannel_images() -> list[str]:
    return re.findall(r"(?m)^ +image: (?:&\w+ )?(\w\S+)", FLANNEL.read_text())
