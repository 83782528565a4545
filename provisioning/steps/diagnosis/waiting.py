"""Ending a wait early when the reason for it is known, and will not pass."""

from collections.abc import Callable
from typing import Any

from provisioning.engine.step import Wait
from provisioning.errors import Failure
from provisioning.steps.base.context import Context
from provisioning.steps.diagnosis.cause import Cause

FIRST_LOOK_SECONDS = 4  # most waits are over by then
LOOK_EVERY_SECONDS = 4


def explained(ctx: Context, wait: Wait, explain: Callable[[], Cause | None]) -> Wait:
    """Return `wait`, with the cause as its status. Fail instead once a cause has outlasted its patience."""
    seen: dict[str, Any] = ctx.saved.get("diagnosis", {})
    if seen.get("attempt") != ctx.attempt.pk:
        seen = {"attempt": ctx.attempt.pk, "next": FIRST_LOOK_SECONDS, "since": {}}
    if ctx.waited >= seen["next"]:
        seen = _look(ctx, seen, explain(), is_last=ctx.waited + 2 * LOOK_EVERY_SECONDS > wait.seconds)
        ctx.save(diagnosis=seen)
    wait.status, wait.remedy = seen.get("sentence", wait.status), seen.get("remedy", wait.remedy)
    return wait


def _look(ctx: Context, before: dict[str, Any], cause: Cause | None, *, is_last: bool) -> dict[str, Any]:
    seen = {"attempt": before["attempt"], "next": ctx.waited + LOOK_EVERY_SECONDS, "since": before["since"]}
    if cause is None:
        return seen
    since, remedy = before["since"].get(cause.kind, ctx.waited), f"{cause.remedy} Then resume the run."
    has_lasted = ctx.waited - since >= cause.patience
    if cause.evidence and (has_lasted or (is_last and not before.get("was_last"))):
        ctx.log(cause.evidence.rstrip())
    if has_lasted:
        raise Failure(cause.sentence, remedy)
    if cause.kind not in before["since"] and cause.kind != "unknown":
        ctx.log(cause.sentence)
    shown = {"sentence": ctx.masker.text(cause.sentence), "remedy": remedy, "was_last": is_last}
    return seen | shown | {"since": before["since"] | {cause.kind: since}}
