"""Executes one worker's turn on a run.

A turn starts at the first unfinished step, and lasts until the run ends, sleeps or is handed over.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import structlog
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from controlplane import disk
from controlplane.errors import Refusal
from provisioning.engine import batches, lifecycle, retries
from provisioning.engine.binding import Binding
from provisioning.engine.commands import Commands
from provisioning.engine.context import Context
from provisioning.engine.interruptions import Cancelled, HandOver, Parked
from provisioning.engine.journal import NOTHING_TO_DO, Journal
from provisioning.engine.lease import LeaseLost, release_database
from provisioning.engine.models import UNFINISHED_STEP, Attempt, PassedOver, Run, RunState, RunStep, StepState
from provisioning.engine.step import Blocked, Done, Needed, Step, Verdict, Wait
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote.spool import Fenced

# A short wait keeps its thread and its connections, which is quicker than reopening them.
SHORT_WAIT_SECONDS = 10
POLL_SECONDS = 0.3
PARK_SECONDS = 2

MAX_TAKEOVERS = 5
# These end a worker's turn, but not the run. Any other database error would only happen again.
INTERRUPTIONS = (InterfaceError, OperationalError, Fenced, HandOver, LeaseLost, Parked)

log = structlog.get_logger(__name__)


class Runner:
    def __init__(
        self, ctx: Context, steps: Sequence[Step[Any]], require_may_begin: Callable[[], None] = lambda: None
    ) -> None:
        """`require_may_begin` is called before each turn and each change. It may raise Parked."""
        self._require_may_begin = require_may_begin
        self.ctx, self.lease, self.run = ctx, ctx.lease, ctx.run
        self.steps = {step.name: step for step in steps}
        self._journal = Journal(self.lease)

        plan = self.run.from_plan if self.run.applies else None
        self._binding = plan and Binding(ctx, plan)
        self._attempted = set(Attempt.objects.filter(step__run=self.run).values_list("step", flat=True))

    def take_turn(self) -> None:
        try:
            self._require_may_begin()
            for row in self.ctx.rows.values():
                if row.state in UNFINISHED_STEP:
                    self.ctx.raise_if_stopping()
                    self._run_step(row)
            note = self._where_it_stopped()
            with self.lease.fenced():
                self._store_observations()
                lifecycle.finish(self.run, self._outcome(), note)
        except HandOver:
            self.lease.hand_over()
            lifecycle.send(self.run.pk)
        except Parked:
            pass
        finally:
            self.ctx.close()

    def _where_it_stopped(self) -> str:
        """Describe the host after a run that stopped partway, and so left the host in an in-between state."""
        if self._outcome() == RunState.SUCCEEDED or not (self.run.changed and self.run.applies):
            return ""
        self.ctx.cancellable = False
        return self.ctx.masker.text(self.ctx.describe_host())

    def _outcome(self) -> RunState:
        states = {row.state for row in self.ctx.rows.values()}
        if StepState.FAILED in states:
            return RunState.FAILED
        return RunState.CANCELLED if StepState.CANCELLED in states else RunState.SUCCEEDED

    def _run_step(self, row: RunStep) -> None:
        step, self.ctx.step = self.steps.get(row.name) or _Unknown(), row
        cleans_up = step.always_runs and not self.run.plan
        cleans_up &= not step.only_after or self.ctx.has_succeeded(step.only_after)
        if self._outcome() != RunState.SUCCEEDED and not cleans_up:
            return  # marked as skipped when the run ends
        self._begin(row, step)

        try:
            self._attempt(step)
        except Cancelled:
            self._end(StepState.CANCELLED, "Cancelled.")
        except Transient as error:
            self._retry_or_fail(error)
        except Failure as error:
            self._fail([error])
        except Refusal as refusal:  # raised by a write to the inventory
            self._fail([Failure(refusal.cause, refusal.remedy)])
        except INTERRUPTIONS:
            raise
        except Exception as error:
            self._fail([unexpected(error)])

    def _begin(self, row: RunStep, step: Step[Any]) -> None:
        ctx = self.ctx
        ctx.cancellable, ctx.has_forecast = not step.always_runs, False
        if row.pk not in self._attempted:
            ctx.attempt = self._journal.begin(row)
            return
        with self.lease.fenced(waiting_for=""):
            last = row.attempts.latest("number")
            ctx.attempt = row.attempts.create(number=last.number + 1) if last.finished_at else last
            _update(row, state=StepState.RUNNING)

    def _attempt(self, step: Step[Any]) -> None:
        ctx = self.ctx
        if self.run.takeovers >= MAX_TAKEOVERS:
            raise too_many_takeovers(self.run)
        if not ctx.step.changed:
            ctx.raise_if_cancelled()
        if ctx.step.pk in self._attempted:
            Commands(ctx).settle()
        verdict = first_verdict = self._first_verdict(step)
        while isinstance(verdict, Needed) and self.run.applies:
            self.lease.flush_writes()  # this also notices a cancel
            ctx.raise_if_cancelled()
            if step.makes_changes and not step.always_runs:
                self._require_may_begin()
            if self._binding:
                self._binding.require_allowed(step, verdict)
            self._store_verdict(step, verdict)
            try:
                step.apply(ctx, *verdict.found)
            except Wait as wait:
                if wait.changed_nothing:
                    self._count_as_unchanged()
                self._wait(wait)
                verdict = step.verdict(ctx)
                continue
            ctx.forget_reads()
            verdict = step.verdict(ctx)
            if isinstance(verdict, Needed):
                remaining = verdict.diff.strip()[:300]
                raise Failure(
                    f"The step '{step.title}' was applied, but these changes are still needed: {remaining}",
                    "Find out what reverts the changes on the host or in the cluster, then resume the run.",
                )
        if isinstance(verdict, Done) and verdict.changed_nothing:
            self._count_as_unchanged()
        self._store_verdict(step, verdict)
        if isinstance(verdict, Blocked):
            self._fail(verdict.problems)
        elif verdict is first_verdict and self._is_untroubled() and self._journal.end_if_idle():
            log.info("step ended", step=step.name, attempt=1, state=str(StepState.SUCCEEDED))
        else:
            self._end(StepState.SUCCEEDED, _last_line(ctx.step, verdict))

    def _is_untroubled(self) -> bool:
        """Whether the step's end would store nothing about a wait, an earlier attempt or a lost worker."""
        row = self.ctx.step
        return not (row.waiting_since or row.pk in self._attempted or self.run.takeovers)

    def _count_as_unchanged(self) -> None:
        self.run.changed = any(row.changed for row in self.ctx.rows.values() if row != self.ctx.step)
        with self.lease.fenced(changed=self.run.changed):
            _update(self.ctx.step, changed=False)

    def _first_verdict(self, step: Step[Any]) -> Verdict:
        while True:
            try:
                return step.verdict(self.ctx)
            except Wait as wait:
                self._wait(wait)

    def _store_verdict(self, step: Step[Any], verdict: Verdict) -> None:
        """Store a verdict. In a real run, the first Needed also records that the step's change has begun."""
        ctx, row, masker = self.ctx, self.ctx.step, self.ctx.masker
        needed, warning = isinstance(verdict, Needed), masker.text(verdict.warning)
        changes: dict[str, Any]
        if row.changed:  # keep the diff that says what the step changed
            changes = {"verdict": verdict.name if isinstance(verdict, Blocked) else Needed.name}
            changes["warning"] = warning or row.warning
        else:
            changes = {"verdict": verdict.name, "diff": masker.diff(verdict.diff), "warning": warning}
            changes["changes"] = ctx.digests.stored(verdict.changes, masker)
            changes["forecast"] = ctx.has_forecast and self.run.plan
            changes["changed"] = needed and step.makes_changes and self.run.applies
        if needed and self.run.plan:
            ctx.needed_in_plan.add(row.name)
        if isinstance(verdict, Done):  # stored when the step ends, which happens next
            _set(row, changes)
        elif any(getattr(row, name) != value for name, value in changes.items()):
            self.run.changed |= needed and step.makes_changes
            with self.lease.fenced(changed=self.run.changed):
                _update(row, **changes)

    def _wait(self, wait: Wait) -> None:
        ctx, row = self.ctx, self.ctx.step
        if row.waiting_since is None:
            ctx.log(f"Waiting for {wait.what}, for up to {wait.seconds:.0f} s.")
        now = timezone.now()
        # Time in which the host or the cluster was unreachable does not count against the deadline.
        since = row.waiting_since + (now - (row.failing_since or now)) if row.waiting_since else now
        with self.lease.fenced(waiting_for=ctx.masker.text(wait.what)):
            if row.waiting_since != since or row.failing_since:
                _update(row, waiting_since=since, failing_since=None)
        waited = ctx.waited
        if waited > wait.seconds:
            raise Failure(f"Waited {wait.seconds:.0f} s for {wait.what}. {wait.status}".strip(), wait.remedy)
        if wait.every:
            self._park(min(wait.every, wait.seconds - waited + POLL_SECONDS), wait.what)
        if waited > SHORT_WAIT_SECONDS:
            self._park(PARK_SECONDS, wait.what)
        release_database()
        pause = min(POLL_SECONDS / 6 + waited / 4, POLL_SECONDS)  # many waits end almost at once
        time.sleep(max(pause, wait.at_least - waited))
        ctx.forget_facts()

    def _retry_or_fail(self, error: Transient) -> None:
        ctx, row, run = self.ctx, self.ctx.step, self.run
        self.lease.renew()
        may_be_running = list(Commands(ctx).unsettled().filter(outcome=""))
        delay = retries.next_delay(row, has_changed=run.changed and run.applies)
        if ctx.cancelling and row.failing_since and all(command.stoppable for command in may_be_running):
            delay = None  # the host is still away, and its command is safe to leave behind
        if ctx.cancelling and not may_be_running:
            self._end(StepState.CANCELLED, f"{error.cause} Cancelled.")
        elif run.plan and self._can_be_planned_later(error):
            with self.lease.fenced(passed_over=PassedOver.OFFLINE, notes=[ctx.masker.text(str(error))]):
                self._end(StepState.CANCELLED, f"{error.cause} Deferred.", error.cause)
        elif isinstance(error, Unreachable) and run.defer_until and not (run.changed or run.plan):
            self._defer(error)
        elif delay is None:
            still_running = Failure(
                "The step's last command may still be running on the host.",
                "Resume the run to see the command's result.",
            )
            self._fail([error, still_running] if may_be_running else [error])
        else:
            with self.lease.fenced():
                self._end(StepState.WAITING, f"{error.cause} Trying again in {delay:.0f} s.", error.cause)
                _update(row, retries=row.retries + 1, failing_since=row.failing_since or timezone.now())
            self._park(delay, f"another attempt. {error.cause}")

    def _can_be_planned_later(self, error: Transient) -> bool:
        """Whether a batch's plan can defer this offline node. It cannot if others must wait for the node."""
        run = self.run
        # A run without a node, a machine or a cluster is on a jump host, and contacts nothing else.
        is_own = (
            self.ctx.hosts.is_unreachable(run.node) if run.node else not (run.cluster_id or run.hardware_id)
        )
        is_offline = isinstance(error, Unreachable) and is_own
        return bool(is_offline and run.parent and not batches.goes_first(run, run.parent))

    def _defer(self, error: Unreachable) -> NoReturn:
        """Free this node's place in the batch, until the parent run lets it try again."""
        self._end(StepState.WAITING, f"{error.cause} Deferred.", error.cause)
        with suppress(Parked):
            self._park(
                retries.offline_delay(self.ctx.attempt.number),
                f"{self.run.subject} to come online",
                held=True,
            )
        assert self.run.parent_id
        lifecycle.wake(self.run.parent_id)
        raise Parked

    def _park(self, seconds: float, waiting_for: str, **changes: Any) -> NoReturn:
        with self.lease.fenced():
            _update(self.ctx.step, state=StepState.WAITING)
            self._store_observations()
            self.lease.park(seconds, self.ctx.masker.text(waiting_for), **changes)
        raise Parked

    def _fail(self, problems: Sequence[Failure]) -> None:
        mask, step = self.ctx.masker.text, self.ctx.step.name
        self.run.problems += [
            {"step": step, "cause": mask(one.cause), "remedy": mask(one.remedy)}
            | ({"code": one.code} if one.code else {})
            for one in problems
        ]
        text = "\n".join(map(str, problems))
        with self.lease.fenced(problems=self.run.problems):
            self._end(StepState.FAILED, text, text)

    def _end(self, state: StepState, line: str, error: str = "") -> None:
        """End the attempt. Its last log line is stored in the same transaction, so the log is complete."""
        ctx = self.ctx
        with self.lease.fenced(takeovers=0):
            ctx.log_chunk(line).save()
            _update(ctx.attempt, finished_at=timezone.now(), error=ctx.masker.text(error))
            ctx.step.state = state
            ctx.step.save(update_fields=["state", "verdict", "changes", "forecast", "diff", "warning"])
        self.run.takeovers = 0
        if state != StepState.SUCCEEDED:
            ctx.forget_facts()
        log.info("step ended", step=ctx.step.name, attempt=ctx.attempt.number, state=str(state))

    def _store_observations(self) -> None:
        if not self.run.plan:
            self.ctx.store_observations()


