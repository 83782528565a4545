"""The kinds of drift, called aspects. Each has steps, which `check` only checks and `repair` applies."""

from collections.abc import Callable
from dataclasses import dataclass

from nodes.models import Cluster, HubForm, Mode, Node, NodeRole
from provisioning.remote.facts import Facts
from provisioning.state import membership, runtime
from provisioning.state.hub_setup import HubSetup
from provisioning.state.objects import CONTROL_PLANE
from provisioning.steps import distributions
from provisioning.steps.add_ons.comparison import FindDrift
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, Step
from provisioning.steps.distributions import Distribution
from provisioning.steps.drift import accept_actions, etcd_lists, manifests, unknown_nodes, unrepairable
from provisioning.steps.drift.kubelet import KeepRunning, KubeletFiles, LabelsAndTaints, Register
from provisioning.steps.etcd.after_restore import MarkControlPlane
from provisioning.steps.etcd.programs import MoveProgram
from provisioning.steps.host import configure_containerd, egress
from provisioning.steps.host.cni_plugins import CniPlugins
from provisioning.steps.host.ipv6 import Ipv6Forwarding
from provisioning.steps.host.kernel import Forwarding
from provisioning.steps.node import kubelet_settings
from provisioning.steps.node.serving_certificate import ApproveServingCertificate
from provisioning.steps.openyurt import convert, openyurt_settings, revert
from provisioning.steps.settings import control_plane, endpoint, guarded
from provisioning.steps.settings.metadata import ForgetAtRegistration
from provisioning.steps.site_scripts.points import DesiredScripts

MEMBERSHIP, WIRING, UNKNOWN_NODES, PODS = "membership", "wiring", "unknown-nodes", "pods"
ADD_ONS, SCRIPTS = "add-ons", "scripts"
WITHOUT_API = ("units", "kubelet-files", "manifests", "manifest-copies")
UNREPAIRABLE = ("mirrors", "openyurt-settings", "overrides", "manifest-copies", PODS, ADD_ONS)
NEED_THE_NODE = ("labels", WIRING, "kubelet-settings", "openyurt-settings", "serving-certificate", PODS)


@dataclass(frozen=True)
class Aspect:
    name: str
    title: str  # the title of a finding in this aspect
    steps: list[Step]
    # Makes the observed state the desired state. Any difference that remains is marked as accepted.
    accept: Callable[[Context], None] | None = None


@dataclass(frozen=True)
class Desired:
    """A node's desired state, in a form that can be stored in a run's scope."""

    role: str
    labels: dict[str, str]
    taints: list[str]
    hub: HubSetup | None
    is_wired_by_others: bool  # another tool converted the node, so Nodeyard's YurtHub is not expected

    @classmethod
    def of(cls, node: Node, cluster: Cluster, facts: Facts | None = None) -> "Desired":
        """Return the node's desired state. Without `facts`, the stored facts are used."""
        hub = None if node.mode == Mode.PLAIN else HubSetup.of(node, cluster)
        by_others = openyurt_settings.is_wired_by_others(node, facts)
        return cls(str(node.role), node.labels, node.taints, hub, by_others)


