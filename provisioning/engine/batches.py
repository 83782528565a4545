"""Runs a batch: a parent run without steps, which starts its child runs according to its rules."""

from collections import Counter
from dataclasses import dataclass, replace

from django.utils import timezone

from controlplane.errors import some_of
from provisioning.engine import lifecycle, locks
from provisioning.engine.lease import Lease
from provisioning.engine.models import PassedOver, Run, RunState
from provisioning.errors import Failure

POLL_SECONDS = 3  # a child that ends wakes its parent; polling covers deferred runs and lost wake-ups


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
        children = list(parent.children.select_related("node").defer("node__facts").order_by("id"))
        _cancel_unstartable(rules, children)
        if all(child.is_finished for child in children):
            return _finish(parent, children)
        if not parent.paused:
            _start_children(rules, children)
        seconds, reason = _until_next_window(rules, children) or (POLL_SECONDS, "the batch's runs")
        reason = "the paused batch to be resumed" if parent.paused else reason
        waiting_for = (
            f"{reason}: {sum(child.is_finished for child in children)} of {len(children)} have ended"
        )
        return lease.park(seconds, waiting_for, changed=any(child.changed for child in children))


def _until_next_window(rules: Rules, children: list[Run]) -> tuple[float, str] | None:
    """If all that is left waits for a maintenance window, return how long to sleep, and why."""
    now, first = timezone.now(), _blocking_child(rules, children)
    unfinished = [child for child in children if not child.is_finished]
    next_up = [first] if first in unfinished and first else unfinished
    if not all(
        one.awaits_window and _is_deferred(one) and one.wake_at and one.wake_at > now for one in next_up
    ):
        return None
    for child in (one for one in unfinished if one.held and not (one.awaits_window or one.changed)):
        locks.release(child)  # it is behind a run that waits, so it waits too
        Run.objects.filter(pk=child.pk).update(awaits_window=True)
    wake_at, reason = min((one.wake_at or now, one.waiting_for) for one in next_up)
    return (wake_at - now).total_seconds(), reason


def _blocking_child(rules: Rules, children: list[Run]) -> Run | None:
    """Return the child that all the others are waiting for, if there is one."""
    chosen = [child for child in children if rules.first and child.target_id == rules.first]
    return next(filter(_must_still_succeed, children[: rules.in_turn] + chosen), None)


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


def _cancel_unstartable(rules: Rules, children: list[Run]) -> None:
    held = [child for child in children if child.held]
    for child in (child for child in held if _is_deferred(child) and _is_overdue(child)):
        skip(child, PassedOver.OFFLINE, "The node was still unreachable at the deadline.")
        lifecycle.cancel([child])

    first, failures = _blocking_child(rules, children), sum(map(_has_failed, children))
    reason = ""
    if first and first.is_finished:
        reason = f"Not started, because {first.subject} had to succeed first."
    elif rules.max_failures and failures >= rules.max_failures:
        reason = f"Not started, because the batch's failure limit of {rules.max_failures} was reached."
    if reason:
        lifecycle.cancel([child for child in held if not child.is_finished], reason)


def _is_deferred(child: Run) -> bool:
    return child.held and child.state == RunState.WAITING


def _is_overdue(child: Run) -> bool:
    return not child.awaits_window and child.defer_until is not None and child.defer_until <= timezone.now()


def _pool(child: Run) -> str:
    return child.params.get("pool") or (child.node.pool if child.node else "")


def _start_children(rules: Rules, children: list[Run]) -> None:
    first = _blocking_child(rules, children)
    unfinished = [first] if first and not first.is_finished else [c for c in children if not c.is_finished]
    active = Counter(_pool(child) for child in unfinished if not child.held)
    is_proven = any(one.changed and one.state == RunState.SUCCEEDED for one in children[rules.in_turn :])
    limit = 1 if rules.first_alone and not is_proven else rules.parallelism
    # Nodes that have not been tried yet go before those that were unreachable.
    for child in sorted((child for child in unfinished if child.held), key=_is_deferred):
        if active.total() >= limit:
            return
        pool = _pool(child)
        if rules.pool_by_pool and active.keys() - {pool}:
            return
        is_sleeping = _is_deferred(child) and child.wake_at and child.wake_at > timezone.now()
        if not is_sleeping and not (pool and rules.per_pool and active[pool] >= rules.per_pool):
            active[pool] += 1
            lifecycle.wake(child.pk, held=False)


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
