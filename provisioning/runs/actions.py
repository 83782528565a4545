"""Starts and controls runs. The pages, the API and the commands all use these functions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models.functions import Now
from django.utils import timezone

from controlplane.accounts.access import SYSTEM
from controlplane.accounts.actor import Actor, authorize_anywhere
from controlplane.accounts.models import Role
from controlplane.audit.events import event, record
from controlplane.audit.models import AuditEvent
from controlplane.errors import Conflict, Refusal
from controlplane.write_lock import take_write_lock
from provisioning.engine import batches, lifecycle, locks, step_rows
from provisioning.engine.batches import Rules
from provisioning.engine.models import UNFINISHED, Run, as_stored
from provisioning.runs import approval_rules as approvals
from provisioning.runs import ended_runs, plan_requests, requests, site_scripts, windows
from provisioning.runs.access import authorize_control, authorize_start, may_start
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import RunRequest, RunSpec
from provisioning.workflows.base.workflow import AnyWorkflow

CLOCK_SKEW = timedelta(minutes=1)  # this also lets a form give the current minute


def start(request: RunRequest, *, actor: Actor, idempotency_key: str = "") -> Run:
    authorize_anywhere(actor, Role.VIEWER if request.plan else Role.OPERATOR)
    if len(idempotency_key) > 200 or not idempotency_key.isprintable():
        raise Refusal(
            "The Idempotency-Key is too long, or has characters that are not printable.",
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
        cause = f"This Idempotency-Key was already used for a different request, which started {run}."
        raise Conflict(
            cause, "Use a new key for each different request.", field="Idempotency-Key", run=run.pk
        )
    return run


@transaction.atomic
def _start(request: RunRequest, actor: Actor, key: str) -> Run:
    take_write_lock()  # so the nodes cannot change meanwhile, and two callers get different free machines
    _refuse_past_times(request)
    if request.plan and request.override_window:
        cause = "A plan does not wait for a maintenance window."
        raise Refusal(cause, "Override the window when you start the run.", field="override_window")
    plan = plan_requests.find_plan(request.from_plan, actor.principal) if request.from_plan else None
    workflow = requests.find_workflow(plan.workflow if plan else request.workflow)
    authorize_start(actor, workflow, [], plan=request.plan)
    if plan:
        specs = plan_requests.specs_from(plan, request, actor.principal)
    else:
        specs = requests.specs_for(request, workflow, actor.principal)
    is_batch = requests.is_batch(request, workflow, specs, plan)
    run = create(
        workflow,
        specs,
        actor,
        rules=requests.rules_for(request, workflow, specs, plan) if is_batch else None,
        plan=request.plan,
        start_at=request.start_at,
        waiting_for=f"its start time, {request.start_at:%Y-%m-%d %H:%M:%S %Z}" if request.start_at else "",
        defer_until=request.defer_until,
        awaits_host=request.awaits_host,
        overrides_window=request.override_window,
        from_plan=plan,
        rollback_of=plan and plan.rollback_of,
        idempotency_key=key,
        request_digest=request.digest,
    )
    record(actor, "run.plan" if request.plan else "run.start", run, after=request.given)
    if request.override_window:
        record(actor, "run.override-window", run)
    return run


def start_each(request: RunRequest, actors: Mapping[str, Actor]) -> list[Run]:
    """Start a separate run on each named node, as if its system actor had sent `request` for that node alone.

    The caller holds the write lock.
    """
    workflow = requests.find_workflow(request.workflow)
    specs = requests.specs_for(replace(request, nodes=list(actors)), workflow, SYSTEM)
    runs, starts = [], []
    for (name, actor), spec in zip(actors.items(), specs, strict=True):
        assert actor.is_system
        own = replace(request, nodes=[name])
        fields = _requested_fields(workflow, actor) | spec.run_fields
        runs.append(run := Run(**fields, awaits_host=own.awaits_host, request_digest=own.digest))
        starts.append((actor, run, own.given))
    site_scripts.add_to_scopes(workflow, runs)
    Run.objects.bulk_create(runs)
    for run in runs:
        approvals.use_approval(run, [run])
    _take_locks(runs)
    step_rows.create(runs, workflow.steps_of)
    lifecycle.wake(*(run.pk for run in runs))
    AuditEvent.objects.bulk_create(
        event(actor, "run.start", run, after=given) for actor, run, given in starts
    )
    return runs


def _requested_fields(workflow: AnyWorkflow, actor: Actor) -> dict[str, Any]:
    of_workflow = {"workflow": workflow.name, "only_reads": workflow.only_reads}
    return of_workflow | {"requested_by": actor.name, "source": actor.source, "request_id": actor.request_id}


def _refuse_past_times(request: RunRequest) -> None:
    now = timezone.now()
    for name, time in (("start_at", request.start_at), ("defer_until", request.defer_until)):
        if time and time < now - CLOCK_SKEW:
            cause = f"{time.astimezone(UTC):%F %H:%M} UTC is in the past: it is now {now:%F %H:%M} UTC."
            raise Refusal(cause, f"Set `{name}` to a later time, or leave it out.", field=name)
    if request.start_at and request.defer_until and request.defer_until < request.start_at:
        cause = "The wait for offline nodes would end before the run starts."
        raise Refusal(cause, "Set `defer_until` to a time after `start_at`.", field="defer_until")


def create(
    workflow: AnyWorkflow,
    specs: Sequence[RunSpec],
    actor: Actor,
    *,
    rules: Rules | None,
    plan: bool = False,
    defer_until: datetime | None = None,
    overrides_window: bool = False,
    **root_fields: Any,
) -> Run:
    """Create and return a single run, or a batch with a child run for each spec.

    `root_fields` are set only on the run that is returned. The caller holds the write lock.
    """
    authorize_start(actor, workflow, specs, plan=plan)
    shared = _requested_fields(workflow, actor) | {"plan": plan, "wake_at": Now()}
    shared["is_preview"] = plan and not may_start(actor, workflow, specs)
    shared["overrides_window"] = overrides_window
    runs = [Run(**shared, **spec.run_fields) for spec in specs]
    site_scripts.add_to_scopes(workflow, runs)
    if rules:
        clusters = {spec.cluster for spec in specs}
        has_no_cluster_run = specs[0].node or specs[0].hardware
        count = sum(1 for one in specs if one.node or one.hardware)
        subject = f"{count} nodes" if count > 1 and has_no_cluster_run else specs[0].subject
        root = Run(
            **shared,
            subject=subject,
            batch=asdict(rules),
            cluster=clusters.pop() if len(clusters) == 1 else None,
        )
    else:
        root = runs[0]
    root.subject = workflow.subject(workflow.scope.load(specs[0].scope)) or root.subject
    for name, value in root_fields.items():
        setattr(root, name, value)
    root.save()
    if rules:
        for run in runs:
            run.parent, run.held, run.wake_at = root, True, None
            run.defer_until = defer_until or _deferred(workflow, run)
        Run.objects.bulk_create(runs, batch_size=2000)  # PostgreSQL ends a transaction that idles
    if not (plan or root.part_of):
        approvals.use_approval(root, runs)
    _take_locks(runs)
    ended_runs.require_no_later_run([run.rollback_of for run in runs if run.rollback_of])
    step_rows.create(runs, workflow.steps_of)
    lifecycle.wake(root.pk)
    return Run.objects.get(pk=root.pk)


def _deferred(workflow: AnyWorkflow, run: Run) -> datetime | None:
    """Return until when to defer an offline node, if the request does not say.

    A node that was offline in the plan gets at least one attempt, and does not fail the batch.
    """
    if workflow.defers_offline_nodes and not (run.plan or workflow.scope.load(run.scope).goes_first):
        return timezone.now()
    if (plan := run.from_plan) is None:
        return None
    return plan.defer_until or (timezone.now() if plan.passed_over else None)


def _take_locks(runs: Sequence[Run]) -> None:
    real = [run for run in runs if run.applies]
    locks.take({item: run for run in real for item in ended_runs.own_items(run)})


@transaction.atomic
def cancel(run: Run, *, actor: Actor) -> None:
    authorize_control(actor, run)
    if not Run.objects.filter(pk=run.pk, state__in=UNFINISHED).update(cancel_requested=True, paused=False):
        raise Conflict(f"Run {run.pk} has already ended.", "There is nothing to cancel.")
    record(actor, "run.cancel", run)
    runs = [*run.children.filter(state__in=UNFINISHED).defer("params", "scope").order_by("id"), run]
    Run.objects.filter(pk__in=[one.pk for one in runs]).update(cancelled_by=as_stored(actor))
    lifecycle.cancel(runs)
    for part in run.parts.filter(state__in=UNFINISHED):
        with suppress(Conflict):  # it has just ended
            cancel(part, actor=actor)


@transaction.atomic
def pause(run: Run, *, actor: Actor) -> None:
    """Start no more of a batch's nodes. Nodes that have already started run to their end."""
    authorize_control(actor, run)
    if not run.is_batch or not Run.objects.filter(pk=run.pk, state__in=UNFINISHED).update(paused=True):
        raise Conflict(
            "Only an unfinished batch can be paused.", "To stop a single run, cancel it and resume it later."
        )
    record(actor, "run.pause", run)