def of_node(desired: Desired, cluster: Cluster | None) -> list[Aspect]:
    """Return the aspects of a node, in the order in which `repair` fixes them."""
    units = Aspect("units", "A systemd unit is stopped or disabled", _units(desired))
    moves = [MoveProgram(), virtual_ip.ETCD.move_check(), virtual_ip.API.move_check()]
    places = Aspect("places", "A program is in a folder where SELinux does not let it run", moves)
    if desired.role == NodeRole.ETCD:
        return [units, places]
    is_k3s, is_control_plane = bool(cluster and cluster.is_k3s), desired.role == NodeRole.CONTROL_PLANE
    labels: list[Step] = [ForgetAtRegistration(), LabelsAndTaints(desired.labels, desired.taints)]
    if is_control_plane and not is_k3s and CONTROL_PLANE not in desired.labels:
        labels.append(MarkControlPlane())
    of_its_node = [
        Aspect(MEMBERSHIP, "The node has left its cluster", [Register()], accept_actions.departure),
        Aspect("labels", "Labels or taints differ", labels, accept_actions.labels),
    ]
    title = "A kubelet setting is not in effect"
    settings = Aspect(
        "kubelet-settings", title, [unrepairable.of_kubelet(), *guarded.steps(skips_obstacles=True)]
    )
    scripts = Aspect(SCRIPTS, "A script's check fails", [DesiredScripts()])
    if is_k3s and is_control_plane:
        return [*of_its_node, settings, scripts]
    host: list[Step] = [*egress.steps(), *([] if is_k3s else _of_kubeadm_host())]
    serving: list[Step] = [] if is_k3s else [ApproveServingCertificate()]
    wiring = [] if desired.is_wired_by_others else wiring_steps(desired.hub, distributions.of(cluster))
    foreign_hub = [unrepairable.of_foreign_hub()] if desired.is_wired_by_others else []
    moves_endpoint = endpoint.steps() if cluster and cluster.former_endpoints else []
    lists: list[Step] = [etcd_lists.of_api_server()] if is_control_plane else []
    return [
        units,
        *([places] if is_control_plane else []),
        Aspect(
            "kubelet-files",
            "A kubelet file was edited",
            [KubeletFiles()],
            accept_actions.kubelet_files,
        ),
        Aspect("endpoint", "The node uses a former endpoint of the cluster", moves_endpoint),
        Aspect(
            "manifests",
            "A static pod manifest was edited",
            manifests.steps() if is_control_plane else [],
            accept_actions.manifests,
        ),
        Aspect(
            "manifest-copies", "Two files define the same static pod", [unrepairable.of_manifest_copies()]
        ),
        Aspect("host", "The host's settings differ", host),
        Aspect(
            "overrides", "A file overrides a required setting", [unrepairable.of_overrides(is_k3s=is_k3s)]
        ),
        Aspect("mirrors", "A registry mirror is not in use", [unrepairable.of_mirrors()]),
        *of_its_node,
        Aspect(
            WIRING,
            "YurtHub, or the kubelet's connection to the API server, differs",
            wiring,
            accept_actions.mode,
        ),
        settings,
        Aspect(
            "control-plane-args",
            "The control plane's arguments differ",
            control_plane.steps() if is_control_plane else [],
        ),
        Aspect("openyurt-settings", "An OpenYurt setting is not in effect", foreign_hub),
        Aspect("etcd-endpoints", "The API server's etcd endpoints do not match the etcd members", lists),
        Aspect("serving-certificate", "The kubelet's serving certificate awaits approval", serving),
        scripts,
        Aspect(PODS, "The node cannot start pods", [unrepairable.PodsCannotStart()]),
    ]


def _of_kubeadm_host() -> list[Step]:
    return [Forwarding(), Ipv6Forwarding(only_if_off=True), CniPlugins(), configure_containerd.Configure()]


def of_cluster(cluster: Cluster | None) -> list[Aspect]:
    lists = [] if cluster and cluster.is_k3s else [etcd_lists.of_kubeadm()]
    return [
        Aspect(
            UNKNOWN_NODES,
            "The cluster has an unknown Node",
            [unknown_nodes.FindUnknownNodes()],
            unknown_nodes.add_to_inventory,
        ),
        Aspect(
            "stored-endpoints", "The etcd endpoints in kubeadm-config do not match the etcd members", lists
        ),
        Aspect(ADD_ONS, "An add-on differs", [FindDrift()]),
    ]


def is_repairable(aspect: str, steps: list[str]) -> bool:
    """Whether `repair` can do anything about a finding."""
    return aspect not in UNREPAIRABLE and steps not in ([manifests.RISKY], [kubelet_settings.NAME])


def wiring_steps(setup: HubSetup | None, distribution: Distribution) -> list[Step]:
    return convert.steps_for(setup, distribution) if setup else revert.revert_steps(distribution)


def _units(desired: Desired) -> list[Step]:
    def member(ctx: Context) -> str:
        return "etcd-member" if ctx.node.etcd_members.exists() else ""

    steps: list[Step] = [KeepRunning("run-etcd", "Enable and start etcd if the host has it", member)]
    steps += [
        KeepRunning(f"run-{one.unit}", "Enable and start keepalived", one.unit)
        for one in (virtual_ip.ETCD, virtual_ip.API)
        if desired.role != NodeRole.WORKER
    ]
    if desired.role == NodeRole.ETCD:
        return steps
    has_service = desired.hub and desired.hub.form == HubForm.SERVICE
    return [
        *steps,
        KeepRunning(
            "run-runtime", "Enable and start the container runtime", lambda ctx: runtime.of(ctx.facts).unit
        ),
        *([KeepRunning("run-hub", "Enable and start YurtHub", "yurthub")] if has_service else []),
        KeepRunning(
            "run-kubelet", "Enable and start the kubelet", lambda ctx: membership.kubelet_of(ctx.facts).unit
        ),
    ]
