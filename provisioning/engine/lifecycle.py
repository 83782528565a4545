"""Starts, wakes, ends and reopens runs. Callers must be inside a transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import structlog
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Coalesce, Greatest, Now
from django.dispatch import Signal

from controlplane.accounts.actor import Actor
from controlplane.audit.events import event
from controlplane.audit.models import AuditEvent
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

TASK = "nodeyard.work-on-run"
ended = Signal()  # sent with `run`, in the transaction that ends it, unless it is a plan
log = structlog.get_logger(__name__)


def send(*run_ids: int) -> None:
    """Queue runs for a worker. If that fails, a later sweep queues the runs again."""
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
            for run_id in run_ids:
                app.send_task(TASK, [run_id], connection=broker, retry=False, ignore_result=True)
    except Exception as error:
        log.warning("the queue is unreachable", runs=run_ids[:10], error=str(error))


def wake(*run_ids: int, **changes: Any) -> None:
    wake_at = Greatest(Now(), Coalesce("start_at", Now()))
    Run.objects.filter(pk__in=run_ids, state__in=UNFINISHED).update(wake_at=wake_at, **changes)
    if run_ids:
        transaction.on_commit(partial(send, *run_ids))


def finish(run: Run, state: RunState, note: str = "") -> None:
    _finish_all([run], state, note)


def _finish_all(runs: Sequence[Run], state: RunState, note: str) -> None:
    by_id = {run.pk: run for run in runs}
    rows = Run.objects.filter(pk__in=by_id)
    for stored in rows.values("id", "changed", "problems", "notes", "cancelled_by"):
        vars(by_id[stored["id"]]).update(stored, state=state)
    idle = {"waiting_for": "", "wake_at": None, "lease_until": None, "held": False, "awaits_window": False}
    rows.update(state=state, finished_at=Now(), **idle)
    if note:
        _store_notes({run: [*run.notes, note] for run in runs})
    RunStep.objects.filter(run__in=by_id, state__in=UNFINISHED_STEP).update(state=StepState.SKIPPED)
    Attempt.objects.filter(step__run__in=by_id, finished_at=None).update(finished_at=Now())
    locks.release(*runs)
    # A read-only batch reports for its children.
    reported = [run for run in runs if not (run.plan or (run.only_reads and run.parent_id))]
    AuditEvent.objects.bulk_create(map(_ending_event, reported))
    for run in reported:
        ended.send(Run, run=run)
    if waiting := {whole for run in runs if (whole := run.parent_id or run.part_of_id)}:
        # After the commit, because a parent that is being cancelled locks its own row and waits for this one.
        transaction.on_commit(partial(wake, *waiting))
    for run in runs:
        log.info("run ended", run=run.pk, state=str(state))


def _ending_event(run: Run) -> AuditEvent:
    canceller = run.cancelled_by if run.state == RunState.CANCELLED else None
    actor = Actor.system(**canceller) if canceller else run.actor
    return event(actor, f"run.{run.state}", run, after={"changed": run.changed, "error": run.error})


def _store_notes(notes: Mapping[Run, Sequence[str]]) -> None:
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for run, its_notes in notes.items():
        run.notes = list(its_notes)
        alike[tuple(its_notes)].append(run.pk)
    for shared, ids in alike.items():
        Run.objects.filter(pk__in=ids).update(notes=shared)


def _lock_rows(runs: Iterable[Run], condition: Q) -> set[int]:
    """Lock those of the runs that meet the condition, and return their IDs."""
    rows = Run.objects.filter(condition, pk__in=[run.pk for run in runs]).order_by("id")
    return set(rows.select_for_update(no_key=True).values_list("pk", flat=True))


def cancel(runs: Sequence[Run], note: str = "") -> None:
    """End at once each run that has nothing to stop or clean up, and ask a worker to end the others."""
    untouched = _lock_rows(runs, (Q(held=True) | Q(epoch=0)) & Q(state__in=UNFINISHED))
    if untouched:
        Run.objects.filter(pk__in=untouched).update(cancel_requested=True)
        _finish_all([run for run in runs if run.pk in untouched], RunState.CANCELLED, note)
    if begun := [run.pk for run in runs if run.pk not in untouched]:
        wake(*begun, cancel_requested=True)


def reopen(notes: Mapping[Run, Sequence[str]], actor: Actor, *, held: bool = False) -> bool:
    """Queue finished runs again with these notes, each from the step that stopped.

    Return False, and change nothing, if one of them is already unfinished.
    """
    ids = _lock_rows(notes, ~Q(state__in=UNFINISHED))
    if len(ids) < len(notes):
        return False
    Run.objects.filter(pk__in=ids).update(
        state=RunState.QUEUED,
        held=held,
        wake_at=None,
        problems=[],
        cancel_requested=False,
        cancelled_by=None,
        resumed_by=as_stored(actor),
        passed_over="",
        takeovers=0,
        paused=False,
        finished_at=None,
        start_at=None,
        defer_until=None,
        overrides_window=False,
    )
    _store_notes(notes)
    RunStep.objects.filter(~Q(state=StepState.SUCCEEDED) | Q(repeats=True), run__in=ids).update(
        state=StepState.PENDING, waiting_since=None, failing_since=None, retries=0
    )
    if not held:
        wake(*ids)
    return True
