from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from controlplane.accounts.access import Principal
from controlplane.accounts.models import Role
from controlplane.errors import Refusal
from nodes import desired
from nodes.models import JOINED, Cluster, Mode, Node, NodeRole, NodeState
from provisioning.engine.batches import Rules
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.steps import distributions
from provisioning.steps.base.context import RunInputs, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.preflight import Preflight, as_planned
from provisioning.steps.drift import aspects, kubelet
from provisioning.steps.drift.aspects import Desired
from provisioning.steps.drift.comparison import CompareAgain
from provisioning.steps.drift.wiring_preflight import WiringPreflight
from provisioning.steps.etcd import topology
from provisioning.steps.host import configure_containerd, egress
from provisioning.steps.node.inventory import Record
from provisioning.steps.settings import control_plane, guarded, recording
from provisioning.steps.settings.kubelet import obstacles
from provisioning.steps.settings.metadata import DesiredMetadata, ForgetAtRegistration
from provisioning.workflows import configure_params
from provisioning.workflows.base.offers import ClusterPage, FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.on_members import (
    BatchTargets,
    Members,
    OnMembers,
    Part,
    RollingScope,
    findings_in,
    vital_first,
)
from provisioning.workflows.base.request import RunRequest, RunSpec
from provisioning.workflows.base.workflow import AnyWorkflow, refuse_k3s_server
from provisioning.workflows.configure_params import ConfigureParams

Edits = dict[str, Any]


class ConfigureScope(RollingScope, frozen=True):
    node_edits: Edits = {}
    cluster_edits: Edits = {}
    records: bool = True  # False if the inventory gets these edits from another run
    # In a node's run:
    desired: Desired | None = None
    digest: str = ""  # of the settings after the edits
    rewires: bool = False  # the run has the steps of `convert` or of `revert`
    accepted: list[str] = []  # the aspects that are left alone

    @property
    def needed_role(self) -> Role:
        return Role.ADMIN if self.part == Part.CLUSTER else Role.OPERATOR


class NodesOrCluster(Members):
    """Without nodes, the parameters are the cluster's. A first run then records them."""

    def resolve(
        self, workflow: AnyWorkflow, request: RunRequest, cluster: Cluster | None, user: Principal
    ) -> list[RunSpec]:
        params = workflow.parse(request.params)
        edits = (
            configure_params.cluster_edits(params, cluster)
            if cluster and not (request.nodes or request.selector)
            else None
        )
        if edits is None:
            return super().resolve(workflow, request, cluster, user)
        assert cluster
        shared = {
            name: value for name, value in request.params.items() if name not in configure_params.FOR_CLUSTER
        }
        specs = super().resolve(workflow, replace(request, params=shared), cluster, user)
        if not edits:
            return specs
        scope = ConfigureScope(**RollingScope.fields_for([], cluster), cluster_edits=edits)
        return [
            RunSpec(None, cluster, params.model_dump(), scope=scope.stored()),
            *(
                replace(one, scope=scope_for(one.node, cluster, one.scope["node_edits"], edits).stored())
                for one in specs
                if one.node
            ),
        ]


