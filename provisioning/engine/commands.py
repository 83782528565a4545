"""Runs commands that change a host.

A command is stored first, then launched at most once, and followed by whichever worker has the run.
"""

import time
from typing import TYPE_CHECKING

from django.db.models import QuerySet

from provisioning.engine.interruptions import Cancelled
from provisioning.engine.models import Command, LogChunk
from provisioning.errors import Failure, Transient
from provisioning.remote.shell import Script, error_summary, remedy_for
from provisioning.remote.spool import Report, State

if TYPE_CHECKING:
    from provisioning.engine.context import Context

STORE_EVERY_SECONDS = 0.25
TIMED_OUT = 124  # the exit status that `timeout` gives
UNKNOWN = {
    State.ABSENT: "was never started",
    State.REBOOTED: "was interrupted by a reboot of the host, so its outcome is unknown",
    State.KILLED: "was killed before it finished, so its outcome is unknown",
}


class _CancelArrived(Exception):
    pass


class Commands:
    """The commands of the context's current step."""

    def __init__(self, ctx: "Context") -> None:
        self.ctx = ctx

    def unsettled(self) -> QuerySet[Command]:
        return Command.objects.filter(attempt__step=self.ctx.step, discarded=False).order_by("id")

    def settle(self) -> None:
        """Wait for every earlier command to finish. Until then, what `check` reads may still be changing."""
        for command in list(self.unsettled()):
            self._complete(command)

    def run(self, script: Script, seconds: int, stoppable: bool) -> None:
        ctx = self.ctx
        unit = f"nodeyard-{ctx.run.uid}-{ctx.step.name}-{ctx.attempt.number}-{script.name}"
        _ = ctx.shell  # connect first, or a command for a host that is off would count as perhaps running
        with ctx.lease.fenced():
            command, is_new = Command.objects.get_or_create(
                attempt=ctx.attempt, name=script.name, defaults={"unit": unit, "stoppable": stoppable}
            )
        if is_new:
            self._complete(command, script, seconds)
        self._raise_if_failed(command)

    def _complete(self, command: Command, launch: Script | None = None, seconds: int = 0) -> None:
        if not command.outcome:
            self.ctx.forget_facts()
            self._follow(command, launch, seconds)
        self.ctx.spool.discard(command.pk, command.unit)
        with self.ctx.lease.fenced():
            command.discarded = True
            command.save(update_fields=["discarded"])

    def _follow(self, command: Command, launch: Script | None, seconds: int) -> None:
        ctx = self.ctx
        output = _Output(ctx, command)
        cancel_noted = False

        def on_output(data: bytes) -> None:
            output.add(data)
            ctx.raise_if_stopping()
            if ctx.cancelling and not cancel_noted:
                raise _CancelArrived

        report = Report(State.RUNNING)
        while report.state == State.RUNNING:
            try:
                report = ctx.spool.follow(
                    command.pk,
                    command.unit,
                    output.received,
                    on_output,
                    afterwards=ctx.facts_script,
                    launch=launch,
                    seconds=seconds,
                    stop=cancel_noted and command.stoppable,
                )
            except _CancelArrived:
                cancel_noted = True
                self._note_cancel(command)
            launch = None
        command.outcome, command.exit_status = report.state, report.status
        output.store(len(output.pending), also=["outcome", "exit_status"])
        ctx.take_facts(report.afterwards)
        if report.state in UNKNOWN:
            ctx.log(f"{command.name} {UNKNOWN[report.state]}.")

    def _note_cancel(self, command: Command) -> None:
        if command.stoppable:
            self.ctx.log(f"Cancelled: stopping {command.name}.")
        else:
            reason = f"{command.name} to finish, because interrupting it would be unsafe"
            self.ctx.lease.renew(waiting_for=reason)
            self.ctx.log(f"Cancelled: waiting for {reason}.")

    def _raise_if_failed(self, command: Command) -> None:
        where = f"{command.name} on {self.ctx.node}"
        if command.outcome != State.EXITED:
            if self.ctx.cancelling:
                raise Cancelled
            raise Transient(f"{where} {UNKNOWN[State(command.outcome)]}.", "Resume the run.")
        if command.exit_status == TIMED_OUT:
            raise Failure(f"{where} took too long and was stopped.", remedy_for(""))
        if command.exit_status:
            last_chunks = list(command.attempt.log.order_by("-id").values_list("text", flat=True)[:20])
            summary = error_summary("".join(reversed(last_chunks)))
            raise Failure(
                f"{where} failed with exit status {command.exit_status}: {summary}.", remedy_for(summary)
            )


class _Output:
    """Stores output with its offset, so the log has no gap or repeat if another worker takes over."""

    def __init__(self, ctx: "Context", command: Command) -> None:
        self._ctx, self._command = ctx, command
        self._stored_at = 0.0
        self.pending = b""

    @property
    def received(self) -> int:
        return self._command.offset + len(self.pending)

    def add(self, data: bytes) -> None:
        self.pending += data
        if self.pending and time.monotonic() - self._stored_at >= STORE_EVERY_SECONDS:
            self._stored_at = time.monotonic()
            if length := self._ctx.masker.safe_length(self.pending):
                self.store(length)

    def store(self, length: int, also: list[str] | None = None) -> None:
        ctx, command = self._ctx, self._command
        text = ctx.masker.output(self.pending[:length])
        with ctx.lease.fenced():
            if text:
                LogChunk.objects.create(run=ctx.run, attempt_id=command.attempt_id, text=text)
            command.offset += length
            command.save(update_fields=["offset", *(also or [])])
        self.pending = self.pending[length:]
