"""Storing a node's pending updates and whether it needs a reboot, for the pages and the API."""

from dataclasses import dataclass
from datetime import timedelta

from django.template.defaultfilters import pluralize
from django.utils import timezone

from controlplane.errors import some_of
from nodes.models import Node
from provisioning.engine.models import SCHEDULER
from provisioning.engine.step import Done, Verdict
from provisioning.errors import Failure, Transient
from provisioning.steps.base.context import Context
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.drift.reachability import is_skipped
from provisioning.steps.patching import updates

SCHEDULED_EVERY = timedelta(hours=6)  # downloading package lists every hour would burden a thin link
CHECK_SECONDS = 60


@dataclass(frozen=True)
class Pending:
    names: list[str] | None  # None if `error` says why they are unknown
    error: str
    why_reboot: str


class RecordUpdates(RecordingStep[Pending | None]):
    name = "pending-updates"
    title = "Read the pending updates"
    makes_changes = False
    repeats_on_resume = True

    def read(self, ctx: Context) -> Pending | None:
        read_at, is_check = ctx.node.updates_at, ctx.run.only_reads
        is_recent = read_at and timezone.now() - read_at < SCHEDULED_EVERY
        if ctx.planning or is_skipped(ctx) or (is_check and is_recent and ctx.run.requested_by == SCHEDULER):
            return None
        try:
            found = updates.read(ctx, refresh=is_check, seconds=CHECK_SECONDS)
        except Transient:
            raise
        except Failure as problem:
            return Pending(None, ctx.masker.text(problem.cause), updates.why_reboot(ctx))
        if not found.has_repositories:
            return Pending(None, updates.no_repositories(ctx), updates.why_reboot(ctx))
        return Pending(list(found.versions), "", updates.why_reboot(ctx))

    def record(self, ctx: Context, seen: Pending | None) -> None:
        if seen:
            with ctx.lease.fenced():
                Node.objects.filter(pk=ctx.node.pk).update(
                    pending_updates=None if seen.names is None else len(seen.names),
                    reboot_required=bool(seen.why_reboot),
                    updates_error=seen.error,
                    updates_at=timezone.now(),
                )

    def judge(self, ctx: Context, seen: Pending | None) -> Verdict:
        if seen is None:
            return Done()
        if seen.error:
            ctx.log(seen.error)
        names = seen.names or []
        pending = names and f"{len(names)} pending update{pluralize(names)}: {some_of(names, 10)}"
        parts = filter(None, [pending, seen.why_reboot and f"a pending reboot, for {seen.why_reboot}"])
        summary = "; and ".join(map(str, parts))
        return Done(summary and f"{ctx.node} has {summary}.")


class RecordReboot(RecordingStep[bool | None]):
    name = "pending-reboot"
    title = "Record that no reboot is pending"
    makes_changes = False

    def read(self, ctx: Context) -> bool | None:
        return None if ctx.planning or not ctx.node.reboot_required else bool(updates.why_reboot(ctx))

    def record(self, ctx: Context, seen: bool | None) -> None:
        if seen is False:
            with ctx.lease.fenced():
                Node.objects.filter(pk=ctx.node.pk).update(reboot_required=False)
