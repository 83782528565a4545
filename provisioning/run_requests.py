"""What a caller asks for, and the checks that turn it into a workflow, nodes and parameters."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from controlplane.errors import Conflict, Refusal
from nodes import selectors
from nodes.models import Cluster, Node
from provisioning.engine.batches import Rules
from provisioning.engine.models import Run, RunState
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base import Workflow

MAX_NODES = 1000


@dataclass(frozen=True)
class BatchOptions:
    parallelism: int | None = None
    first: str = ""
    max_failures: int | None = None
    per_pool: int | None = None
    defer_until: datetime | None = None


@dataclass(frozen=True)
class RunRequest(BatchOptions):
    workflow: str = ""
    nodes: list[str] = field(default_factory=list)
    selector: str = ""
    cluster: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    plan: bool = False
    from_plan: int | None = None
    start_at: datetime | None = None

    @property
    def has_batch_options(self) -> bool:
        return any(getattr(self, option.name) for option in fields(BatchOptions))

    @property
    def digest(self) -> str:
        return hashlib.sha256(
            json.dumps(asdict(self), sort_keys=True, cls=DjangoJSONEncoder).encode()
        ).hexdigest()


@dataclass(frozen=True)
class Order:
    """The run that is to be made for one node."""

    node: Node
    cluster: Cluster | None
    params: dict[str, Any]
    from_plan: Run | None = None
    rollback_of: Run | None = None
    notes: list[str] = field(default_factory=list)


def find_workflow(name: str) -> Workflow[Any]:
    if name not in WORKFLOWS:
        remedy = f"Use one of: {', '.join(sorted(WORKFLOWS))}."
        raise Refusal(f"There is no workflow named {name!r:.80}.", remedy, field="workflow")
    return WORKFLOWS[name]


def orders_for(request: RunRequest, workflow: Workflow[Any]) -> list[Order]:
    params, cluster = workflow.parse(request.params), _find_cluster(request.cluster)
    orders = []
    for node in _find_nodes(request, cluster):
        its_cluster = _cluster_of(node, cluster, workflow)
        orders.append(Order(node, its_cluster, workflow.complete(params, node, its_cluster).model_dump()))
    return orders


def find_plan(plan_id: int) -> Run:
    plan = Run.objects.filter(pk=plan_id, plan=True).first()
    if plan is None:
        raise Refusal(f"There is no plan {plan_id}.", "Make one with `plan: true`.", field="from_plan")
    if plan.state != RunState.SUCCEEDED:
        raise Conflict(
            f"Plan {plan_id} is {plan.state}.", "Use a plan that has succeeded.", field="from_plan"
        )
    return plan


def orders_from(plan: Run, request: RunRequest) -> list[Order]:
    """The plan says what is done. A request may repeat that, but not differ from it."""
    planned = (
        list(plan.children.select_related("node", "cluster").order_by("id")) if plan.is_batch else [plan]
    )
    orders = [
        Order(run.node, run.cluster, run.params, from_plan=run, rollback_of=run.rollback_of, notes=run.notes)
        for run in planned
        if run.node
    ]
    workflow = find_workflow(plan.workflow)
    differs = (
        len(orders) != len(planned)
        or request.plan
        or request.workflow not in ("", plan.workflow)
        or any(request.cluster not in ("", str(order.cluster)) for order in orders)
        or (
            (request.nodes or request.selector)
            and set(_find_nodes(request, _find_cluster(request.cluster))) != {o.node for o in orders}
        )
        or (
            request.params
            and any(
                workflow.complete(workflow.parse(request.params), o.node, o.cluster).model_dump() != o.params
                for o in orders
            )
        )
    )
    if differs:
        cause = f"This is not what plan {plan.pk} was made for."
        raise Conflict(cause, "Send from_plan alone, or plan again.", field="from_plan")
    for order in orders:
        _cluster_of(order.node, order.cluster, workflow)
    return orders


def rules_for(request: RunRequest, orders: list[Order], plan: Run | None) -> Rules:
    first = next((order.node.pk for order in orders if order.node.name == request.first), None)
    if request.first and first is None:
        raise Refusal(
            f"{request.first!r:.80} is not one of the run's nodes.", "Name one that is.", field="first"
        )
    given = {
        "parallelism": request.parallelism,
        "first": first,
        "max_failures": request.max_failures,
        "per_pool": request.per_pool,
    }
    return Rules(**((plan and plan.batch) or {}) | {name: value for name, value in given.items() if value})


def _find_cluster(name: str) -> Cluster | None:
    cluster = Cluster.objects.filter(name=name).first()
    if name and cluster is None:
        raise Refusal(f"There is no cluster named {name!r:.80}.", "Add it first.", field="cluster")
    return cluster


def _find_nodes(request: RunRequest, cluster: Cluster | None) -> list[Node]:
    if bool(request.nodes) == bool(request.selector):
        raise Refusal("A run needs its nodes.", "Give either `nodes` or `selector`.", field="nodes")
    nodes = Node.objects.select_related("cluster").defer("cluster__admin_certificate")
    names = list(dict.fromkeys(request.nodes or _select(request.selector, cluster)))
    if len(names) > MAX_NODES:
        raise Refusal(f"A run takes up to {MAX_NODES} nodes, not {len(names)}.", "Split it.", field="nodes")
    found = {node.name: node for node in nodes.filter(name__in=names)}
    if missing := [name for name in names if name not in found]:
        raise Refusal(f"There is no node named {missing[0]!r:.80}.", "Add it first.", field="nodes")
    return [found[name] for name in names]


def _select(selector: str, cluster: Cluster | None) -> list[str]:
    requirements = selectors.parse(selector)
    candidates = Node.objects.order_by("name").values_list("name", "labels", "cluster_id")
    names = [
        name
        for name, labels, cluster_id in candidates
        # Nodes of other clusters are out of reach; those of none can still join this one.
        if (cluster is None or cluster_id in (None, cluster.pk))
        and all(one.holds(labels) for one in requirements)
    ]
    if not names:
        raise Refusal(
            "No node has labels that this selector matches.", "Check it against the nodes.", field="selector"
        )
    return names


def _cluster_of(node: Node, named: Cluster | None, workflow: Workflow[Any]) -> Cluster | None:
    if named and node.is_member and named != node.cluster:
        raise Refusal(
            f"{node} already belongs to another cluster, {node.cluster}.",
            "Reset it there first.",
            field="cluster",
        )
    cluster = named or node.cluster
    if cluster is None and workflow.needs_cluster:
        raise Refusal(f"{node} is in no cluster.", "Name one in `cluster`.", field="cluster")
    if cluster and not cluster.endpoint and workflow.uses_api:
        raise Refusal(
            f"{cluster} has not been adopted.",
            "Run `adopt` on one of its control-plane nodes.",
            field="cluster",
        )
    return cluster
