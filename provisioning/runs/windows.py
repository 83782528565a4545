"""Holds disruptive runs back until their maintenance window opens.

A run that waits gives up its locks, so that its node can be checked, repaired or replaced meanwhile.
"""

from datetime import datetime, timedelta
from typing import Any, NoReturn

from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from controlplane.errors import Conflict, some_of
from nodes.maintenance import HORIZON, Calendar
from nodes.models import Cluster
from provisioning.engine import batches, lifecycle, locks
from provisioning.engine.interruptions import Parked
from provisioning.engine.lease import Lease
from provisioning.engine.models import UNFINISHED, Attempt, Run, RunState, StepState
from provisioning.runs import ended_runs
from provisioning.workflows import WORKFLOWS

LONGEST_SLEEP = timedelta(hours=1)  # the node may be moved to another pool
BUSY_SECONDS = 5


def is_bound(run: Run) -> bool:
    """Whether the run is of a kind that waits for windows. A rollback mends something, so it never waits."""
    workflow = WORKFLOWS.get(run.workflow)
    return bool(run.cluster_id and workflow and not run.rollback_of_id and workflow.is_disruptive(run))


def family_of(run: Run) -> QuerySet[Run]:
    """Return the run, the runs that it has started, and the children of all of these."""
    parts = list(run.parts.values_list("pk", flat=True))
    return Run.objects.filter(Q(pk__in=[run.pk, *parts]) | Q(parent__in=[run.pk, *parts]))


def is_waiting(run: Run) -> bool:
    if run.is_finished or not run.applies:
        return False
    return run.awaits_window or (run.node_id is None and family_of(run).filter(awaits_window=True).exists())


def _calendar(run: Run, entries: list[dict[str, object]]) -> Calendar:
    return Calendar(entries, run.node.node_pool if run.node else "")


def _next_window(calendar: Calendar, opens: datetime | None) -> str:
    if opens is None:
        return f"a maintenance window, but none opens in the next {HORIZON.days} days"
    return f"the maintenance window that opens on {calendar.local(opens)}"


def warnings_for(plan: Run) -> list[str]:
    """Say which of a plan's runs would have to wait if it were started now."""
    if not (plan.plan and plan.state == RunState.SUCCEEDED):
        return []
    entries = dict(Cluster.objects.exclude(maintenance=[]).values_list("pk", "maintenance"))
    runs = (
        family_of(plan).filter(batch__isnull=True, changed=True, cluster__in=entries).select_related("node")
    )
    groups: dict[tuple[int | None, str], list[Run]] = {}
    for run in filter(is_bound, runs.defer("node__facts").order_by("id") if entries else ()):
        groups.setdefault((run.cluster_id, run.node.node_pool if run.node else ""), []).append(run)
    now = timezone.now()
    waiting: dict[str, list[str]] = {}
    for (cluster_id, pool), group in groups.items():
        if not (calendar := Calendar(entries[cluster_id or 0], pool)).is_open(now):
            window = _next_window(calendar, calendar.next_change(now))
            waiting[window] = [*waiting.get(window, ()), *(run.subject for run in group)]
    return [f"Work on {some_of(names, 5)} would wait for {window}." for window, names in waiting.items()]


def require_open(lease: Lease) -> None:
    """Return if the run may begin, or has begun. Otherwise put it to sleep, and raise Parked."""
    run = lease.run
    if not run.applies or run.changed or lease.cancel_requested:
        return
    if is_bound(run):
        stored = Run.objects.values_list("overrides_window", "cluster__maintenance").get(pk=run.pk)
        calendar, now = _calendar(run, [] if stored[0] else stored[1] or []), timezone.now()
        if not calendar.is_open(now):
            opens = calendar.next_change(now)
            sleep = min(opens - now, LONGEST_SLEEP) if opens else LONGEST_SLEEP
            _postpone(lease, sleep.total_seconds(), _next_window(calendar, opens))
    if run.awaits_window:
        _take_locks_again(lease)


def _postpone(lease: Lease, seconds: float, waiting_for: str) -> NoReturn:
    run = lease.run
    with lease.fenced():
        # Nothing has changed yet, and what the steps have checked will be out of date.
        fresh = {"waiting_since": None, "failing_since": None, "retries": 0}
        run.steps.exclude(state=StepState.PENDING).update(state=StepState.PENDING, **fresh)
        Attempt.objects.filter(step__run=run, finished_at=None).update(finished_at=Now())
        locks.release(run)
        lease.park(seconds, waiting_for, awaits_window=True, held=run.parent_id is not None)
    if run.parent_id:
        lifecycle.wake(run.parent_id)
    raise Parked


def _take_locks_again(lease: Lease) -> None:
    run = lease.run
    try:
        with lease.exclusive():
            run.refresh_from_db(fields=["node", "hardware"])
            if obstacle := ended_runs.obstacles([run], since=run.created_at).get(run):
                batches.skip(run, obstacle[0], f"Skipped after waiting for its window. {obstacle[1].cause}")
                lifecycle.finish(run, RunState.CANCELLED)
            else:
                locks.take(dict.fromkeys(ended_runs.own_items(run), run))
                run.awaits_window = False
                run.save(update_fields=["awaits_window"])
    except Conflict as busy:
        _postpone(lease, BUSY_SECONDS, f"run {busy.details['run']} to end")
    if obstacle:
        raise Parked


def wake(runs: QuerySet[Run]) -> None:
    """Have those of these runs that wait for a window look at the calendar again."""
    waiting = runs.filter(awaits_window=True, state__in=UNFINISHED)
    roots = {parent or pk for pk, parent in waiting.values_list("pk", "parent")}
    waiting.update(wake_at=Now())
    lifecycle.wake(*roots)


def follow_edit(instance: Cluster, update_fields: frozenset[str] | None = None, **_: Any) -> None:
    if update_fields and "maintenance" in update_fields:
        wake(instance.runs.all())
