"""Which container runtime a host has."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from nodes.models import Cluster
from provisioning.engine.changes import Change
from provisioning.remote import paths
from provisioning.remote.facts import Facts, parse_flags
from provisioning.state import membership
from provisioning.state.containerd_settings import ContainerdSettings
from provisioning.state.unit_environment import command_of, environment_of

MANAGED_MARK = "Written by Nodeyard"  # marks the files that Nodeyard manages and may overwrite
RESTARTS = [
    Change(
        "restart-runtime",
        says="Restart the container runtime if it is running (containers keep running)",
    )
]


@dataclass(frozen=True)
class Runtime:
    unit: str
    socket: str = field(compare=False)
    ctr: str = field(default="", compare=False)  # its ctr command, if the runtime is based on containerd


CONTAINERD = Runtime("containerd", paths.CONTAINERD_SOCKET, "ctr")
CRI_O = Runtime("crio", paths.CRIO_SOCKET)
K3S = Runtime("k3s-agent", "unix:///run/k3s/containerd/containerd.sock", "k3s ctr")


def of(facts: Facts, cluster: Cluster | None = None) -> Runtime:
    """Return the runtime that the host's kubelet uses, or would use after a join."""
    if membership.kubelet_of(facts, cluster).is_k3s:
        return K3S
    if endpoint := kubelet_endpoint(facts):
        return CRI_O if endpoint.endswith("/crio/crio.sock") else _containerd(facts)
    crio, containerd = facts.units["crio"], facts.units["containerd"]
    prefers_crio = (crio.active, crio.enabled, crio.exists) > (
        containerd.active,
        containerd.enabled,
        containerd.exists,
    )
    return CRI_O if prefers_crio else _containerd(facts)


def kubelet_endpoint(facts: Facts) -> str:
    """Return the runtime's socket as a joined kubelet has it, or "" if nothing sets it.

    Up to Kubernetes 1.33, kubeadm passes a flag. Later versions write the socket to instance-config.yaml.
    """
    if flag := facts.kubelet_flags.get("container-runtime-endpoint"):
        return flag
    setting = r"""(?m)^(?:[^#\n]*--container-runtime-endpoint=|containerRuntimeEndpoint: *["']?)([^\s"']+)"""
    files = (paths.KUBELET_FLAGS, paths.KUBELET_CONFIG, paths.KUBELET_INSTANCE_CONFIG)
    found = (re.search(setting, facts.files.get(path, "")) for path in files if membership.is_joined(facts))
    return next((match[1] for match in found if match), "")


def _containerd(facts: Facts) -> Runtime:
    """Return containerd with the socket that its unit or its configuration file gives it."""
    address = containerd_flag(facts, "address") or _address_in(facts.files.get(paths.CONTAINERD_CONFIG, ""))
    if not re.fullmatch(r"/[\w./-]+", address) or CONTAINERD.socket.endswith(address):
        return CONTAINERD
    return Runtime(CONTAINERD.unit, f"unix://{address}", f"ctr --address {address}")


@lru_cache(maxsize=64)  # most steps ask which runtime a host has
def _address_in(config: str) -> str:
    return ContainerdSettings.parse(config).address


def containerd_flag(facts: Facts, name: str) -> str:
    """Return the value of a flag in containerd's unit. Its flags also have a one-letter form."""
    unit = facts.units["containerd"]
    words = [word.value for word in command_of(unit, environment_of(unit, facts.files))]
    flags = parse_flags([f"-{word}" if re.match(r"-\w", word) else word for word in words])
    return flags.get(name) or flags.get(name[0], "")


def is_known(facts: Facts) -> bool:
    """Whether the kubelet uses a runtime that Nodeyard supports. cri-dockerd, for example, is not one."""
    runtime = of(facts)
    endpoint = kubelet_endpoint(facts) or runtime.socket
    own_path = runtime.socket.removeprefix("unix://").removeprefix("/var")
    return facts.units[runtime.unit].exists and endpoint.endswith(own_path)


def is_managed(facts: Facts) -> bool:
    """Whether Nodeyard has installed the runtime, or will install it because the host has none."""
    has_none = not (facts.units["containerd"].exists or facts.units["crio"].exists)
    return has_none or (
        of(facts) == CONTAINERD and MANAGED_MARK in facts.files.get(paths.CONTAINERD_UNIT, "")
    )
