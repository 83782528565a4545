from collections.abc import Iterator
from functools import partial
from typing import Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.state.layout import ClusterLayout
from provisioning.steps import distributions
from provisioning.steps.base.context import RunInputs, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.control_plane import reset as control_plane
from provisioning.steps.distributions import Distribution
from provisioning.steps.etcd.quorum import KeepsQuorum
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import PruneSnapshots
from provisioning.steps.node import drain, node_reset
from provisioning.steps.node.cordon import Cordon
from provisioning.steps.node.inventory import RecordDeparture
from provisioning.steps.openyurt import revert
from provisioning.workflows.base.offers import MemberRow, NodePage, Offer, Place
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import LayoutScope
from provisioning.workflows.base.workflow import Workflow, refuse_k3s_server


class ResetParams(Params):
    force: bool = Field(
        False, description="Delete pods even if a disruption budget does not allow their eviction."
    )
    host_gone: bool = Field(
        False,
        description=(
            "The machine is permanently dead: skip the steps on the host, "
            "and only remove the node from the cluster. This requires `confirm`."
        ),
    )
    confirm: str = Field("", max_length=320, description="Type the node's name to confirm `host_gone`.")
    role: Literal["worker", "control-plane"] = Field(
        "worker", description="Set to `control-plane` to reset a control-plane node."
    )


def confirm_name(host_gone: bool, typed: str, node: Node) -> None:
    if (host_gone or typed) and typed != node.name:
        raise Refusal(
            "`confirm` must be the name of the node that is reset.",
            f"Set `confirm` to {node.name}.",
            field="params.confirm",
        )


class Reset(Workflow[ResetParams, LayoutScope]):
    """Drain a node, remove it from its cluster, and clean the host so that it can join again."""

    name = "reset"
    scope = LayoutScope
    destructive = disruptive = True
    params = ResetParams
    needs_cluster = False  # a host that has already left its cluster has none

    def with_defaults(self, params: ResetParams, node: Node, cluster: Cluster | None) -> ResetParams:
        refuse_k3s_server(NodeRole.CONTROL_PLANE in (node.role, params.role), cluster)
        if node.role == NodeRole.CONTROL_PLANE and params.role == NodeRole.WORKER:
            raise Refusal(
                f"{node} is a control-plane node, but `role` is worker.",
                f"Run `reset` on {node} with `role` set to control-plane.",
                field="nodes",
            )
        confirm_name(params.host_gone, params.confirm, node)
        return params

    def make_scope(self, params: ResetParams, nodes: list[Node], cluster: Cluster | None) -> LayoutScope:
        return LayoutScope.of(cluster) if cluster and params.role == NodeRole.CONTROL_PLANE else LayoutScope()

    def is_disruptive(self, run: Run) -> bool:
        return super().is_disruptive(run) and not run.params.get("host_gone")

    def inputs(self, params: ResetParams, scope: LayoutScope, run: Run) -> RunInputs:
        return RunInputs(params.timeout, host_gone=params.host_gone)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.is_managed_node and place.subject.cluster:
            yield Offer("Reset", place.role_param)
        elif isinstance(place, MemberRow) and place.is_removed_by_reset:
            yield Offer("Reset", {"role": NodeRole.CONTROL_PLANE}, subject=place.member.node)

    def steps(self, params: ResetParams, scope: LayoutScope, run: Run) -> list[Step]:
        return [
            *only_if(params.role == NodeRole.CONTROL_PLANE, LockCluster()),
            *reset_steps(params, scope, run),
        ]


def reset_steps(params: ResetParams, scope: LayoutScope, run: Run) -> list[Step]:
    if scope.layout:
        return _for_control_plane(params, scope.cluster_layout)
    if params.host_gone:
        return _for_dead_worker(params)
    return _for_worker(params, distributions.of(run.cluster))


def _for_worker(params: ResetParams, distribution: Distribution) -> list[Step]:
    return [
        Preflight(*node_reset.inspections(force=params.force)),
        *node_reset.drain_steps(force=params.force),
        *revert.revert_steps_before_reset(distribution),
        *distribution.reset(),
        RecordDeparture(),
    ]


def _for_dead_worker(params: ResetParams) -> list[Step]:
    return [
        Preflight(*node_reset.inspections(force=params.force, host_gone=True)),
        node_reset.ConfirmHostIsDead(),
        Cordon(),
        drain.Drain(force=params.force),
        node_reset.DeleteNode(),
        RecordDeparture(host_gone=True),
    ]


def _for_control_plane(params: ResetParams, layout: ClusterLayout) -> list[Step]:
    return [
        Preflight(*control_plane.inspections(layout, force=params.force, host_gone=params.host_gone)),
        KeepsQuorum(partial(control_plane.change, stacked=layout.is_stacked)),
        *control_plane.steps(layout, force=params.force, host_gone=params.host_gone),
        RecordDeparture(host_gone=params.host_gone),
        PruneSnapshots(),
        RecordEtcd(always_runs=True),
    ]