class Configure(OnMembers[ConfigureParams, ConfigureScope]):
    """Bring joined nodes to their settings in the inventory: labels, taints, kubelet settings, proxy,
    mirrors, CAs, mode and the control plane's arguments. Any parameters are saved in the inventory first.
    """

    name = "configure"
    params = ConfigureParams
    scope = ConfigureScope
    targets = NodesOrCluster()
    batch_rules = Rules(max_failures=1, first_alone=True)
    form = FormLayout(
        in_view=("labels", "remove_labels", "taints", "remove_taints"),
        groups={"Kubelet": configure_params.FOR_CLUSTER, "OpenYurt": ("mode", "pool", "autonomy")},
    )

    def for_cluster(self, params: ConfigureParams, cluster: Cluster) -> BatchTargets:
        joined = cluster.nodes.filter(state__in=JOINED).exclude(role=NodeRole.ETCD)
        return vital_first(joined.order_by("name"))

    def for_nodes(self, params: ConfigureParams, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        for node in (node for node in nodes if node.role == NodeRole.ETCD):
            cause = f"{node} is a dedicated etcd host, and has none of these settings."
            raise Refusal(cause, f"Leave out {node}.", field="nodes")
        return vital_first(nodes)

    def make_scope(
        self, params: ConfigureParams, nodes: list[Node], cluster: Cluster | None
    ) -> ConfigureScope:
        assert cluster
        return scope_for(nodes[0], cluster, configure_params.node_edits(params, nodes[0]), {})

    def inputs(self, params: ConfigureParams, scope: ConfigureScope, run: Run) -> RunInputs:
        usual = super().inputs(params, scope, run)
        return replace(usual, node_edits=scope.node_edits, cluster_edits=scope.cluster_edits)

    def is_disruptive(self, run: Run) -> bool:
        """A new mode restarts pods, and new arguments restart the control plane."""
        scope = ConfigureScope.load(run.scope)
        if run.node is None or scope.desired is None:
            return False
        mode = scope.desired.hub.mode if scope.desired.hub else Mode.PLAIN
        edited = desired.concerning(run.node, [*run.node.unchecked_edits.split(), *scope.cluster_edits])
        return (scope.rewires and mode != run.node.state) or not edited.isdisjoint(
            desired.CONTROL_PLANE_ARGUMENTS
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.subject.is_member:
            yield Offer("Configure", primary=bool(place.subject.unchecked_edits))
        elif isinstance(place, ClusterPage) and place.is_adopted:
            yield Offer("Configure")

    def steps(self, params: ConfigureParams, scope: ConfigureScope, run: Run) -> list[Step]:
        if scope.desired is None:
            return [recording.RecordClusterSettings(scope.cluster_edits)]
        recorded = scope.node_edits if scope.records else {}
        is_k3s, is_control_plane = bool(run.cluster and run.cluster.is_k3s), scope.part == Part.CONTROL_PLANE
        wanted, skipped = scope.desired, scope.accepted
        removals = {"remove_labels": params.remove_labels, "remove_taints": params.remove_taints}
        return [
            *only_if(scope.vital, LockCluster()),
            Preflight(
                partial(recording.still_desired, scope.digest, recorded),
                *only_if(scope.vital, kubelet.is_not_being_restored, topology.is_not_mixed),
                kubelet.is_joined,
                *only_if("kubelet-settings" not in skipped, as_planned(obstacles)),
            ),
            *only_if(scope.rewires, WiringPreflight(wanted.hub, run.cluster)),
            *only_if(recorded, Record(**recorded)),
            *only_if(not (is_k3s and is_control_plane), *_on_host(params, scope, run, is_k3s=is_k3s)),
            *only_if(
                is_control_plane and not is_k3s and "control-plane-args" not in skipped,
                *control_plane.steps(),
            ),
            *only_if(
                "labels" not in skipped,
                ForgetAtRegistration(),
                DesiredMetadata(wanted.labels, wanted.taints, **removals),
            ),
            CompareAgain(),
        ]


def _on_host(params: ConfigureParams, scope: ConfigureScope, run: Run, *, is_k3s: bool) -> list[Step]:
    assert scope.desired
    host: list[Files] = [*egress.steps(), *only_if(not is_k3s, configure_containerd.Configure())]
    return guarded.steps(
        only_if("host" not in scope.accepted, *host),
        only_if(scope.rewires, *aspects.wiring_steps(scope.desired.hub, distributions.of(run.cluster))),
        with_kubelet="kubelet-settings" not in scope.accepted,
        with_pod=params.verify,
        with_certificate=not is_k3s,
    )


def scope_for(
    node: Node, cluster: Cluster, node_edits: Edits, cluster_edits: Edits, *, records: bool = True
) -> ConfigureScope:
    """Return the scope of a node's run, for the settings that the node has after the edits."""
    after, shared = desired.edited(node, node_edits), desired.edited(cluster, cluster_edits)
    edited = {*node.unchecked_edits.split(), *node_edits, *cluster_edits}
    findings = {one.aspect: one.accepted for one in findings_in(cluster)[node.pk]}
    # An accepted difference stays until one of the settings that it is about is edited.
    accepted = {name for name in findings if findings[name]} - {desired.ASPECTS.get(name) for name in edited}
    wanted = Desired.of(after, shared)
    is_requested = bool(edited & set(desired.OPENYURT)) or findings.get("openyurt-settings") is False
    is_left_to_others = wanted.is_wired_by_others and not is_requested
    rewires = bool(wanted.hub or node.state != NodeState.PLAIN) and not (
        is_left_to_others or "wiring" in accepted
    )
    if rewires and node.role == NodeRole.CONTROL_PLANE:
        refuse_k3s_server(True, cluster)
        if after.mode == Mode.EDGE:
            raise Refusal(
                "A control-plane node cannot be an edge node.",
                f"Set the mode of {node} to cloud.",
                field="params.mode",
            )
    return ConfigureScope(
        **RollingScope.fields_for([node], cluster),
        node_edits=node_edits,
        cluster_edits=cluster_edits,
        records=records,
        desired=wanted,
        digest=recording.digest_of(after, shared),
        rewires=rewires,
        accepted=sorted(accepted),
    )
