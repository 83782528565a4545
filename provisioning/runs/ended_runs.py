"""Decides whether a finished run can be resumed or rolled back. The actions and the pages both use this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Model

from controlplane.errors import Conflict, Refusal
from provisioning.engine import batches
from provisioning.engine.models import STOPPED, PassedOver, Run, RunState
from provisioning.errors import PlanOutdated
from provisioning.runs import approval_rules as approvals
from provisioning.runs import later_runs, requests
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import RunSpec

START_NEW_RUN = "To change the hosts again, start a new run of the workflow that you need."
MAX_RUNS_EXAMINED = 50  # per batch, when a page decides whether to show a button


@dataclass
class Resumption:
    runs: list[Run] = field(default_factory=list)
    skipped: dict[Run, tuple[PassedOver, str]] = field(default_factory=dict)


def own_items(run: Run) -> list[Model]:
    """Return what a run locks when it is requested."""
    return [*later_runs.own_nodes(run), *([run.hardware] if run.hardware else [])]


def require_no_later_run(siblings: Sequence[Run]) -> None:
    for conflict in later_runs.conflicts(siblings).values():
        raise conflict


def obstacles(
    siblings: Sequence[Run], since: datetime | None = None
) -> dict[Run, tuple[PassedOver, Conflict]]:
    """Return why each of these runs cannot go on, if it cannot."""
    found = {run: (PassedOver.OVERTAKEN, why) for run, why in later_runs.conflicts(siblings, since).items()}
    for run, name in requests.deleted_targets(siblings).items():
        remedy = "Add it to the inventory again, and start a new run."
        found[run] = PassedOver.DELETED, Conflict(f"{name} has been deleted from the inventory.", remedy)
    return found


def _stopped(run: Run, limit: int | None) -> list[Run]:
    if not run.is_batch:
        return [run] if run.state in STOPPED else []
    stopped = run.child_runs().filter(state__in=STOPPED)
    return list(stopped.exclude(passed_over__in=(PassedOver.DELETED, PassedOver.OVERTAKEN))[:limit])


def resumption(run: Run, limit: int | None = None) -> Resumption:
    """Return the runs to resume and the runs to skip, or raise a Refusal.

    A batch skips the nodes that have been deleted, or changed by a later run.
    """
    stopped, root = _stopped(run, limit), run.parent or run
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
    in_the_way = obstacles(stopped)
    found = Resumption([one for one in stopped if one not in in_the_way])
    for one, (why, conflict) in in_the_way.items():
        if not run.is_batch or (why == PassedOver.OVERTAKEN and batches.goes_first(one, run)):
            raise conflict
        found.skipped[one] = why, conflict.cause
    if not found.runs:
        require_no_later_run(stopped)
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


def rollback_specs(run: Run, limit: int | None = None) -> Iterator[RunSpec]:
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
    for one in run.child_runs().filter(changed=True)[:limit] if run.is_batch else [run]:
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
        specs = rollback_specs(run, MAX_RUNS_EXAMINED)
        require_no_later_run([spec.rollback_of for spec in specs if spec.rollback_of])
    except Refusal:
        return False
    return True
