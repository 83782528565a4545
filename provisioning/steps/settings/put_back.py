"""Giving a host its old files back when the new ones have not been proven to work."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from provisioning.engine.step import Done, Needed, StepRef, Verdict
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files, earlier_contents


class PutBack(Files):
    """A clean-up step, so that it happens in the same way after a failure, a cancel and a crash."""

    always_runs = True
    afterwards = "The inventory still has the new settings."

    def __init__(self, name: str, title: str, of: Sequence[Files], *, unless: StepRef) -> None:
        super().__init__(name, title, lambda ctx: earlier_contents(ctx, of), self._follow_ups)
        self.of, self.proof = of, unless

    def _follow_ups(self, ctx: Context) -> Script:
        changed = [step.then for step in self.of if step.then and ctx.has_changed(step)]
        return reduce(
            add, [then(ctx) if callable(then) else then for then in changed], script("reload-units")
        )

    def check(self, ctx: Context) -> Verdict:
        if ctx.planning or ctx.has_succeeded(self.proof) or not ctx.has_changed(*self.of):
            return Done()
        verdict = super().check(ctx)
        warning = (
            f"The run stopped before {ctx.node} was seen to work with its new settings, "
            f"so Nodeyard put the old settings back. {self.afterwards}"
        )
        return Needed(verdict.changes, warning) if isinstance(verdict, Needed) else verdict

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return []
