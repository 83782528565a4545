from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nodes.models import NodeRole
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after, depending_on, on, only_if, until, when
from provisioning.errors import Failure
from provisioning.steps.base.context import Context, RunInputs
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.host import host_setup, kubelet_drop_in
from provisioning.steps.node import drain, node_reset
from provisioning.steps.node.cordon import Cordon
from provisioning.steps.node.inventory import Record
from provisioning.steps.node.volumes import VolumesDetached
from provisioning.steps.replacement import fencing, freeing
from provisioning.workflows.base.offers import FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.scope import LayoutScope
from provisioning.workflows.base.workflow import Workflow
from provisioning.workflows.join import JoinParams, in_pool
from provisioning.workflows.provision import installation_steps
from provisioning.workflows.replace_request import JOIN, PROVISION, OldNode, ReplaceParams, ReplaceScope


class Replace(Workflow[ReplaceParams, ReplaceScope]):
    """Give a dead or failing worker's Kubernetes name, labels, pool and mode to a spare host or machine. The
    old machine must be off before its pods and volumes are freed.
    """

    name = "replace"
    params = ReplaceParams
    scope = ReplaceScope
    targets = OldNode()
    form = FormLayout(in_view=("spare", "machine", "confirm"))
    destructive = renames_node = True

    def subject(self, scope: ReplaceScope) -> str:
        return scope.nodes[0].name

    def inputs(self, params: ReplaceParams, scope: ReplaceScope, run: Run) -> RunInputs:
        usual = in_pool(super().inputs(params, scope, run), _joining(scope))
        return replace(usual, by_name=[scope.nodes[0].id])

    def is_resume_futile(self, run: Run) -> bool:
        return bool(run.hardware_id) and PROVISION.is_resume_futile(run)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.subject.is_member and place.subject.role == NodeRole.WORKER:
            yield Offer("Replace")

    def steps(self, params: ReplaceParams, scope: ReplaceScope, run: Run) -> list[Step[Any]]:
        old, joining = scope.nodes[0].node, _joining(scope)
        free, delete, take_over = freeing.FreePods(), node_reset.DeleteNode(), TakeIdentity(**scope.identity)
        departure = freeing.RecordReplaced()
        if scope.provision:
            checks, installing = installation_steps(PROVISION.parse(scope.joining), scope.provision)
        else:
            checks, installing = [SparePreflight(*JOIN.worker_inspections(joining, run))], []
        fence = _by_bmc(force=params.force) if scope.uses_bmc else _by_confirmation()
        join = JOIN.steps(joining, LayoutScope(), run)
        after(departure, after(take_over, join if installing else _needing_identity(join)))
        return [
            *until(delete, checks),
            *on(old, until(delete, [*fence, free, VolumesDetached(free, is_fenced=True)])),
            *on(old, [delete, departure]),
            *installing,
            *(depending_on(installing[-1], [take_over]) if installing else [take_over]),
            *join,
        ]


class SparePreflight(Preflight):
    name = "preflight-of-spare"
    title = "Check that the spare can join"


class TakeIdentity(Record):
    name = "take-identity"
    title = "Give the spare the old node's Kubernetes name"


def _joining(scope: ReplaceScope) -> JoinParams:
    return (PROVISION if scope.provision else JOIN).parse(scope.joining)


def _needing_identity(join: list[Step[Any]]) -> list[Step[Any]]:
    """Leave out the steps that only prepare the spare, so that a plan checks them."""
    preparing = {step.name for step in (Record(), *host_setup.steps())} - {kubelet_drop_in.before_join().name}
    return [step for step in join if step.name not in preparing]


def _by_confirmation() -> list[Step[Any]]:
    return [
        Preflight(freeing.is_worker, fencing.is_off, warning=_warning),
        fencing.NoHeartbeats(),
        Cordon(),
    ]


def _warning(ctx: Context) -> str:
    return f"{fencing.edge_warning(ctx)} {freeing.lost_labels(ctx)}".strip()


def _by_bmc(*, force: bool) -> list[Step[Any]]:
    power_off = fencing.PowerOff()
    return [
        Preflight(freeing.is_worker, *only_if(not force, _budgets_can_allow), warning=freeing.lost_labels),
        fencing.BmcReachable(),
        Cordon(),
        *when(freeing.is_alive, [drain.Drain(force=force)]),
        power_off,
        *after(fencing.BmcReachable, [fencing.RemoveJob(power_off)]),
        *depending_on(power_off, [fencing.IsSilent(), fencing.NoHeartbeats()]),
    ]


def _budgets_can_allow(ctx: Context) -> Iterator[Failure]:
    if freeing.is_alive(ctx):
        yield from drain.budgets_can_allow(ctx, "Relax the PodDisruptionBudget, or set force to true.")
