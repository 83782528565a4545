"""The add-ons that Nodeyard knows by name: OpenYurt's cluster side, and two pod networks."""

from collections.abc import Iterable, Mapping
from ipaddress import ip_network
from typing import Any

from nodes import releases
from nodes.add_ons import AddOn
from nodes.desired import merged

Entry = dict[str, Any]
OPENYURT_CHARTS = "https://openyurtio.github.io/charts"


def openyurt(version: str) -> list[Entry]:
    """A patch release of OpenYurt has no charts of its own, so the images' tags are given."""
    chart_version = f"{'.'.join(version.removeprefix('v').split('.')[:2])}.0"
    shared, image = {"repository": OPENYURT_CHARTS, "version": chart_version}, {"image": {"tag": version}}
    return [
        # node-servant's tag is `latest` by default.
        {"name": "yurt-manager", "chart": "yurt-manager", "values": image | {"nodeServant": image}} | shared,
        {"name": "yurthub", "chart": "yurthub", "values": image} | shared,
    ]


def pod_network(name: str, pod_ranges: Iterable[str]) -> Entry:
    """Both ignore kubeadm's pod range by default, and use ranges that may be those of the hosts."""
    networks = [ip_network(one) for one in pod_ranges]
    ranges = {family: [str(one) for one in networks if one.version == family] for family in (4, 6)}
    return {"name": name} | (_cilium(ranges) if name == "cilium" else _calico(ranges))


def _cilium(ranges: Mapping[int, list[str]]) -> Entry:
    pools = {f"clusterPoolIPv{family}PodCIDRList": listed for family, listed in ranges.items() if listed}
    values = {
        "ipam": {"mode": "cluster-pool", "operator": pools},
        **{f"ipv{family}": {"enabled": bool(listed)} for family, listed in ranges.items()},
        "operator": {"replicas": 1},  # two cannot share a node, and a new cluster has only one
    }
    chart = {"repository": "https://helm.cilium.io", "chart": "cilium", "version": releases.CILIUM}
    return chart | {"values": values}


def _calico(ranges: Mapping[int, list[str]]) -> Entry:
    pools = [
        {"cidr": one, "encapsulation": "VXLAN", "natOutgoing": "Enabled"} for one in ranges[4] + ranges[6]
    ]
    values = {
        "installation": {"calicoNetwork": {"bgp": "Disabled", "ipPools": pools}},
        **{name: {"enabled": False} for name in ("goldmane", "whisker")},  # flow logs and their web interface
    }
    chart = {"repository": "https://docs.tigera.io/calico/charts", "chart": "tigera-operator"}
    return chart | {"version": releases.CALICO, "namespace": "tigera-operator", "values": values}


def completed(presets: Iterable[Entry], listed: Iterable[Entry]) -> list[AddOn]:
    """Return the presets and then the other add-ons. An entry with a preset's name overrides its fields."""
    entries = {one["name"]: one for one in presets}
    for entry in listed:
        preset = {} if entry.get("manifests") else entries.get(entry["name"], {})
        entries[entry["name"]] = merged(preset, entry)
    return [AddOn.model_validate(one) for one in entries.values()]
