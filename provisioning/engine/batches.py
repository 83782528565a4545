"""A parent run, which lets its children go one by one within its rules. It has no steps of its own."""

from collections import Counter
from dataclasses import dataclass, replace

from django.utils import timezone

from controlplane.errors import some_of
from provisioning.engine import lifecycle
from provisioning.engine.lease import Lease
from provisioning.engine.models import Run, RunState

LOOK_AGAIN_SECONDS = 3  # a child that ends wakes its parent; this is for deferred ones and lost wake-ups
OFFLINE = "Still offline at the deadline."


@dataclass(frozen=True)
class Rules:
    parallelism: int = 10
    first: int | None = None  # the node or hardware that must succeed alone before the others start
    max_failures: int | None = None
    per_pool: int | None = None
    in_turn: int = 0  # so many children, from the top, go one by one before any other; each must succeed


def take_turn(lease: Lease) -> None:
    with lease.fenced():
        parent = Run.objects.get(pk=lease.run.pk)
        rules = Rules(**(parent.batch or {}))
        if parent.plan and rules.max_failures == 1:  # a plan disturbs nothing, so it need not be as wary
            rules = replace(rules, parallelism=max(rules.parallelism, Rules.parallelism))
        children = list(parent.children.select_related("node").defer("node__facts").order_by("id"))
        _give_up(rules, children)
        if all(child.is_finished for child in children):
            return _finish(parent, children)
        if not parent.paused:
            _let_go(rules, children)
        ended = sum(child.is_finished for child in children)
        progress = f"its nodes: {ended} of {len(children)} have ended"
        waiting_for = f"a resume, since it is paused; {ended} have ended" if parent.paused else progress
        return lease.park(LOOK_AGAIN_SECONDS, waiting_for, changed=any(child.changed for child in children))


def _first(rules: Rules, children: list[Run]) -> Run | None:
    """The one that all others now wait for."""
    chosen = [child for child in children if rules.first and child.target_id == rules.first]
    return next((one for one in children[: rules.in_turn] + chosen if one.state != RunState.SUCCEEDED), None)


def ahead_of(child: Run, parent: Run) -> Run | None:
    """One whose turn comes before this child's, and that has not succeeded."""
    in_turn = parent.children.order_by("id")[: Rules(**(parent.batch or {})).in_turn]
    return next((one for one in in_turn if one.pk < child.pk and one.state != RunState.SUCCEEDED), None)


def _give_up(rules: Rules, children: list[Run]) -> None:
    held = [child for child in children if child.held]
    overdue = [child for child in held if _is_deferred(child) and _is_overdue(child)]
    lifecycle.cancel(overdue, OFFLINE)
    first = _first(rules, children)
    failures = sum(child.state == RunState.FAILED for child in children)
    reason = ""
    if first and first.is_finished:
        reason = f"Not started, because {first.subject} had to succeed first."
    elif rules.max_failures and failures >= rules.max_failures:
        reason = f"Not started, because the limit of {rules.max_failures} failed nodes was reached."
    if reason:
        lifecycle.cancel([child for child in held if not child.is_finished], reason)


def _is_deferred(child: Run) -> bool:
    return child.held and child.state == RunState.WAITING


def _is_overdue(child: Run) -> bool:
    return child.defer_until is not None and child.defer_until <= timezone.now()


def _pool(child: Run) -> str:
    return child.params.get("pool") or (child.node.pool if child.node else "")


def _let_go(rules: Rules, children: list[Run]) -> None:
    first = _first(rules, children)
    unfinished = [first] if first and not first.is_finished else [c for c in children if not c.is_finished]
    active = Counter(_pool(child) for child in unfinished if not child.held)
    # Nodes that have not had their turn go before those that were found offline.
    for child in sorted((child for child in unfinished if child.held), key=_is_deferred):
        if active.total() >= rules.parallelism:
            return
        pool = _pool(child)
        resting = _is_deferred(child) and child.wake_at and child.wake_at > timezone.now()
        if not resting and not (pool and rules.per_pool and active[pool] >= rules.per_pool):
            active[pool] += 1
            lifecycle.wake(child.pk, held=False)


def _finish(parent: Run, children: list[Run]) -> None:
    failed = [child.subject for child in children if child.state == RunState.FAILED]
    undone = [child for child in children if child.state == RunState.CANCELLED]
    problems = []
    if failed:
        cause = f"{len(failed)} of {len(children)} nodes failed: {some_of(failed, 10)}."
        problems = [
            {"step": "", "cause": cause, "remedy": "Mend what their runs name, then resume this one."}
        ]
    Run.objects.filter(pk=parent.pk).update(problems=problems, changed=any(c.changed for c in children))
    left = some_of([child.subject for child in undone], 10)
    note = f"Not done: {left}. A resume takes them up." if undone else ""
    if failed:
        state = RunState.FAILED
    elif all(OFFLINE in child.notes for child in undone):
        state = RunState.SUCCEEDED
    else:
        state = RunState.CANCELLED
    lifecycle.finish(parent, state, note)
