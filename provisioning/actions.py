"""Starting and steering runs. Pages, the API and commands all come through here."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.db.models.functions import Now

from controlplane.accounts.actor import Actor, admit, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import record
from controlplane.errors import Conflict, Forbidden, Refusal
from controlplane.writing import one_writer
from nodes.models import Node
from provisioning import plan_requests, run_requests
from provisioning.approvals import rules as approvals
from provisioning.approvals.models import Approval
from provisioning.engine import batches, lifecycle, locks
from provisioning.engine.batches import Rules
from provisioning.engine.models import UNFINISHED, Run, RunState, RunStep
from provisioning.run_requests import Order, RunRequest
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base import Workflow, hosts

STOPPED = (RunState.FAILED, RunState.CANCELLED)


def start(request: RunRequest, *, actor: Actor, idempotency_key: str = "") -> Run:
    admit(actor, Role.OPERATOR)
    if len(idempotency_key) > 200 or not idempotency_key.isprintable():
        raise Refusal(
            "The Idempotency-Key is not usable.",
            "Use up to 200 printable characters.",
            field="Idempotency-Key",
        )
    try:
        return _already_started(request, actor, idempotency_key) or _start(request, actor, idempotency_key)
    except (Conflict, IntegrityError):
        # The same request may have won the race a moment ago.
        if run := _already_started(request, actor, idempotency_key):
            return run
        raise


def _already_started(request: RunRequest, actor: Actor, key: str) -> Run | None:
    run = Run.objects.filter(requested_by=actor.name, idempotency_key=key).first() if key else None
    if run and run.request_digest != request.digest:
        cause = f"This Idempotency-Key was used for another request, {run}."
        raise Conflict(cause, "Use a new key.", field="Idempotency-Key", run=run.pk)
    return run


@transaction.atomic
def _start(request: RunRequest, actor: Actor, key: str) -> Run:
    one_writer()  # so that its nodes stay as they are read, and two callers get different free machines
    plan = plan_requests.find_plan(request.from_plan, actor.principal) if request.from_plan else None
    workflow = run_requests.find_workflow(plan.workflow if plan else request.workflow)
    _authorize(actor, workflow, [])
    if plan:
        orders = plan_requests.orders_from(plan, request, actor.principal)
    else:
        orders = run_requests.orders_for(request, workflow, actor.principal)
    is_batch = run_requests.is_batch(request, workflow, orders, plan)
    run = _create(
        workflow,
        orders,
        actor,
        rules=run_requests.rules_for(request, orders, plan, workflow) if is_batch else None,
        plan=request.plan,
        start_at=request.start_at,
        waiting_for=f"its start, at {request.start_at:%Y-%m-%d %H:%M:%S %Z}" if request.start_at else "",
        defer_until=request.defer_until,
        awaits_host=request.awaits_host,
        from_plan=plan,
        rollback_of=plan and plan.rollback_of,
        idempotency_key=key,
        request_digest=request.digest,
    )
    record(actor, "run.plan" if request.plan else "run.start", run, after=request.given)
    return run


def _authorize(actor: Actor, workflow: Workflow[Any] | None, orders: Sequence[Order]) -> None:
    if (
        workflow is None
        or workflow.needs_global_role
        or any(workflow.reaches_out(one.scope) for one in orders)
    ):
        authorize(actor, Role.OPERATOR)
    elif orders:
        authorize(actor, Role.OPERATOR, *(item for order in orders for item in order.touched))


def _authorize_steering(actor: Actor, run: Run) -> None:
    authorize(actor, Role.OPERATOR, run)
    _authorize(actor, WORKFLOWS.get(run.workflow), [])


def _create(
    workflow: Workflow[Any],
    orders: Sequence[Order],
    actor: Actor,
    *,
    rules: Rules | None,
    plan: bool = False,
    defer_until: datetime | None = None,
    **on_top: Any,
) -> Run:
    """One run, or a parent with a child for each order. `on_top` are fields of the one that is returned."""
    _authorize(actor, workflow, orders)
    shared = {"workflow": workflow.name, "plan": plan, "only_reads": workflow.only_reads, "wake_at": Now()}
    shared |= {"requested_by": actor.name, "source": actor.source, "request_id": actor.request_id}
    runs = [Run(**shared, **vars(order), subject=order.subject) for order in orders]
    if rules:
        clusters = {order.cluster for order in orders}
        has_only_machines = orders[0].node or orders[0].hardware
        subject = f"{len(orders)} nodes" if len(orders) > 1 and has_only_machines else orders[0].subject
        top = Run(
            **shared,
            subject=subject,
            batch=asdict(rules),
            cluster=clusters.pop() if len(clusters) == 1 else None,
        )
    else:
        top = runs[0]
    for name, value in on_top.items():
        setattr(top, name, value)
    top.save()
    if rules:
        for run in runs:
            run.parent, run.held, run.defer_until = top, True, defer_until
        Run.objects.bulk_create(runs)
    if not plan:
        approvals.spend(top, runs)
    _take_locks(runs)
    for run in runs:
        if run.rollback_of:
            _refuse_if_overtaken(run.rollback_of)
    RunStep.objects.bulk_create(
        row for run in runs for row in lifecycle.step_rows(run, workflow.steps_of(run))
    )
    lifecycle.wake(top.pk)
    return Run.objects.get(pk=top.pk)


def _take_locks(runs: Sequence[Run]) -> None:
    real = [run for run in runs if run.applies]
    locks.take({item: run for run in real for item in (*_own_nodes(run), run.hardware) if item})


def _own_nodes(run: Run) -> list[Node]:
    return [*([run.node] if run.node else []), *hosts(run, "nodes")]


@transaction.atomic
def cancel(run: Run, *, actor: Actor) -> None:
    _authorize_steering(actor, run)
    if not Run.objects.filter(pk=run.pk, state__in=UNFINISHED).update(cancel_requested=True, paused=False):
        raise Conflict(f"Run {run.pk} has already ended.", "There is nothing to cancel.")
    record(actor, "run.cancel", run)
    lifecycle.cancel([*run.children.filter(state__in=UNFINISHED).order_by("id"), run])


@transaction.atomic
def pause(run: Run, *, actor: Actor) -> None:
    """Start no more of a batch's nodes. Those under way go on to their end."""
    _authorize_steering(actor, run)
    if not run.is_batch or not Run.objects.filter(pk=run.pk, state__in=UNFINISHED).update(paused=True):
        raise Conflict(
            "Only a batch that has not ended can be paused.", "Cancel a single run, and resume it later."
        )
    record(actor, "run.pause", run)


