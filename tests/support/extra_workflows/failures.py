"""Lets a test have steps of a real run fail, each of them once.

A file named after the workflow holds patterns of STEP.MOMENT. One that starts with ! spares its points.
The moments are:

    reached  the step has been checked, whatever that found
    needed   its check says that it is needed, and it has not begun
    applied  it has been applied, and its check says that it is done
"""

from fnmatch import fnmatch
from pathlib import Path

from provisioning.engine.models import RunState
from provisioning.engine.runner import Runner
from provisioning.engine.step import Done, Needed
from provisioning.errors import Failure
from tests.support.extra_workflows.tripwires import around

CAUSE = "The test has made this step fail."


def _moments(row, verdict):
    yield "reached"
    if isinstance(verdict, Needed) and not row.changed:
        yield "needed"
    if isinstance(verdict, Done) and row.changed:
        yield "applied"


def _is_wanted(point, patterns):
    return any(fnmatch(point, one) for one in patterns) and not any(
        fnmatch(f"!{point}", one) for one in patterns if one.startswith("!")
    )


def install(folder):
    spent = set()

    @around(Runner, "_attempt")
    def attempt(original, runner, step):
        run, check = runner.run, step.verdict
        wire = Path(folder) / "failures" / run.workflow
        # The clean-up after a failure is left to succeed.
        if run.plan or not wire.exists() or runner._outcome() != RunState.SUCCEEDED:
            return original(runner, step)

        def verdict(ctx):
            found = check(ctx)
            for moment in _moments(ctx.step, found):
                point = f"{step.name.partition('.')[0]}.{moment}"
                if _is_wanted(point, wire.read_text().split()) and (run.pk, step.name, moment) not in spent:
                    spent.add((run.pk, step.name, moment))
                    raise Failure(CAUSE, "Resume.")
            return found

        step.verdict = verdict
        try:
            return original(runner, step)
        finally:
            del step.verdict
