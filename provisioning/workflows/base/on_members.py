"""The base class of workflows that run on the named nodes of a cluster, or on all if none are named."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from django.db.models import Q, QuerySet
from pydantic import Field

from controlplane.accounts.access import Principal
from controlplane.errors import Refusal
from nodes.models import JOINED, Cluster, Drain, EtcdMember, Node, NodeRole
from provisioning.drift.models import Drift
from provisioning.engine.models import Run
from provisioning.workflows.base.params import P
from provisioning.workflows.base.request import RunRequest, RunSpec, find_nodes
from provisioning.workflows.base.scope import Host, LayoutScope
from provisioning.workflows.base.shared_reads import shared
from provisioning.workflows.base.targets import EachNode, Targets
from provisioning.workflows.base.workflow import AnyWorkflow, Workflow

BatchTargets = Sequence[Node | Cluster]  # each gets a run, in this order

DrainPolicy = Annotated[
    Literal["evict", "skip", "force"] | None,
    Field(
        description=(
            "How to drain each node: `evict` respects disruption budgets, `force` removes all pods "
            "regardless, and `skip` only cordons the node. "
            "The default is the drain policy of the node's pool, or otherwise `evict`."
        )
    ),
]


class Part(StrEnum):
    """The part of the cluster that one run of a batch works on. This decides the run's steps."""

    CLUSTER = "cluster"
    ETCD = "etcd"  # an etcd member's host that is not a Kubernetes Node
    CONTROL_PLANE = "control-plane"
    WORKER = "worker"


class MemberScope(LayoutScope, frozen=True):
    part: Part
    vital: bool  # the run works on the cluster itself, a control-plane node or an etcd member

    @staticmethod
    def fields_for(nodes: list[Node], cluster: Cluster | None) -> dict[str, Any]:
        if not nodes:
            return {"part": Part.CLUSTER, "vital": True}
        (node,) = nodes
        if node.cluster != cluster:
            raise Refusal(
                f"{node} is not in the cluster {cluster}.",
                f"Leave out {node}, or run `join` on it first.",
                field="nodes",
            )
        return {"part": Part(node.role), "vital": is_vital(node), "nodes": Host.list_of(nodes)}


class RollingScope(MemberScope, frozen=True):
    """The scope of a batch that handles control-plane nodes and etcd hosts first, one at a time."""

    @property
    def goes_first(self) -> bool:
        return self.vital


M = TypeVar("M", bound=MemberScope)


def members(cluster: Cluster) -> QuerySet[Node]:
    """Return the cluster's joined nodes and etcd hosts, and any node that has drifted out of the cluster."""
    known = Q(state__in=JOINED) | Q(etcd_members__isnull=False) | Q(drift__isnull=False)
    return cluster.nodes.filter(pk__in=cluster.nodes.filter(known).values("pk")).order_by("name")


def is_vital(node: Node) -> bool:
    """Whether the node is a control-plane node or an etcd host of its cluster."""
    return node.cluster_id is not None and (node.role != NodeRole.WORKER or node.pk in _etcd_host_ids())


@shared
def _etcd_host_ids() -> set[int | None]:
    return set(EtcdMember.objects.values_list("node", flat=True))


def vital_first(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (not is_vital(node), node.role == NodeRole.CONTROL_PLANE))


@shared
def findings_in(cluster: Cluster) -> dict[int | None, list[Drift]]:
    """Return the cluster's drift by node."""
    found = defaultdict(list)
    for drift in cluster.drift.only("cluster", "node", "aspect", "title", "accepted"):
        found[drift.node_id].append(drift)
    return found


def drain_policy(node: Node, cluster: Cluster | None) -> str:
    policies = cluster.drain_policies if cluster else {}
    return policies.get(node.node_pool, Drain.EVICT.value)


@dataclass(frozen=True)
class Members(Targets):
    """A batch with a run for each named node, or else for each member, and perhaps one for the cluster."""

    help: str = "Node names, separated by spaces. Leave this empty for the whole cluster."

    name = "members"
    form_fields = EachNode.form_fields
    makes_batches = takes_several_nodes = has_own_node = True

    def resolve(
        self, workflow: AnyWorkflow, request: RunRequest, cluster: Cluster | None, user: Principal
    ) -> list[RunSpec]:
        assert isinstance(workflow, OnMembers)
        params = workflow.parse(request.params)
        for name in (name for given in request.overrides.values() for name in given):
            if name in workflow.same_for_all:
                raise Refusal(
                    f"`{name}` cannot be overridden for a single node.",
                    f"Remove `{name}` from `overrides`, and set it in `params` for all nodes.",
                    field="overrides",
                )
        if request.nodes or request.selector:
            nodes = find_nodes(request, cluster, user)
            # A selector also matches nodes that are in no cluster.
            if request.selector and (cluster or workflow.needs_cluster):
                nodes = [node for node in nodes if node.cluster_id] or nodes
            targets = workflow.for_nodes(params, nodes, cluster)
        elif cluster:
            workflow.require_suitable_cluster([], cluster)
            targets = workflow.for_cluster(params, cluster)
        else:
            raise Refusal(
                f"`{workflow.name}` needs nodes or a cluster.", "Give `nodes` or `cluster`.", field="nodes"
            )
        if not targets:
            raise Refusal(
                f"The cluster {cluster} has no nodes that `{workflow.name}` can run on.",
                "Run `adopt` on one of its control-plane nodes to read its nodes into the inventory.",
                field="cluster",
            )
        return [
            workflow.spec_for(request.params_for(target.name), [target], cluster)
            if isinstance(target, Node)
            else workflow.spec_for(request.params, [], target)
            for target in targets
        ]

    def deleted_target(self, run: Run) -> str | None:
        return None  # the cluster's run has no node, and a node's run lists its node in its scope


class OnMembers(Workflow[P, M]):
    scope: type[M] = MemberScope  # type: ignore[assignment]
    targets = Members()
    resumable_after = ("repair", "convert", "configure")  # these can fix the node at which the batch stopped
    same_for_all: ClassVar[tuple[str, ...]] = ()  # parameters that cannot be overridden for one node

    def for_cluster(self, params: P, cluster: Cluster) -> BatchTargets:
        return self.for_nodes(params, list(members(cluster)), cluster)

    def for_nodes(self, params: P, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        return nodes

    def make_scope(self, params: P, nodes: list[Node], cluster: Cluster | None) -> M:
        return self.scope(**MemberScope.fields_for(nodes, cluster))
