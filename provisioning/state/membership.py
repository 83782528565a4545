"""Reading from a host's facts whether it has joined a cluster, and in which mode."""

from nodes.models import Cluster, NodeState
from provisioning.remote import paths, pki
from provisioning.remote.facts import Facts, printable
from provisioning.state import hub_on_host
from provisioning.state.kubelets.base import Kubelet
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.state.kubelets.kubeadm import KubeadmKubelet

OTHER_INSTALLER = "other_installer"  # the key of a stored fact


def kubelet_of(facts: Facts, cluster: Cluster | None = None) -> Kubelet:
    """Return the host's kubelet or, if it has none yet, the kind that it would get in `cluster`."""
    k3s = K3sKubelet(facts)
    uses_k3s = k3s.has_traces and not k3s.is_leftover
    return k3s if uses_k3s or (cluster and cluster.is_k3s) else KubeadmKubelet(facts)


def is_joined(facts: Facts) -> bool:
    return kubelet_of(facts).is_joined


def has_finished_joining(facts: Facts) -> bool:
    return is_joined(facts) and not facts.has(paths.UNFINISHED)


def needs_take_over(facts: Facts) -> bool:
    """Whether the host has joined with a kubelet that does not read the flags that kubeadm writes."""
    kubelet, files = kubelet_of(facts), facts.units["kubelet"].environment_files
    return kubelet.is_joined and not kubelet.is_k3s and paths.KUBELET_FLAGS not in files


def take_over(subject: object) -> str:
    """Return the remedy for whatever another installer has set up."""
    return f"Run `take-over` on {subject} first."


def trusted_ca(facts: Facts) -> str:
    return kubelet_of(facts).ca


def kubelet_certificate(facts: Facts) -> str:
    return kubelet_of(facts).certificate


def joined_as(facts: Facts) -> str:
    """Return the Node name in the kubelet's certificate.

    A kubelet that has only ever connected through YurtHub has no certificate, so YurtHub's is used.
    """
    kubelet = kubelet_of(facts)
    of_hub = facts.files.get(paths.HUB_CLIENT_CERTIFICATE, "") if kubelet.is_joined else ""
    return pki.common_name(kubelet.certificate or of_hub).removeprefix("system:node:")


def is_redirected(facts: Facts) -> bool:
    return bool(kubelet_of(facts).wirings)


def runs_behind_hub(facts: Facts) -> bool:
    return kubelet_of(facts).runs_behind_hub


def state_of(facts: Facts) -> NodeState:
    kubelet, hub = kubelet_of(facts), hub_on_host.find(facts)
    if not kubelet.is_joined:
        return NodeState.BARE
    if not (kubelet.wirings or (hub and hub.is_for_workloads_only)):
        return NodeState.PLAIN
    return NodeState(hub.mode) if hub else NodeState.EDGE


def summary(facts: Facts) -> dict[str, object]:
    """Return the facts that the inventory stores, including those about YurtHub."""
    seen, hub = facts.summary(), hub_on_host.find(facts)
    if hub:
        seen["yurthub"] = f"{hub.form} ({printable(hub.where)}), on a {hub.identity}"
    if wirings := kubelet_of(facts).wirings:
        seen["wiring"] = ", ".join(wirings)
    if needs_take_over(facts):
        seen[OTHER_INSTALLER] = printable(facts.kubelet_flags.get("config", "")) or "yes"
    return seen
