"""Checking that a cluster tolerates a temporary outage of one control-plane node or etcd member."""

from collections.abc import Iterator

from provisioning.engine.step import Done, StepRef, Verdict, Wait, unless
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.etcd import Member
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.steps.api_server import readiness
from provisioning.steps.api_server.virtual_ip import VirtualIp
from provisioning.steps.base.cluster_access import control_planes_of
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.etcd import health, members, topology
from provisioning.steps.etcd.health import Health
from provisioning.steps.etcd.quorum import MemberChange


def quorum_problems(now: Health, member: Member | None) -> Iterator[Failure]:
    """Report if stopping this member may lose quorum because other members are not known to be healthy.

    With only one or two voting members, stopping one always loses quorum. That is only a warning, or such a
    cluster could never be patched.
    """
    problems = [now.problem_of(one) for one in now.voters if one != member and not now.is_healthy(one)]
    away = MemberChange(member).while_stopped(now)
    if member and problems and now.is_healthy(member) and not away.holds:
        verb = "would" if away.is_lost else "might"
        yield Failure(
            f"Without {member}, etcd {verb} lose its quorum. {' '.join(problems)}",
            "Fix the other members first. `etcd-health` shows the state of each member.",
        )


def _other_api_servers(ctx: Context) -> list[str]:
    """Return the problem of each other API server, or "" for one that is ready."""
    others = (other for other in control_planes_of(ctx, ctx.cluster) if other != ctx.node)
    return [(why := readiness.why_not_ready_on(ctx, other)) and f"{other}: {why}" for other in others]


def _api_server_problems(ctx: Context) -> Iterator[Failure]:
    if ctx.facts.has(paths.API_SERVER_MANIFEST):
        others = _other_api_servers(ctx)
        if others and all(others) and not readiness.why_not_ready_on(ctx, ctx.node):
            cause = f"{ctx.node} has the only API server that is ready. {' '.join(others)}"
            yield Failure(cause, "Fix the API server on another control-plane node first.")


class CheckDisruption(Step):
    name = "quorum"
    title = "Check that the cluster tolerates the node's downtime"
    makes_changes = False
    repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        now = health.read(ctx.etcd)
        member = topology.member_on(ctx, now)
        away = MemberChange(member).while_stopped(now)
        is_alone = control_planes_of(ctx, ctx.cluster) == [ctx.node]
        outage = f"The Kubernetes API will be unavailable while {ctx.node} is down."
        report = Done(
            outage if is_alone or not away.holds else "",
            f"etcd now: {now.quorum}.\netcd while the node is down: {away}.\n",
        )
        return unless([*quorum_problems(now, member), *_api_server_problems(ctx)], report)


def prepare_to_stop(ctx: Context, *, stops_api_server: bool = True) -> None:
    """Repeat the checks of `CheckDisruption`, and move etcd's leadership away from this host.

    Call this just before the host's services stop, since the cluster's health may have changed.
    """
    now = health.read(ctx.etcd)
    member = topology.member_on(ctx, now)
    for problem in (*quorum_problems(now, member), *(_api_server_problems(ctx) if stops_api_server else ())):
        raise Wait(
            f"the cluster to tolerate the downtime of {ctx.node}",
            ctx.timeout,
            problem.remedy,
            status=problem.cause,
        )
    if member and now.leads(member) and now.quorum.healthy > 1:
        members.move_leadership(ctx, now, member)


def release_virtual_ips(ctx: Context, *addresses: VirtualIp) -> Script:
    """Return a script that moves the virtual IPs that this host holds to another host."""
    held = [one.unit for one in addresses if ctx.facts.owns(one.configured_on(ctx.facts))]
    return script("hand-over", units=" ".join(held))


class MemberHealthy(WaitUntil):
    name = "member-healthy"
    title = "Wait for the node's etcd member to be healthy"
    what = "the node's etcd member to be healthy"
    remedy = "Read etcd's log on the host, fix the cause, then resume the run."

    def __init__(self, *depends_on: StepRef) -> None:
        self.depends_on = depends_on

    def unmet(self, ctx: Context) -> str:
        now = health.read(ctx.etcd)
        member = topology.member_on(ctx, now)
        return "The member is unreachable or has no leader." if member and not now.is_healthy(member) else ""
