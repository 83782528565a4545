"""Starts, wakes, ends and reopens runs. Callers must be inside a transaction."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import structlog
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Coalesce, Greatest, Now
from django.dispatch import Signal
from django.utils.text import Truncator

from controlplane.accounts.actor import Actor
from controlplane.audit.events import record
from controlplane.celery import app
from provisioning.engine import locks
from provisioning.engine.models import (
    UNFINISHED,
    UNFINISHED_STEP,
    Attempt,
    Run,
    RunState,
    RunStep,
    StepState,
    as_stored,
)
from provisioning.engine.step import Step

LONGEST_TITLE = 200
TASK = "nodeyard.work-on-run"
ended = Signal()  # sent with `run`, in the transaction that ends it, unless it is a plan
log = structlog.get_logger(__name__)


def send(run_id: int) -> bool:
    """Queue a run for a worker. If that fails, a later sweep queues the run again."""
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
            app.send_task(TASK, [run_id], connection=broker, retry=False, ignore_result=True)
    except Exception as error:
        log.warning("the queue is unreachable", run=run_id, error=str(error))
        return False
    return True


def wake(run_id: int, **changes: Any) -> None:
    wake_at = Greatest(Now(), Coalesce("start_at", Now()))
    Run.objects.filter(pk=run_id, state__in=UNFINISHED).update(wake_at=wake_at, **changes)
    transaction.on_commit(partial(send, run_id))


def step_rows(run: Run, steps: Iterable[Step[Any]]) -> list[RunStep]:
    return [
        RunStep(
            run=run,
            name=step.name,
            title=Truncator(step.title).chars(LONGEST_TITLE),
            node=step.node or run.node,
            irreversible=step.irreversible,
            repeats=step.repeats_on_resume or step.always_runs,
        )
        for step in steps
    ]


def finish(run: Run, state: RunState, note: str = "") -> None:
    run.refresh_from_db(fields=["changed", "problems", "notes", "cancelled_by"])
    run.state = state
    run.notes += [note] if note else []
    Run.objects.filter(pk=run.pk).update(
        state=state,
        finished_at=Now(),
        waiting_for="",
        wake_at=None,
        lease_until=None,
        held=False,
        awaits_window=False,
        notes=run.notes,
    )
    run.steps.filter(state__in=UNFINISHED_STEP).update(state=StepState.SKIPPED)
    Attempt.objects.filter(step__run=run, finished_at=None).update(finished_at=Now())
    locks.release(run)
    if not (run.plan or (run.only_reads and run.parent_id)):  # a read-only batch reports for its children
        actor = (
            Actor.system(**run.cancelled_by)
            if run.cancelled_by and state == RunState.CANCELLED
            else run.actor
        )
        record(actor, f"run.{state}", run, after={"changed": run.changed, "error": run.error})
        ended.send(Run, run=run)
    if waiting := run.parent_id or run.part_of_id:
        # After the commit, because a parent that is being cancelled locks its own row and waits for this one.
        transaction.on_commit(partial(wake, waiting))
    log.info("run ended", run=run.pk, state=str(state))


def cancel(runs: Sequence[Run], note: str = "") -> None:
    """End at once each run that has nothing to stop or clean up, and ask a worker to end the others."""
    for run in runs:
        untouched = Q(held=True) | Q(epoch=0)
        if Run.objects.filter(untouched, pk=run.pk, state__in=UNFINISHED).update(cancel_requested=True):
            finish(run, RunState.CANCELLED, note)
        else:
            wake(run.pk, cancel_requested=True)


def reopen(run: Run, actor: Actor, *, held: bool = False, notes: Sequence[str] = ()) -> bool:
    """Queue a finished run again, from the step that stopped. Return False if it is already unfinished."""
    stopped = Run.objects.filter(pk=run.pk).exclude(state__in=UNFINISHED)
    fresh = {
        "problems": [],
        "cancel_requested": False,
        "cancelled_by": None,
        "resumed_by": as_stored(actor),
        "passed_over": "",
        "takeovers": 0,
        "paused": False,
        "finished_at": None,
        "start_at": None,
        "defer_until": None,
        "overrides_window": False,
    }
    if not stopped.update(state=RunState.QUEUED, held=held, wake_at=Now(), notes=list(notes), **fresh):
        return False
    run.steps.filter(~Q(state=StepState.SUCCEEDED) | Q(repeats=True)).update(
        state=StepState.PENDING, waiting_since=None, failing_since=None, retries=0
    )
    if not held:
        wake(run.pk)
    return True
