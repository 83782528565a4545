"""Proving that a machine is off. Otherwise, a second copy of a pod could write to the same volume."""

from collections.abc import Iterator
from typing import Any

from nodes.hardware.models import Hardware
from nodes.models import Mode
from nodes.validators import POOL_LABEL
from provisioning.engine.step import Verdict
from provisioning.errors import Failure, Unreachable
from provisioning.remote.ssh import LoginRefused
from provisioning.state.objects import is_ready, labels_of
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.hardware import power, preflight, workflow
from provisioning.steps.node.node_reset import ConfirmHostIsDead
from provisioning.steps.node.own_node import find_own_node


class OnOwnMachine(Step):
    """Makes a hardware step work on the machine of the step's node, instead of the run's machine."""

    def _machine(self, ctx: Context) -> Hardware:
        if machine := Hardware.objects.filter(node=ctx.node).first():
            return machine
        raise Failure(f"{ctx.node} no longer has a Tinkerbell machine.", _by_hand(ctx))

    def check(self, ctx: Context) -> Verdict:
        with ctx.visiting_machine(self._machine(ctx)):
            return super().check(ctx)

    def apply(self, ctx: Context, *found: Any, **_: Any) -> None:
        with ctx.visiting_machine(self._machine(ctx)):
            try:
                super().apply(ctx, *found)
            except Failure as problem:
                raise type(problem)(
                    problem.cause, f"{problem.remedy} If the BMC is dead too: {_by_hand(ctx)}"
                ) from None


class BmcReachable(OnOwnMachine, preflight.BmcReachable):
    name = "old-bmc"


class PowerOff(OnOwnMachine, power.Power):
    """Rufio completes the Job only once the BMC reports that the machine is off."""

    def __init__(self) -> None:
        super().__init__("off")
        self.name = "fence"


class RemoveJob(OnOwnMachine, workflow.RemoveObjects):
    name = "remove-fence-job"
    title = "Delete the BMC Job that Nodeyard created"


def _by_hand(ctx: Context) -> str:
    return f"Switch the machine off yourself, and start a new `replace` with confirm set to {ctx.node}."


def _is_on(ctx: Context, evidence: str) -> Failure:
    remedy = "Power the machine off, after a `drain` if it still runs pods. Then try again."
    return Failure(f"{ctx.node} is not off: {evidence}.", remedy)


def answers_over_ssh(ctx: Context) -> bool:
    try:
        with ctx.hosts.new_shell(ctx.node):
            return True
    except LoginRefused:
        return True
    except Unreachable:
        return False
    except Failure:
        if not ctx.node.offered_host_key:
            raise
        return False  # another machine has its address


def is_off(ctx: Context) -> Iterator[Failure]:
    """Look for anything that contradicts the user's word that the machine is off."""
    if answers_over_ssh(ctx):
        yield _is_on(ctx, "it answers over SSH")
    elif Mode.EDGE in (ctx.node.mode, ctx.node.state) and (node := find_own_node(ctx)):
        pool = labels_of(node).get(POOL_LABEL, "")
        in_pool = ctx.kube.list("/api/v1/nodes", labelSelector=f"{POOL_LABEL}={pool}")
        if len(in_pool) > 1 and not any(map(is_ready, in_pool)):
            yield Failure(
                f"All {len(in_pool)} nodes of the pool {pool} are silent, so the site may only be cut off, "
                f"and {ctx.node} may still run its pods.",
                "Wait until another node of the pool is back. If the whole site is lost, run `reset` on its "
                "nodes with host_gone set to true.",
            )


def edge_warning(ctx: Context) -> str:
    is_edge = Mode.EDGE in (ctx.node.mode, ctx.node.state)
    return is_edge * (
        f"{ctx.node} is an edge node, and keeps running its pods while it is cut off. "
        "Only your confirmation says that it is off."
    )


class NoHeartbeats(ConfirmHostIsDead):
    def is_alive(self, ctx: Context) -> Failure:
        return _is_on(ctx, "its kubelet is still sending heartbeats")


class IsSilent(WaitUntil):
    """After a power-off, this catches a BMC that belongs to another machine."""

    name = "host-off"
    title = "Check that the host does not answer over SSH"
    what = "the host to stop answering over SSH"
    remedy = (
        "Check that the machine's BMC address is right, and that the machine is off. Then resume the run."
    )
    repeats_on_resume = True

    def unmet(self, ctx: Context) -> str:
        return "The host still answers." if answers_over_ssh(ctx) else ""
