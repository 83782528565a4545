"""`cordon`, `drain` and `uncordon`. They use only the API server, so the host may be off."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Drain, Node, NodeRole
from provisioning.engine.batches import Rules
from provisioning.engine.models import Run
from provisioning.errors import Failure
from provisioning.steps.base.context import Context, RunInputs, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.maintenance import drain_policies
from provisioning.steps.node import cordon
from provisioning.steps.node.own_node import find_own_node
from provisioning.workflows.base.offers import NodePage, Offer, Place
from provisioning.workflows.base.params import P, Params, checked_by
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.workflow import Workflow

BUDGET_REMEDY = (
    "Make room for the workload on another node, or relax the PodDisruptionBudget. "
    "To continue anyway, start a new run with force set to true."
)


def _validate_reason(text: str) -> None:
    if not text.isprintable():
        raise ValueError("Write the reason on one line.")


class CordonParams(Params):
    reason: Annotated[str, Field(max_length=200), checked_by(_validate_reason)] = Field(
        "", description="Why the node is out of service. The pages show this until it is uncordoned."
    )


class DrainParams(CordonParams):
    force: bool = Field(
        False,
        description="Also delete pods that have no controller, or that a disruption budget protects.",
    )


class OnNodeObject(Workflow[P, Scope]):
    blocks_earlier_runs = False

    def with_defaults(self, params: P, node: Node, cluster: Cluster | None) -> P:
        if node.role == NodeRole.ETCD or node.cluster != cluster:
            cause = f"{node} is not a Kubernetes node of {cluster}."
            raise Refusal(cause, f"Leave out {node}.", field="nodes")
        return params

    def inputs(self, params: P, scope: Scope, run: Run) -> RunInputs:
        return RunInputs(params.timeout, by_name=[run.node_id or 0])


def _has_node(ctx: Context) -> Iterator[Failure]:
    if find_own_node(ctx) is None:
        cause = f"{ctx.cluster} has no Node named {ctx.node.kubernetes_name}."
        yield Failure(cause, f"Run `check` on {ctx.node} to see whether it has joined.")


class Cordon(OnNodeObject[CordonParams]):
    """Keep new pods off a node. Its pods keep running."""

    name = "cordon"
    params = CordonParams

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.subject.is_member and not place.subject.cordoned:
            yield Offer("Cordon")

    def steps(self, params: CordonParams, scope: Scope, run: Run) -> list[Step]:
        return [Preflight(_has_node), cordon.Cordon(reason=params.reason or None)]


class DrainNode(OnNodeObject[DrainParams]):
    """Cordon a node, evict its pods within their disruption budgets, and wait for their volumes to be
    detached. The node stays cordoned.
    """

    name = "drain"
    params = DrainParams
    destructive = disruptive = True
    batch_rules = Rules(parallelism=1, max_failures=1)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.subject.is_member:
            yield Offer("Drain")

    def steps(self, params: DrainParams, scope: Scope, run: Run) -> list[Step]:
        policy = Drain.FORCE if params.force else Drain.EVICT
        return [
            Preflight(_has_node, drain_policies.can_be_drained(policy, remedy=BUDGET_REMEDY)),
            *drain_policies.draining(
                cordon.Cordon(reason=params.reason or None),
                drain_policies.DrainForMaintenance(policy, remedy=BUDGET_REMEDY),
            ),
        ]


class Uncordon(OnNodeObject[Params]):
    """Let a cordoned or drained node take pods again."""

    name = "uncordon"

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.subject.is_member and place.subject.cordoned:
            yield Offer("Uncordon")

    def steps(self, params: Params, scope: Scope, run: Run) -> list[Step]:
        return [Preflight(_has_node), *cordon.uncordoning(cordon.Cordon(cordoned=False))]
