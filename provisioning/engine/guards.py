"""Steps that the engine puts in front of a workflow's own."""

from collections.abc import Sequence
from typing import Any

from controlplane.errors import Conflict
from provisioning.engine import locks
from provisioning.engine.context import Context
from provisioning.engine.runner import stored_diff
from provisioning.engine.step import Blocked, Done, Needed, Step, Verdict, Wait
from provisioning.errors import Failure


class LockCluster(Step[Context]):
    name = "lock-cluster"
    title = "Wait for other changes to the cluster"
    changes = False
    repeats = True

    def check(self, ctx: Context) -> Verdict:
        if ctx.planning or not ctx.run.cluster or locks.holder(ctx.run.cluster) == ctx.run:
            return Done()
        return Needed(f"Lock the cluster {ctx.run.cluster}.")

    def apply(self, ctx: Context) -> None:
        assert ctx.run.cluster
        try:
            with ctx.lease.fenced():
                locks.take({ctx.run.cluster: ctx.run})
        except Conflict as busy:
            raise Wait(f"run {busy.details['run']} to leave the cluster", 3600, busy.remedy) from None


class PlanStillHolds(Step[Context]):
    """Plans the run again, and stops it unless every step would do what the approved plan says."""

    name = "plan-still-holds"
    title = "Check that the plan still holds"
    changes = False

    def __init__(self, steps: Sequence[Step[Any]]) -> None:
        self.steps = steps

    def check(self, ctx: Context) -> Verdict:
        assert ctx.run.from_plan
        planned = {row.name: row for row in ctx.run.from_plan.steps.all()}
        own_row, ctx.planning = ctx.step, True
        try:
            for step in self.steps:
                ctx.step = ctx.rows[step.name]
                verdict, before = step.check(ctx), planned.get(step.name)
                if isinstance(verdict, Blocked):
                    return verdict
                now = (verdict.name, stored_diff(ctx, verdict))
                is_done_already = step.shared and isinstance(verdict, Done)
                if (
                    step.changes
                    and not is_done_already
                    and (before is None or (before.verdict, before.diff) != now)
                ):
                    cause = f"Things have changed since the plan: '{step.title}' would now do something else."
                    return Blocked([Failure(cause, "Plan again, and read what is different.")])
                if isinstance(verdict, Needed):
                    ctx.foreseen.add(step.name)
        finally:
            ctx.step, ctx.planning = own_row, False
            ctx.foreseen.clear()
        return Done()
