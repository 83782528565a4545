"""A common view of a host's kubelet, whether kubeadm or k3s set it up. It only reads facts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import StrEnum

from provisioning.remote.facts import Facts
from provisioning.remote.shell import Script

HUB_PROXY = "http://127.0.0.1:10261"
KUBELET_PORT = 10250

Contents = Mapping[str, str | None]  # file contents by path; None means that the file should not exist


class Wiring(StrEnum):
    """The ways in which a kubelet can be configured to connect through YurtHub."""

    FLAGS = "flags"  # flags in kubeadm-flags.env, the standard way with kubeadm
    DROP_IN = "drop-in"  # 10-kubeadm.conf, as edited by yurtctl
    KUBECONFIG = "kubeconfig"  # kubelet.conf, as written by `yurtadm join` up to v1.6
    K3S_CONFIG = "k3s-config"  # a kubelet-arg setting, the standard way with k3s


class Kubelet(ABC):
    is_k3s = False

    unit: str  # the systemd unit that runs the kubelet
    manifests: str  # the directory of static pod manifests
    is_joined: bool
    has_traces: bool  # the host has files or a service from a join, even an unfinished one
    server: str
    ca: str  # the CA of the cluster that the host has joined, or began to join
    certificate: str
    wirings: list[Wiring]
    runs_behind_hub: bool  # the running process uses YurtHub, even if its files have changed since
    switched_at: float  # when its settings last changed; `restart` updates this while the kubelet is stopped
    restart: Script

    def __init__(self, facts: Facts) -> None:
        self.facts = facts

    @abstractmethod
    def through_hub(self) -> Contents:
        """Return the file contents that make the kubelet connect through YurtHub, in the standard way."""

    @abstractmethod
    def direct(self, own_kubeconfig: str) -> Contents:
        """Return the file contents that make the kubelet connect directly to the API server."""

    @abstractmethod
    def own_flags(self) -> dict[str, str]:
        """Return the flags in the file that a join writes. Other files may override them."""

    @abstractmethod
    def with_flags(self, flags: Mapping[str, str | None]) -> Contents:
        """Return that file's content with these flags set, and without those whose value is None."""

    @property
    def is_outdated(self) -> bool:
        return self.facts.units[self.unit].started_at < int(self.switched_at)
