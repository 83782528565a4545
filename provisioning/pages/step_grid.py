"""A batch's nodes by their steps."""

from collections import defaultdict
from dataclasses import dataclass

from provisioning.engine.models import Run, RunStep, StepState
from provisioning.engine.step import Needed


@dataclass(frozen=True)
class Grid:
    steps: list[str]
    rows: list[tuple[Run, str, list[str]]]  # each cell is how that step stands, or empty if the run has none


def of(runs: list[Run]) -> Grid:
    cells: dict[int, dict[str, str]] = defaultdict(dict)
    steps: list[str] = []
    for step in RunStep.objects.filter(run__in=runs).only("run", "name", "state", "verdict", "changed"):
        name = step.name.partition(".")[0]
        if name not in steps:  # after the step that it follows in its own run, and after the cluster's
            before = next(reversed(cells[step.run_id]), None)
            place = steps.index(before) + 1 if before else 0
            while place < len(steps) and not runs[0].target_id and steps[place] in cells[runs[0].pk]:
                place += 1
            steps.insert(place, name)
        cells[step.run_id][name] = _standing(step)
    rows = [
        (
            run,
            state_shown(run.plan, run.state, run.passed_over),
            [cells[run.pk].get(one, "") for one in steps],
        )
        for run in runs
    ]
    return Grid(steps, rows)


def state_shown(is_plan: bool, state: str, passed_over: str) -> str:
    return "deferred" if is_plan and passed_over else state


def _standing(step: RunStep) -> str:
    if step.state != StepState.SUCCEEDED:
        return step.state
    return "changed" if step.changed else Needed.name if step.verdict == Needed.name else "done"
