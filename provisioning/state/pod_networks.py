"""What a cluster's pod network and a host's CNI configuration need from the host."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.state.objects import full_name

FOR_FLANNEL = frozenset({"bridge", "host-local", "loopback", "portmap"})
PLUGIN_FOLDER = re.compile(r"/.*(/cni/bin|lib(exec)?/cni)/?")
NETWORK_FOLDER = re.compile(r"/etc/cni/?|/.*/cni/net\.d/?")


@dataclass(frozen=True)
class PodNetwork:
    """The DaemonSets that install a CNI configuration on every node."""

    daemon_sets: tuple[str, ...] = ()
    plugin_folder: str = ""  # where they put their plugins
    is_flannel: bool = False

    @classmethod
    def of(cls, objects: Iterable[Object]) -> "PodNetwork":
        found = {
            full_name({"metadata": {"namespace": "default"} | item["metadata"]}): spec
            for item in objects
            if installs_network(spec := item.get("spec", {}).get("template", {}).get("spec", {}))
        }
        folders = [
            path for spec in found.values() for path in _host_paths(spec) if PLUGIN_FOLDER.fullmatch(path)
        ]
        images = [[one.get("image", "") for one in spec.get("containers", [])] for spec in found.values()]
        # Canal has a Flannel container too, but its pods are wired by Calico.
        is_flannel = any(all("flannel" in image for image in of_pod) for of_pod in images)
        return cls(tuple(found), next(iter(folders), "").rstrip("/"), is_flannel)


FLANNEL = PodNetwork(("kube-flannel/kube-flannel-ds",), paths.CNI_PLUGINS, is_flannel=True)
PRESETS = {
    "flannel": FLANNEL,
    "cilium": PodNetwork(("kube-system/cilium",), paths.CNI_PLUGINS),
    "calico": PodNetwork(("calico-system/calico-node",), paths.CNI_PLUGINS),
}


def installs_network(pod_spec: Object) -> bool:
    return bool(pod_spec.get("hostNetwork")) and any(map(NETWORK_FOLDER.fullmatch, _host_paths(pod_spec)))


def _host_paths(pod_spec: Object) -> list[str]:
    return [
        volume["hostPath"].get("path", "")
        for volume in pod_spec.get("volumes") or []
        if volume.get("hostPath")
    ]


@dataclass(frozen=True)
class CniConfig:
    """One file in the runtime's folder of CNI configurations."""

    path: str
    plugins: list[dict[str, Any]]  # empty if the file is not valid

    @classmethod
    def all_in(cls, files: Mapping[str, str]) -> list["CniConfig"]:
        """Return the configurations in the runtime's order. It uses the first."""
        return [cls(path, _plugins_in(files[path])) for path in sorted(files)]

    @property
    def programs(self) -> set[str]:
        """The plugin binaries that a pod needs to get its address."""
        ipams = [one["ipam"] for one in self.plugins if isinstance(one.get("ipam"), dict)]
        named = {str(one["type"]) for one in (*self.plugins, *ipams) if one.get("type")}
        return named | ({"bridge", "host-local"} if self._delegates_to_bridge else set())

    @property
    def gateway_bridges(self) -> set[str]:
        """The bridges to which the bridge plugin gives an address from the pod range."""
        bridges = [one for one in self.plugins if one.get("type") == "bridge"]
        return {
            str(one.get("bridge") or "cni0")
            for one in bridges
            if one.get("isGateway") or one.get("isDefaultGateway")
        }

    @property
    def _delegates_to_bridge(self) -> bool:
        delegates = (one.get("delegate") or {} for one in self.plugins if one.get("type") == "flannel")
        return any(isinstance(one, dict) and one.get("type", "bridge") == "bridge" for one in delegates)


def _plugins_in(text: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(text)
        return [dict(plugin) for plugin in document.get("plugins", [document])]
    except (ValueError, TypeError, AttributeError):
        return []
