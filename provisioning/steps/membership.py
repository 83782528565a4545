"""What a host's facts say about its place in a cluster."""

from nodes.models import NodeState
from provisioning.remote import paths, pki
from provisioning.remote.facts import Facts
from provisioning.steps.kubelet_flags import has_redirect

HUB_PROXY = "http://127.0.0.1:10261"


def kubelet_kubeconfig(facts: Facts) -> pki.Kubeconfig:
    return pki.Kubeconfig.parse(facts.files.get(paths.KUBELET_KUBECONFIG, ""))


def is_joined(facts: Facts) -> bool:
    return bool(kubelet_kubeconfig(facts).server)


def has_finished_joining(facts: Facts) -> bool:
    return is_joined(facts) and not facts.has(paths.UNFINISHED)


def has_foreign_kubelet(facts: Facts) -> bool:
    """Whether another installer, such as Kubespray, gives the kubelet its flags instead of kubeadm."""
    files = facts.units["kubelet"].environment_files
    return bool(files) and paths.KUBELET_FLAGS not in files


def trusted_ca(facts: Facts) -> str:
    """The CA of the cluster that the host has joined, or began to join."""
    return kubelet_kubeconfig(facts).ca or facts.files.get(paths.CA_CERTIFICATE, "")


def kubelet_certificate(facts: Facts) -> str:
    return facts.files.get(paths.KUBELET_CERTIFICATE) or kubelet_kubeconfig(facts).certificate_and_key


def joined_as(facts: Facts) -> str:
    return pki.common_name(kubelet_certificate(facts)).removeprefix("system:node:")


def is_redirected(facts: Facts) -> bool:
    return has_redirect(facts.files.get(paths.KUBELET_FLAGS, ""))


def runs_behind_hub(facts: Facts) -> bool:
    return facts.kubelet_flags.get("kubeconfig") == paths.HUB_KUBECONFIG


def state_of(facts: Facts) -> NodeState:
    if not is_joined(facts):
        return NodeState.BARE
    if not (is_redirected(facts) or kubelet_kubeconfig(facts).server == HUB_PROXY):
        return NodeState.PLAIN
    is_cloud = "--working-mode=cloud" in facts.files.get(paths.HUB_DROP_IN, "")
    return NodeState.CLOUD if is_cloud else NodeState.EDGE
