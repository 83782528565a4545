"""A step that starts, stops, enables or restarts a systemd unit."""

from collections.abc import Sequence
from typing import Any

from provisioning.engine.step import StepRef, Verdict, needs
from provisioning.errors import Failure
from provisioning.scripts import script
from provisioning.steps.base.changes import systemctl
from provisioning.steps.base.context import Context, Step


def masked(ctx: Context, name: str) -> Failure:
    cause = f"The unit {name} is masked on {ctx.node}, so systemd does not start it."
    return Failure(cause, f"Run `systemctl unmask {name}` on the host.")


class Unit(Step):
    """Sets whether a systemd unit is enabled and running. None leaves that setting unchanged.

    The unit is restarted if one of the files in `reads` was written after the unit started.
    """

    def __init__(
        self,
        name: str,
        title: str,
        unit: str,
        *,
        enabled: bool | None = True,
        running: bool | None = True,
        reads: Sequence[str] = (),
        restart_after: Sequence[StepRef] = (),
    ) -> None:
        self.name, self.title, self.unit = name, title, unit
        self.enabled, self.running, self.reads, self.restart_after = enabled, running, reads, restart_after

    def unit_name(self, ctx: Context) -> str:
        return self.unit

    def verbs(self, ctx: Context) -> dict[str, str]:
        unit = ctx.facts.units[self.unit_name(ctx)]
        verbs = {"boot": "", "now": ""}
        if self.enabled not in (None, unit.enabled):
            verbs["boot"] = "enable" if self.enabled else "disable"
        if self.running == unit.stopped:
            verbs["now"] = "start" if self.running else "stop"
        elif self.running:
            outdated = any(int(ctx.facts.changed_at.get(path, 0)) > unit.started_at for path in self.reads)
            verbs["now"] = "restart" if outdated or ctx.will_change(*self.restart_after) else ""
        return verbs

    def check(self, ctx: Context) -> Verdict:
        return needs(systemctl(verb, self.unit_name(ctx)) for verb in self.verbs(ctx).values() if verb)

    def apply(self, ctx: Context) -> None:
        unit = ctx.facts.units[self.unit_name(ctx)]
        if unit.is_masked and (self.enabled or self.running):
            raise masked(ctx, self.unit_name(ctx))
        ctx.remember(unit=self.unit_name(ctx), enabled=unit.enabled, running=not unit.stopped)
        ctx.run_command(script("set-unit", unit=self.unit_name(ctx), **self.verbs(ctx)))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        running = None if self.running is None else saved.get("running")
        unit = saved.get("unit", self.unit)
        title = f"Restore the previous state of {unit}"
        return [Unit(f"undo-{self.name}", title, unit, enabled=saved.get("enabled"), running=running)]