def too_many_takeovers(run: Run) -> Failure:
    cause = f"Nodeyard's workers lost this run {run.takeovers} times in a row without making progress."
    return Failure(cause, "Look for a crash or a database error in the workers' logs, then resume the run.")


def unexpected(error: Exception) -> Failure:
    """Return the Failure for an unexpected exception. Only its type is kept: its text may hold a secret."""
    if problem := disk.problem_causing(error):
        return Failure(problem.cause, f"{problem.remedy} Then resume the run.")
    log.exception("unexpected error")
    cause = f"Nodeyard had an internal error: {type(error).__name__}."
    return Failure(cause, "Report this as a bug, with the traceback from the worker's log.")


def _last_line(row: RunStep, verdict: Verdict) -> str:
    if isinstance(verdict, Needed):
        return f"Needed. {verdict.warning}".strip()
    line = "Done, and checked." if row.changed or row.waiting_since else NOTHING_TO_DO
    return f"{verdict.diff}{line} {verdict.warning}".strip()


def _set(row: Any, changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        setattr(row, name, value)


def _update(row: Any, **changes: Any) -> None:
    _set(row, changes)
    row.save(update_fields=list(changes))


class _Unknown(Step[Context]):
    def check(self, ctx: Context) -> Verdict:
        cause = (
            f"This release of Nodeyard has no step named {ctx.step.name} in the workflow "
            f"`{ctx.run.workflow}`."
        )
        return Blocked([Failure(cause, "Run the same release on every worker, or start a new run.")])