@transaction.atomic
def override_window(run: Run, *, actor: Actor) -> None:
    """Let a run, and all runs that belong to it, begin outside the maintenance windows."""
    take_write_lock()
    authorize_control(actor, run)
    family = windows.family_of(run).filter(state__in=UNFINISHED)
    if run.plan or not family.update(overrides_window=True):
        raise Conflict(
            f"Run {run.pk} is not waiting for a maintenance window.", "There is nothing to override."
        )
    record(actor, "run.override-window", run)
    windows.wake(family)


@transaction.atomic
def resume(run: Run, *, actor: Actor) -> None:
    """Continue a paused batch, or a run that failed or was cancelled."""
    take_write_lock()
    authorize_control(actor, run)
    record(actor, "run.resume", run)
    if Run.objects.filter(pk=run.pk, state__in=UNFINISHED, paused=True).update(paused=False):
        lifecycle.wake(run.pk)
        return
    # Lock the parent, or it could end because it sees a child as failed while that child is being resumed.
    root = Run.objects.select_for_update(no_key=True).get(pk=run.parent_id or run.pk)
    run.refresh_from_db()
    resumption = ended_runs.resumption(run)
    _take_locks(resumption.runs)
    for one, (why, cause) in resumption.skipped.items():
        batches.skip(one, why, f"Skipped. {cause}")
    ended_runs.require_no_later_run(resumption.runs)  # a later run may have ended just now
    workflow = WORKFLOWS.get(run.workflow)
    authorize_start(actor, workflow, [RunSpec.like(one) for one in resumption.runs])
    not_undone = {
        one: workflow.rollback(one.rollback_of).left if workflow and one.rollback_of else []
        for one in resumption.runs
    }
    if not lifecycle.reopen(not_undone, actor, held=run.is_batch):
        raise Conflict(
            f"Run {run.pk} has just been resumed by another request.",
            f"Follow it with `nodeyard watch {run.pk}`.",
        )
    if root.is_batch and root.is_finished:
        lifecycle.reopen({root: []}, actor)


@transaction.atomic
def rollback(run: Run, *, actor: Actor, plan: bool = False) -> Run:
    take_write_lock()
    authorize_control(actor, run)
    run.refresh_from_db()
    specs = list(ended_runs.rollback_specs(run))
    workflow, rules = requests.find_workflow(run.workflow), None
    if run.batch:
        limit = run.batch["max_failures"] or workflow.batch_rules.max_failures
        rules = Rules(**run.batch | {"first": None, "in_turn": 0, "max_failures": limit})
    new = create(workflow, specs, actor, rules=rules, plan=plan, rollback_of=run)
    record(actor, "run.plan" if plan else "run.rollback", new, after={"rollback_of": run.pk})
    return new
