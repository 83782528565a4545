"""A parent run, which lets its children go one by one within its rules. It has no steps of its own."""

from collections import Counter
from dataclasses import dataclass, replace

from django.utils import timezone

from controlplane.errors import some_of
from provisioning.engine import lifecycle
from provisioning.engine.lease import Lease
from provisioning.engine.models import PassedOver, Run, RunState
from provisioning.errors import Failure

LOOK_AGAIN_SECONDS = 3  # a child that ends wakes its parent; this is for deferred ones and lost wake-ups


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
        if parent.plan:  # it disturbs nothing, and should find every node's problems at once
            rules = replace(rules, parallelism=max(rules.parallelism, Rules.parallelism), max_failures=None)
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
    return next(filter(_is_owed, children[: rules.in_turn] + chosen), None)


def _is_owed(child: Run) -> bool:
    return child.state != RunState.SUCCEEDED and child.passed_over != PassedOver.DELETED


def _in_turn(parent: Run) -> list[Run]:
    return list(parent.children.order_by("id")[: Rules(**(parent.batch or {})).in_turn])


def goes_first(child: Run, parent: Run) -> bool:
    """Whether other children wait until this one has succeeded."""
    first = Rules(**(parent.batch or {})).first
    return bool(first and child.target_id == first) or child in _in_turn(parent)


def ahead_of(child: Run, parent: Run) -> Run | None:
    """One whose turn comes before this child's, and that has not succeeded."""
    return next((one for one in _in_turn(parent) if one.pk < child.pk and _is_owed(one)), None)


def pass_over(child: Run, why: PassedOver, note: str) -> None:
    child.passed_over, child.notes = why, [*child.notes, note]
    child.save(update_fields=["passed_over", "notes"])


def _has_failed(child: Run) -> bool:
    return child.state == RunState.FAILED and not child.passed_over


def _give_up(rules: Rules, children: list[Run]) -> None:
    held = [child for child in children if child.held]
    for child in (child for child in held if _is_deferred(child) and _is_overdue(child)):
        pass_over(child, PassedOver.OFFLINE, "Still offline at the deadline.")
        lifecycle.cancel([child])

    first, failures = _first(rules, children), sum(map(_has_failed, children))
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
    failed = [child.subject for child in children if _has_failed(child)]
    problem = None
    if failed:
        noun = "nodes" if all(child.target_id for child in children) else "runs"  # one is the cluster's
        cause = f"{len(failed)} of {len(children)} {noun} failed: {some_of(failed, 10)}."
        then = "make a new plan" if parent.plan else "resume this one"
        problem = Failure(cause, f"Mend what their runs name, then {then}.")
    elif parent.plan and all(child.passed_over and not child.defer_until for child in children):
        cause = f"None of the nodes answers. {children[0].notes[0]}"
        problem = Failure(cause, "Make a new plan once a node is online.")
    problems = [{"step": "", "cause": problem.cause, "remedy": problem.remedy}] if problem else []
    changed = any(child.changed for child in children)
    Run.objects.filter(pk=parent.pk).update(
        problems=problems, changed=changed, notes=_notes(parent, children)
    )
    is_whole = all(child.passed_over or child.state == RunState.SUCCEEDED for child in children)
    state = RunState.FAILED if problem else RunState.SUCCEEDED if is_whole else RunState.CANCELLED
    lifecycle.finish(parent, state)


def _notes(parent: Run, children: list[Run]) -> list[str]:
    def names(*reasons: str) -> str:
        left = (one for one in children if one.state == RunState.CANCELLED or one.passed_over)
        return some_of([one.subject for one in left if one.passed_over in reasons], 10)

    notes = {
        "Not done: {}. A resume takes them up.": "" if parent.plan else names("", PassedOver.OFFLINE),
        "Passed over, because deleted from the inventory: {}.": names(PassedOver.DELETED),
        "Passed over, because changed by a later run: {}.": names(PassedOver.OVERTAKEN),
    }
    return [note.format(listed) for note, listed in notes.items() if listed]
