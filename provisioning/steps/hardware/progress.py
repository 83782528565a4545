"""Steps that follow a Workflow, and wait for the callback that proves that an installed machine is up."""

from dataclasses import replace

from django.utils import timezone

from nodes import actions
from provisioning.engine.step import Done, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote.tinkerbell_objects import ENDED, Progress
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import workflow
from provisioning.steps.hardware.recording import AddNode, data_of, record_hardware
from provisioning.steps.hardware.templates import CreateTemplate
from provisioning.tinkerbell import reports
from provisioning.webhooks import tokens


def start_again(ctx: Context) -> str:
    return f"To try again, start a new `{ctx.run.workflow}` run. Each run creates only one Workflow."


def host_key(ctx: Context) -> str:
    """Return the host key from the machine's callback, or "" if there has been no callback."""
    return tokens.host_key_for(ctx.run)


class Phase(Step):
    """Waits for one phase of the Workflow, with its own timeout. A finished phase stays finished."""

    makes_changes = False
    remedy = ""
    may_reboot = True  # whether the last action may end the agent before it has reported

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds

    def awaited(self, progress: Progress) -> str:
        """Return what the step is waiting for, or "" if the phase is over."""
        raise NotImplementedError

    def check(self, ctx: Context) -> Verdict:
        # Read the callback first, so that the Workflow shows everything that happened before the callback.
        has_called = bool(host_key(ctx))
        progress, is_there = workflow.progress(ctx)
        if progress:
            self.report(ctx, progress)
        if has_called and progress and not progress.may_have_installed:
            cause = (
                f"{ctx.hardware} sent its callback without having been installed, "
                "so it has booted its old system."
            )
            raise Failure(cause, f"Check that the machine can boot from the network. {start_again(ctx)}")
        if has_called or (progress and not self.awaited(progress)):
            return Done()
        if progress is None:
            raise Failure(
                "Someone has deleted the Workflow.",
                f"If the machine's callback still arrives, resume the run. {start_again(ctx)}",
            )
        if self.may_reboot and progress.may_have_rebooted and (progress.state == "TIMEOUT" or not is_there):
            return Done(
                "The last action did not report that it finished. This is normal for an action that reboots."
            )
        if progress.state in ENDED:
            raise _why_it_ended(ctx, progress)
        if not is_there:
            raise Failure("Nodeyard deleted the Workflow when this run stopped.", start_again(ctx))
        return replace(self.as_titled(), found=(progress,))

    def report(self, ctx: Context, progress: Progress) -> None:
        pass

    def apply(self, ctx: Context, progress: Progress) -> None:
        remedy = f"{self.remedy} {start_again(ctx)}"
        raise Wait(self.awaited(progress), self.seconds, remedy, every=workflow.POLL_SECONDS)


def _why_it_ended(ctx: Context, progress: Progress) -> Failure:
    report, action = reports.of(ctx.run), progress.current
    if action and report.cause:
        cause = f"The action '{action.name}' failed on {ctx.hardware}. {report.cause}"
        return Failure(cause, f"{report.remedy} {start_again(ctx)}")
    where = f" at the action '{action.name}'" if action else ""
    remedy = "Read the machine's console, and check that it can pull the action's container image"
    if ctx.outputs(CreateTemplate) and report.disks is None:
        remedy += " and reach NODEYARD_URL"
    return Failure(
        f"The Workflow ended in the state {progress.state}{where}.", f"{remedy}. {start_again(ctx)}"
    )


class Rendered(Phase):
    name = "rendered"
    title = "Wait for Tinkerbell to render the Workflow"

    def __init__(self) -> None:
        pass

    def awaited(self, progress: Progress) -> str:
        return "" if progress.state else "the Workflow to be rendered"

    def apply(self, ctx: Context, progress: Progress) -> None:
        raise workflow.wait_for_rendering(progress, ctx.timeout, start_again(ctx))


class AgentStarted(Phase):
    name = "agent-started"
    title = "Wait for the machine to netboot"
    remedy = "Check the machine's console, its MAC address and the DHCP server."

    def awaited(self, progress: Progress) -> str:
        return "" if progress.has_begun else "the machine to netboot and begin its first action"


class Finished(Phase):
    name = "actions"
    title = "Wait for the Workflow's actions to finish"
    remedy = "Read the machine's console."
    may_reboot = False

    def awaited(self, progress: Progress) -> str:
        if progress.has_succeeded:
            return ""
        position = f"({progress.done + 1} of {len(progress.actions)})"
        return (
            f"the action '{progress.current.name}' {position}" if progress.current else "the Workflow to end"
        )

    def report(self, ctx: Context, progress: Progress) -> None:
        shown, report = ctx.outputs(self).get("shown", []), reports.of(ctx.run)
        lines = [
            f"Action {number} of {len(progress.actions)}, {action.name}: {action.state.lower()}"
            for number, action in enumerate(progress.actions, 1)
            if action.state != "PENDING"
        ]
        lines += report.notes
        lines += [
            f"Erased the disk {disk} ({mode}), and read back zeros." for disk, mode in report.erased.items()
        ]
        for line in lines:
            if line not in shown:
                with ctx.lease.fenced():
                    ctx.log(line)
                    shown = ctx.save(shown=[*shown, line])["shown"]


class Installed(Finished):
    name = "install"
    remedy = "Read the machine's console. If its callback still arrives, resume the run."
    may_reboot = True

    def __init__(self, seconds: int, *, is_built_in: bool) -> None:
        self.seconds, self.is_built_in = seconds, is_built_in

    def awaited(self, progress: Progress) -> str:
        """The built-in template's last action only reboots, so it never reports that it has finished."""
        return "" if self.is_built_in and progress.may_have_rebooted else super().awaited(progress)


class WaitForCallback(Step):
    name = "called-home"
    title = "Wait for the machine's callback and pin its SSH host key"

    def __init__(self, seconds: int, nodeyard_url: str) -> None:
        self.seconds, self.nodeyard_url = seconds, nodeyard_url

    def check(self, ctx: Context) -> Verdict:
        return Done() if ctx.outputs(self).get("pinned") else self.as_titled()

    def apply(self, ctx: Context) -> None:
        node = ctx.node
        given_by_hand = node.host_key if node.host_key != ctx.outputs(AddNode)["host_key"] else ""
        key = host_key(ctx) or given_by_hand
        if not key:
            raise Wait(
                f"{ctx.hardware} to boot its new system and send its callback",
                self.seconds,
                "Read /var/log/cloud-init.log on the machine, and check that the machine boots from its disk "
                f"and can reach {self.nodeyard_url}. If the machine is up, set the node's host key "
                "and resume the run.",
                every=workflow.POLL_SECONDS,
            )
        with ctx.lease.fenced():
            actions.write(
                node, {"host_key": key, "offered_host_key": ""}, actor=ctx.run.actor, verb="pin-host-key"
            )
            record_hardware(ctx, "install", installed_at=timezone.now(), **data_of(ctx.cluster))
            ctx.save(pinned=True)
