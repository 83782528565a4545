"""Clean-up steps that bring back a working YurtHub when its replacement has not become ready."""

from collections.abc import Sequence
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent, Files, earlier_contents
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.openyurt.hub import health
from provisioning.steps.openyurt.hub.service import HubBinary, HubFiles


def steps() -> list[Step]:
    return [PutHubBack(), OldHubReady(), DeleteKeptBinary()]


def _is_due(ctx: Context) -> bool:
    was_ready = any(ctx.outputs(step).get("was_ready") for step in (HubBinary, HubFiles))
    return was_ready and not (ctx.planning or ctx.has_succeeded(health.HubReady))


def _kept_binary(ctx: Context) -> str:
    is_kept = ctx.outputs(HubBinary).get("was_ready") and ctx.facts.has(paths.KEPT_HUB_BINARY)
    return paths.KEPT_HUB_BINARY if is_kept else ""


def _restart(ctx: Context) -> Script:
    return script("put-hub-back", path=paths.HUB_BINARY, kept=_kept_binary(ctx))


class PutHubBack(Files, health.RestoresHub):
    name = "put-hub-back"
    always_runs = True

    def __init__(self) -> None:
        title = "After a failure, put the earlier YurtHub back"
        super().__init__(self.name, title, lambda ctx: earlier_contents(ctx, [HubFiles]), _restart)

    def check(self, ctx: Context) -> Verdict:
        if not _is_due(ctx):
            return Done()
        changes = list(super().check(ctx).changes)
        if _kept_binary(ctx):
            changes.append(Change("replace-program", paths.HUB_BINARY, says="Put the earlier {target} back"))
        warning = (
            f"The new YurtHub on {ctx.node} was not seen to work, so Nodeyard put the earlier YurtHub back. "
            "The inventory still has the new settings."
        )
        return Needed(changes, warning) if changes else Done()

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return []


class OldHubReady(WaitUntil):
    name = "old-hub-ready"
    title = "After putting the earlier YurtHub back, wait for it to be ready"
    what = "the earlier YurtHub to be ready"
    remedy = health.HubReady.remedy
    always_runs = True

    def unmet(self, ctx: Context) -> str:
        return health.why_not_ready(ctx) if _is_due(ctx) and ctx.has_changed(PutHubBack) else ""


class DeleteKeptBinary(Absent):
    always_runs, irreversible = True, False

    def __init__(self) -> None:
        title = "Delete the copy of the earlier YurtHub, if there is one"
        super().__init__("delete-kept-hub", title, [paths.KEPT_HUB_BINARY])

    def present(self, ctx: Context) -> list[str]:
        return super().present(ctx) if ctx.has_changed(HubBinary) else []
