"""Runs a batch: a parent run without steps, which starts its child runs according to its rules."""

from collections import Counter
from dataclasses import dataclass, replace

from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.errors import some_of
from provisioning.engine import lifecycle, locks
from provisioning.engine.children import DEFERRED, active_by_pool, count_ended, next_to_start
from provisioning.engine.lease import Lease
from provisioning.engine.models import UNFINISHED, PassedOver, Run, RunState
from provisioning.errors import Failure

POLL_SECONDS = 3  # a child that ends wakes its parent; polling covers deferred runs and lost wake-ups
PAUSE_SECONDS = 86_400  # a resume or a cancel wakes a paused batch


@dataclass(frozen=True)
class Rules:
    parallelism: int = 10
    first: int | None = None  # the id of a node or machine that must succeed before the others start
    max_failures: int | None = None
    per_pool: int | None = None
    in_turn: int = 0  # this many leading children run first, one at a time, and each must succeed
    first_alone: bool = False  # the other children also go one at a time, until one has made a change
    pool_by_pool: bool = False  # the children that run at the same time are all in one pool


def take_turn(lease: Lease) -> None:
    with lease.fenced():
        parent = Run.objects.get(pk=lease.run.pk)
        rules = Rules(**(parent.batch or {}))
        if parent.plan:  # a plan changes nothing, and should find every node's problems at once
            rules = replace(
                rules,
                parallelism=max(rules.parallelism, Rules.parallelism),
                max_failures=None,
                first_alone=False,
                pool_by_pool=False,
            )
        children = parent.children.all()
        _cancel_overdue(children)
        first = _blocking_child(parent, rules)
        next_up = children.filter(pk=first.pk) if first and not first.is_finished else children
        # Read before the failures are counted, so that a child that fails right now frees no place.
        active = active_by_pool(next_up)
        _cancel_unstartable(rules, children, first)
        ended, total = count_ended(children)
        if ended == total:
            return _finish(parent, list(children.defer("params", "scope").order_by("id")))
        if not parent.paused:
            _start_children(parent, rules, next_up, active)
        if window := _next_window(next_up):
            _wait_behind_window(children)
        seconds, reason = window or (POLL_SECONDS, "the batch's runs")
        if parent.paused:
            seconds = seconds if active else PAUSE_SECONDS
            reason = "the paused batch to be resumed"
        waiting_for = f"{reason}: {ended} of {total} have ended"
        return lease.park(seconds, waiting_for, changed=children.filter(changed=True).exists())


def _next_window(next_up: QuerySet[Run]) -> tuple[float, str] | None:
    """If all of these runs wait for a maintenance window, return how long to sleep, and why."""
    now, unfinished = timezone.now(), next_up.filter(state__in=UNFINISHED)
    waits = DEFERRED & Q(awaits_window=True, wake_at__gt=now)
    soonest = (
        None if unfinished.exclude(waits).exists() else unfinished.filter(waits).order_by("wake_at").first()
    )
    if soonest and soonest.wake_at:
        return (soonest.wake_at - now).total_seconds(), soonest.waiting_for
    return None


def _wait_behind_window(children: QuerySet[Run]) -> None:
    """Free the nodes of the runs that cannot start before a run that waits for its window."""
    behind = list(children.filter(state__in=UNFINISHED, held=True, awaits_window=False, changed=False))
    locks.release(*behind)
    children.filter(pk__in=[child.pk for child in behind]).update(awaits_window=True)


def _blocking_child(parent: Run, rules: Rules) -> Run | None:
    """Return the child that all the others are waiting for, if there is one."""
    is_chosen = Q(hardware=rules.first) | Q(hardware=None, node=rules.first)
    chosen = list(parent.children.filter(is_chosen)) if rules.first else []
    return next(filter(_must_still_succeed, _serial_children(parent) + chosen), None)


def _must_still_succeed(child: Run) -> bool:
    return child.state != RunState.SUCCEEDED and child.passed_over != PassedOver.DELETED


def _serial_children(parent: Run) -> list[Run]:
    return list(parent.children.order_by("id")[: Rules(**(parent.batch or {})).in_turn])


def goes_first(child: Run, parent: Run) -> bool:
    """Whether other children wait until this one has succeeded."""
    first = Rules(**(parent.batch or {})).first
    return bool(first and child.target_id == first) or child in _serial_children(parent)


