"""The step that runs one of a site's scripts."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from controlplane.audit.events import record
from nodes.models import Script
from provisioning.engine import step
from provisioning.engine.changes import Change
from provisioning.engine.commands import TIMED_OUT, UNKNOWN
from provisioning.engine.interruptions import Cancelled
from provisioning.engine.models import Command
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.engine.step_lists import on
from provisioning.errors import Failure, PlanOutdated, Unreachable
from provisioning.remote.spool import State
from provisioning.state import membership
from provisioning.steps.base.context import Context, Step
from provisioning.steps.site_scripts import execution
from provisioning.steps.site_scripts.points import ScriptsAt, ScriptVersion

NOT_YET, RETRY_SECONDS = 75, 10  # EX_TEMPFAIL
GRACE_SECONDS = 10  # the script's own time limit must pass before that of its command
RUN_AGAIN = "Fix the cause, then resume the run, which runs the script again."


def with_scripts(steps: Iterable[step.Step[Any]], scripts: Sequence[ScriptVersion]) -> list[step.Step[Any]]:
    """Replace each placeholder with the steps of its scripts."""
    return [new for one in steps for new in (_at(one, scripts) if isinstance(one, ScriptsAt) else [one])]


def _at(place: ScriptsAt, scripts: Sequence[ScriptVersion]) -> list[Step]:
    steps: list[Step] = [RunScript(place, script) for script in scripts if place.includes(script)]
    return on(place.node, steps) if place.node else steps


class RunScript(Step):
    """Starts the script at most once, until it says "not yet" or a user resumes the run after a failure."""

    irreversible = True

    def __init__(self, place: ScriptsAt, version: ScriptVersion) -> None:
        self.place, self.version = place, version
        self.name = f"{place.point}-script-{version.id}"
        self.title = f"Run the script {version.name}" + f" ({place.point})" * (place.point in version.when)
        self.depends_on, self.only_until, self.only_when = place.depends_on, place.only_until, place.only_when

    def verdict(self, ctx: Context) -> Verdict:
        if self.is_left_out(ctx):
            return Done()
        script = ctx.cluster.scripts.filter(pk=self.version.id).first()
        if script is None:
            return Done(f"The script {self.version.name} has been deleted, so it is not run.")
        last = None if ctx.planning else ctx.last_command
        if last and last.exit_status == 0 and not script.check_text:
            return Done()
        if last is None or self._may_start(ctx, last):
            self._require_as_requested(ctx, script)
        if not script.selects(ctx.node.labels if self.place.labels is None else dict(self.place.labels)):
            return Done()
        is_forecast = ctx.will_change(*self.depends_on)
        if not (last or is_forecast or self.place.is_due(ctx, script)):
            return Done()
        execution.secrets_of(ctx, script)
        if not (last or is_forecast):
            _connect(ctx, script)
        # A host that a plan merely considers has not been handed to the cluster's admins.
        if not script.check_text or is_forecast or (ctx.planning and not membership.is_joined(ctx.facts)):
            return Needed([self._change(script)], found=(script,))
        problem = execution.why_check_fails(ctx, script, self.place.point)
        return Needed([self._change(script)], report=f"{problem}\n", found=(script,)) if problem else Done()

    def _require_as_requested(self, ctx: Context, script: Script) -> None:
        if script.digest == self.version.digest:
            return
        if ctx.run.from_plan_id or ctx.run.plan:
            raise PlanOutdated(f"The script {script} has been edited since the plan.", "Make a new plan.")
        if not ctx.run.resumed_by:
            cause = f"The script {script} has been edited since the run was requested."
            raise Failure(cause, "To run the script as it is now, resume the run.")

    def _change(self, script: Script) -> Change:
        secrets = ", ".join(f"${variable} from {name}" for variable, name in script.secrets.items())
        text = f"Run the script {script} as root{secrets and f', with {secrets}'}:\n{_indented(script.text)}"
        text += script.check_text and f"Unless this check passes:\n{_indented(script.check_text)}"
        headline = "Run the script {target}"
        return Change(
            "run-script", script.name, new=script.digest, says="{note}", headline=headline, note=text
        )

    def _may_start(self, ctx: Context, last: Command) -> bool:
        command, attempt = ctx.saved.get("reported", (0, 0))
        is_resumed = command == last.pk and attempt != ctx.attempt.pk
        return last.outcome == State.ABSENT or last.exit_status == NOT_YET or is_resumed

    def apply(self, ctx: Context, script: Script) -> None:
        last = ctx.last_command
        if last is None or self._may_start(ctx, last):
            last = self._start(ctx, script, last)
        said = execution.last_line("".join(_output_of(last)))
        if last.exit_status == NOT_YET:
            what = f"the script {script}, which says not yet{said}"
            raise Wait(what, script.wait_timeout, RUN_AGAIN, every=RETRY_SECONDS, changed_nothing=True)
        if last.outcome != State.EXITED:
            self._fail(ctx, last, UNKNOWN[State(last.outcome)])
        if last.exit_status == TIMED_OUT:
            self._fail(ctx, last, f"was stopped after its time limit of {script.timeout} s")
        if last.exit_status:
            self._fail(ctx, last, f"failed with exit status {last.exit_status}{said}")
        if script.check_text and (problem := execution.why_check_fails(ctx, script, self.place.point)):
            self._fail(ctx, last, f"has run, but had no effect. {problem.rstrip('.')}")

    def _start(self, ctx: Context, script: Script, earlier: Command | None) -> Command:
        secrets = execution.secrets_of(ctx, script)
        # A worker that takes over reads the rest of the output before it checks the step.
        ctx.save(masked=execution.to_mask(secrets))
        if earlier is None or earlier.exit_status != NOT_YET:
            with ctx.lease.fenced():
                about = {"node": ctx.node.name, "run": ctx.run.pk, "when": self.place.point}
                record(ctx.run.actor, "script.run", script, after=about | {"digest": script.digest})
        command = execution.command(ctx, script.text, script.timeout, self.place.point, secrets)
        command = replace(command, name=f"script-{earlier.pk if earlier else 0}")
        try:
            ctx.run_command(command, seconds=script.timeout + GRACE_SECONDS, stoppable=True)
        except Cancelled:
            ctx.save(reported=[(last := ctx.last_command) and last.pk, ctx.attempt.pk])
            raise
        except Failure as problem:
            if (
                isinstance(problem, Unreachable)
                or (last := ctx.last_command) is None
                or last.outcome in ("", State.ABSENT)
            ):
                raise
        last = ctx.last_command
        assert last
        return last

    def _fail(self, ctx: Context, command: Command, what_happened: str) -> NoReturn:
        ctx.save(reported=[command.pk, ctx.attempt.pk])
        raise Failure(f"The script {self.version.name} on {ctx.node} {what_happened}.", RUN_AGAIN)


def _connect(ctx: Context, script: Script) -> None:
    """A `drain` needs its host only for scripts, so no earlier step may have noticed that the host is off."""
    try:
        _ = ctx.shell
    except Unreachable as problem:
        remedy = f"{problem.remedy} If the host is dead, use `replace`, or `reset` with host_gone."
        raise Unreachable(f"The script {script} cannot run. {problem.cause}", remedy) from None


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip("\n"), "    ") + "\n"


def _output_of(command: Command) -> list[str]:
    """Return the end of a command's output, if it has any. The log also has Nodeyard's own lines."""
    return (
        list(command.attempt.log.order_by("-id").values_list("text", flat=True)[:1]) if command.offset else []
    )
