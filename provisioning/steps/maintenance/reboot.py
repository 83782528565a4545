"""Rebooting a host, and waiting for it to come back."""

from collections.abc import Iterator
from dataclasses import dataclass

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.scripts import script
from provisioning.state import membership, runtime
from provisioning.state.objects import node_info
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, Step
from provisioning.steps.host import manifest_copies, overrides
from provisioning.steps.maintenance import disruption
from provisioning.steps.node.readiness import NodeReady

POLL_SECONDS = 3


def units_start_at_boot(ctx: Context) -> Iterator[Failure]:
    facts, kubelet = ctx.facts, membership.kubelet_of(ctx.facts)
    needed = dict.fromkeys((runtime.of(facts).unit, kubelet.unit, "yurthub", "etcd-member"))
    for name in needed if ctx.run.cluster_id else ():
        if facts.units[name].active and not facts.units[name].enabled:
            yield Failure(
                f"The unit {name} on {ctx.node} is not enabled, so it would not start after the reboot.",
                f"Run `repair` on {ctx.node} to enable the unit.",
            )


def comes_back_as_it_is(ctx: Context) -> Iterator[Failure]:
    """Report what works now, but would differ after the boot."""
    if membership.is_joined(ctx.facts):
        yield from overrides.of_sysctls(ctx)
        yield from manifest_copies.problems(ctx)


def role_matches_inventory(ctx: Context, *, is_known_as_vital: bool) -> Iterator[Failure]:
    """Check that the inventory knows the host's role, which decides whether to drain and to check quorum."""
    is_vital = ctx.facts.has(paths.API_SERVER_MANIFEST) or ctx.facts.units["etcd-member"].active
    if (is_vital and not is_known_as_vital) or (membership.is_joined(ctx.facts) and not ctx.run.cluster_id):
        yield Failure(
            f"{ctx.node} has a role in a cluster that the inventory does not record.",
            "Run `adopt` on a control-plane node of that cluster first.",
        )


@dataclass(eq=False)
class Reboot(Step):
    is_vital: bool  # the host runs an API server or an etcd member
    seconds: int

    name = "reboot"
    title = "Reboot the host"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        before, login_error = ctx.outputs(self).get("boot_id"), ""
        try:
            if before and ctx.facts.boot_id != before:
                return Done()
        except Failure as problem:  # a host that is going down, or coming up, also refuses logins
            login_error = problem.cause
        reboot = Change("reboot", says="systemctl reboot", destructive=True)
        return Needed(
            [reboot], report="Wait for the host to come back with a new boot ID.\n", found=(login_error,)
        )

    def apply(self, ctx: Context, login_error: str) -> None:
        if not login_error and ctx.outputs(self).get("ordered_in") != ctx.attempt.pk:
            self._request_reboot(ctx)
        status = login_error or "The host has not shut down yet."
        remedy = "Check the machine's console, then resume the run."
        raise Wait(f"{ctx.node} to come back", self.seconds, remedy, status=status, every=POLL_SECONDS)

    def _request_reboot(self, ctx: Context) -> None:
        if self.is_vital:
            disruption.prepare_to_stop(ctx)
        boot_id = ctx.remember(boot_id=ctx.facts.boot_id)["boot_id"]
        hand_over = disruption.release_virtual_ips(ctx, virtual_ip.API, virtual_ip.ETCD)
        ctx.run_command(hand_over + script("reboot", boot_id=boot_id))
        ctx.save(ordered_in=ctx.attempt.pk)


class NodeIsBack(NodeReady):
    """Waits until the kubelet reports the new boot ID.

    Until then, Ready is left over from before the reboot.
    """

    depends_on = [Reboot]

    def why_not_ready(self, ctx: Context, node: Object | None) -> str:
        if not membership.is_joined(ctx.facts):
            return ""
        if node and node_info(node, "bootID") != ctx.facts.boot_id:
            return "The kubelet has not reported since the reboot."
        return super().why_not_ready(ctx, node)