def ahead_of(child: Run, parent: Run) -> Run | None:
    """Return an earlier child that must succeed before this one and has not, if there is one."""
    earlier = (sibling for sibling in _serial_children(parent) if sibling.pk < child.pk)
    return next(filter(_must_still_succeed, earlier), None)


def skip(child: Run, why: PassedOver, note: str) -> None:
    child.passed_over, child.notes = why, [*child.notes, note]
    child.save(update_fields=["passed_over", "notes"])


def _has_failed(child: Run) -> bool:
    return child.state == RunState.FAILED and not child.passed_over


def _cancel_overdue(children: QuerySet[Run]) -> None:
    overdue = list(children.filter(DEFERRED, awaits_window=False, defer_until__lte=timezone.now()))
    for child in overdue:
        skip(child, PassedOver.OFFLINE, "The node was still unreachable at the deadline.")
    lifecycle.cancel(overdue)


def _cancel_unstartable(rules: Rules, children: QuerySet[Run], first: Run | None) -> None:
    failed = children.filter(state=RunState.FAILED, passed_over="")
    if first and first.is_finished:
        reason = f"Not started, because {first.subject} had to succeed first."
    elif rules.max_failures and failed.count() >= rules.max_failures:
        reason = f"Not started, because the batch's failure limit of {rules.max_failures} was reached."
    else:
        return
    lifecycle.cancel(list(children.filter(held=True, state__in=UNFINISHED).order_by("id")), reason)


def _start_children(parent: Run, rules: Rules, next_up: QuerySet[Run], active: Counter[str]) -> None:
    limit = 1 if rules.first_alone and not _has_proven_change(parent) else rules.parallelism
    while active.total() < limit:
        full = [pool for pool, count in active.items() if pool and rules.per_pool and count >= rules.per_pool]
        if (found := next_to_start(next_up, full)) is None:
            return
        child_id, pool = found
        if rules.pool_by_pool and active.keys() - {pool}:
            return
        active[pool] += 1
        lifecycle.wake(child_id, held=False)


def _has_proven_change(parent: Run) -> bool:
    proven = parent.children.filter(state=RunState.SUCCEEDED, changed=True)
    return proven.exclude(pk__in=[one.pk for one in _serial_children(parent)]).exists()


def _finish(parent: Run, children: list[Run]) -> None:
    failed = [child.subject for child in children if _has_failed(child)]
    problem = None
    if failed:
        # One run may be for the cluster.
        noun = "nodes" if all(child.target_id for child in children) else "runs"
        cause = f"{len(failed)} of {len(children)} {noun} failed: {some_of(failed, 10)}."
        then = "make a new plan" if parent.plan else "resume this batch"
        problem = Failure(cause, f"Fix the problems that each failed run reports, then {then}.")
    elif parent.plan and all(child.passed_over and not child.defer_until for child in children):
        cause = f"None of the nodes is reachable. {children[0].notes[0]}"
        problem = Failure(cause, "Make a new plan once a node is online.")
    problems = [{"step": "", "cause": problem.cause, "remedy": problem.remedy}] if problem else []
    changed = any(child.changed for child in children)
    Run.objects.filter(pk=parent.pk).update(
        problems=problems, changed=changed, notes=_notes(parent, children)
    )
    is_complete = all(child.passed_over or child.state == RunState.SUCCEEDED for child in children)
    state = RunState.FAILED if problem else RunState.SUCCEEDED if is_complete else RunState.CANCELLED
    lifecycle.finish(parent, state)


def _notes(parent: Run, children: list[Run]) -> list[str]:
    def names(*reasons: str) -> str:
        left = (one for one in children if one.state == RunState.CANCELLED or one.passed_over)
        return some_of([one.subject for one in left if one.passed_over in reasons], 10)

    stopped, offline = ("", "") if parent.plan else (names(""), names(PassedOver.OFFLINE))
    notes = {
        "Not completed: {}. Resume the batch to continue with them.": stopped,
        "Skipped, because they were offline: {}. Resume the batch once they are back.": offline,
        "Skipped, because they were deleted from the inventory: {}.": names(PassedOver.DELETED),
        "Skipped, because a later run changed them: {}.": names(PassedOver.OVERTAKEN),
    }
    return [note.format(listed) for note, listed in notes.items() if listed]