@transaction.atomic
def resume(run: Run, *, actor: Actor) -> None:
    """Go on with a paused batch, or with whatever failed or was cancelled."""
    one_writer()
    _authorize_steering(actor, run)
    record(actor, "run.resume", run)
    if Run.objects.filter(pk=run.pk, state__in=UNFINISHED, paused=True).update(paused=False):
        lifecycle.wake(run.pk)
        return
    # Locked, or a parent could end on seeing a child as failed that is just being resumed.
    top = Run.objects.select_for_update(no_key=True).get(pk=run.parent_id or run.pk)
    run.refresh_from_db()
    stopped = [one for one in run.members() if one.state in STOPPED]
    if not run.is_finished or not stopped:
        raise Conflict(
            f"Run {run.pk} is {run.state}.", "Only a failed, cancelled or paused run can be resumed."
        )
    if run.parent_id and (ahead := batches.ahead_of(run, top)):
        raise Conflict(
            f"{ahead.subject} has to succeed first.", f"Resume the batch, run {top.pk}.", run=top.pk
        )
    approvals.require_for_resume(top, stopped)
    _take_locks(stopped)
    for one in stopped:
        _refuse_if_overtaken(one)
        _authorize(actor, WORKFLOWS.get(run.workflow), [Order.like(one)])
        if not lifecycle.reopen(one, held=run.is_batch):
            raise Conflict(f"Run {run.pk} has just been resumed.", "Watch it go on.")
    if top.is_batch and top.is_finished:
        lifecycle.reopen(top)


@transaction.atomic
def rollback(run: Run, *, actor: Actor, plan: bool = False) -> Run:
    one_writer()
    _authorize_steering(actor, run)
    run.refresh_from_db()
    if not run.is_finished:
        raise Conflict(f"Run {run.pk} is {run.state}.", "Let it end, or cancel it, first.")
    if run.plan or run.rollback_of_id:
        raise Conflict(
            "Neither a plan nor a rollback can be rolled back.", "Start the workflow that you want."
        )
    workflow = run_requests.find_workflow(run.workflow)
    undoing = {one: workflow.rollback(one) for one in run.members() if not run_requests.lost_host(one)}
    orders = [
        Order.like(one, rollback_of=one, notes=undo.left) for one, undo in undoing.items() if undo.steps
    ]
    if not orders:
        left = " ".join(note for one in undoing.values() for note in one.left)
        raise Conflict(
            f"Run {run.pk} changed nothing that can be undone. {left}".strip(),
            "Start the workflow that you want.",
        )
    rules = Rules(**run.batch | {"first": None, "in_turn": 0}) if run.batch else None
    new = _create(workflow, orders, actor, rules=rules, plan=plan, rollback_of=run)
    record(actor, "run.plan" if plan else "run.rollback", new, after={"rollback_of": run.pk})
    return new


@transaction.atomic
def approve(plan: Run, *, actor: Actor) -> None:
    """Agree, as the second person, to one run of a plan as it is now."""
    _authorize_steering(actor, plan)
    plan.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    standing = approvals.standing(plan)
    if standing is None or not plan.plan:
        remedy = "Only a plan that has succeeded, is destructive and is for a cluster that asks for it does."
        raise Conflict(f"Run {plan.pk} needs no approval.", remedy)
    if standing.by:
        raise Conflict(f"{standing.by} has already approved plan {plan.pk}.", "Start it, or plan again.")
    if actor.name == plan.requested_by:
        raise Forbidden("You made this plan yourself.", "Ask another operator to approve it.")
    Approval.objects.filter(plan=plan).delete()  # one that no longer holds
    approval = Approval.objects.create(plan=plan, given_by=actor.name, digest=approvals.digest_of(plan))
    record(actor, "run.approve", plan, after={"digest": approval.digest})


def _refuse_if_overtaken(run: Run) -> None:
    """Call it with the node's lock taken, so that the answer stays true."""
    if lost := run_requests.lost_host(run):
        raise Conflict(f"{lost} has been deleted.", "Add it again and start a new run.")
    its_hosts = Q(node__in=_own_nodes(run)) | Q(node__in=run.steps.filter(changed=True).values("node"))
    if run.hardware_id:
        its_hosts |= Q(run__hardware=run.hardware_id)
    harmless = [
        name for name, workflow in WORKFLOWS.items() if not (workflow.overtakes or name == run.workflow)
    ]
    harmless += WORKFLOWS[run.workflow].outlasts if run.workflow in WORKFLOWS else ()
    since = RunStep.objects.filter(its_hosts, changed=True, run__finished_at__gt=run.finished_at)
    if run.parent_id:
        since = since.exclude(run__parent=run.parent_id)
    later = since.exclude(run__workflow__in=harmless).first()
    if later and run.applies:
        raise Conflict(
            f"{later.node or run.subject} has since been changed by {later.run}.",
            "Start a new run instead.",
            run=later.run_id,
        )
