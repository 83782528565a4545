"""Decides whether a finished run can be resumed or rolled back. The actions and the pages both use this."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Model, Q

from controlplane.errors import Conflict, Refusal
from nodes.models import Node
from provisioning.engine import batches
from provisioning.engine.models import STOPPED, PassedOver, Run, RunState, RunStep
from provisioning.errors import PlanOutdated
from provisioning.runs import approval_rules as approvals
from provisioning.runs import requests
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import RunSpec
from provisioning.workflows.base.scope import Scope, nodes_of

START_NEW_RUN = "To change the hosts again, start a new run of the workflow that you need."
MAX_RUNS_EXAMINED = 50  # per batch, when a page decides whether to show a button


@dataclass
class Resumption:
    runs: list[Run] = field(default_factory=list)
    skipped: dict[Run, tuple[PassedOver, str]] = field(default_factory=dict)


def own_nodes(run: Run) -> list[Node]:
    return [*([run.node] if run.node else []), *nodes_of(Scope.load(run.scope).nodes)]


def own_items(run: Run) -> list[Model]:
    """Return what a run locks when it is requested."""
    return [*own_nodes(run), *([run.hardware] if run.hardware else [])]


def conflict_with_later_run(run: Run, since: datetime | None = None) -> Conflict | None:
    """Return a Conflict if another run has changed one of this run's hosts since then, or since it ended.

    The result is reliable only while the hosts are locked.
    """
    on_same_hosts = Q(node__in=own_nodes(run)) | Q(node__in=run.steps.filter(changed=True).values("node"))
    if run.hardware_id:
        on_same_hosts |= Q(run__hardware=run.hardware_id)
    harmless = [
        name
        for name, workflow in WORKFLOWS.items()
        if not (workflow.blocks_earlier_runs or name == run.workflow)
    ]
    harmless += WORKFLOWS[run.workflow].resumable_after if run.workflow in WORKFLOWS else ()
    steps = RunStep.objects.filter(on_same_hosts, changed=True, run__finished_at__gt=since or run.finished_at)
    steps = steps.exclude(run=run)  # SQLite compares times as text, in which 12:00:00.000 is after 12:00:00
    if run.parent_id:
        steps = steps.exclude(run__parent=run.parent_id)
    later = steps.exclude(run__workflow__in=harmless).first()
    if not (later and run.applies):
        return None
    cause = f"{later.node or run.subject} has since been changed by {later.run}."
    return Conflict(cause, "Start a new run instead.", run=later.run_id)


def obstacle(run: Run, since: datetime | None = None) -> tuple[PassedOver, Conflict] | None:
    if deleted := requests.deleted_target(run):
        return PassedOver.DELETED, Conflict(
            f"{deleted} has been deleted from the inventory.",
            "Add it to the inventory again, and start a new run.",
        )
    conflict = conflict_with_later_run(run, since)
    return (PassedOver.OVERTAKEN, conflict) if conflict else None


def _stopped(run: Run) -> list[Run]:
    permanent = (PassedOver.DELETED, PassedOver.OVERTAKEN) if run.is_batch else ()
    return [one for one in run.members() if one.state in STOPPED and one.passed_over not in permanent]


def resumption(run: Run, limit: int | None = None) -> Resumption:
    """Return the runs to resume and the runs to skip, or raise a Refusal.

    A batch skips the nodes that have been deleted, or changed by a later run.
    """
    stopped, root = _stopped(run)[:limit], run.parent or run
    if not run.is_finished or not stopped:
        raise Conflict(
            f"Run {run.pk} is in the state {run.state}.",
            "Only a failed, cancelled or paused run can be resumed.",
        )
    if run.parent_id and (ahead := batches.ahead_of(run, root)):
        raise Conflict(
            f"The run for {ahead.subject} comes earlier in the batch, and must succeed first.",
            f"Resume the whole batch with `nodeyard resume {root.pk}`.",
            run=root.pk,
        )
    found = Resumption()
    for one in stopped:
        if (in_the_way := obstacle(one)) is None:
            found.runs.append(one)
            continue
        why, conflict = in_the_way
        if not run.is_batch or (why == PassedOver.OVERTAKEN and batches.goes_first(one, run)):
            raise conflict
        found.skipped[one] = why, conflict.cause
    if not found.runs and (later := next(filter(None, map(conflict_with_later_run, stopped)), None)):
        raise later
    approvals.require_for_resume(root, found.runs)
    return found


def can_resume(run: Run) -> bool:
    if run.plan or not run.is_finished:
        return False
    try:
        found = resumption(run, MAX_RUNS_EXAMINED)
    except Refusal:
        return False
    return not (found.runs and all(map(_would_fail_again, found.runs)))


def _would_fail_again(run: Run) -> bool:
    workflow = WORKFLOWS.get(run.workflow)
    return has_outdated_plan(run) or bool(workflow and workflow.is_resume_futile(run))


def has_outdated_plan(run: Run) -> bool:
    return any(problem.get("code") == PlanOutdated.code for problem in run.problems)


def rollback_specs(run: Run) -> Iterator[RunSpec]:
    """Yield a spec for each member of the run that has something to undo, or raise a Conflict."""
    if not run.is_finished:
        raise Conflict(
            f"Run {run.pk} is in the state {run.state}.",
            "Wait for the run to end, or cancel it, before you roll it back.",
        )
    if not run.applies or run.rollback_of_id:
        raise Conflict("Plans, checks and rollbacks cannot be rolled back.", START_NEW_RUN)
    done = run.rollbacks.filter(plan=False, state=RunState.SUCCEEDED, finished_at__gt=run.finished_at).first()
    if done:
        cause = f"Run {run.pk} has already been rolled back, by run {done.pk}."
        raise Conflict(cause, START_NEW_RUN, run=done.pk)
    workflow, left, has_any = requests.find_workflow(run.workflow), [], False
    for one in run.members():
        if one.changed and not requests.deleted_target(one):
            undo = workflow.rollback(one)
            left += undo.left
            if undo.steps:
                has_any = True
                yield RunSpec.like(one, rollback_of=one, notes=undo.left)
    if not has_any:
        cause = " ".join([f"Run {run.pk} changed nothing that can be undone.", *dict.fromkeys(left)])
        raise Conflict(cause, START_NEW_RUN)


def can_roll_back(run: Run) -> bool:
    try:
        for _, spec in zip(range(MAX_RUNS_EXAMINED), rollback_specs(run), strict=False):
            if spec.rollback_of and conflict_with_later_run(spec.rollback_of):
                return False
    except Refusal:
        return False
    return True
