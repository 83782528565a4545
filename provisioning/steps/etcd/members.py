"""Adding, promoting and removing etcd members. Live health is checked again just before each change."""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, StepRef, Verdict, Wait
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote import etcd
from provisioning.remote.etcd import Member
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd import health
from provisioning.steps.etcd.health import Health
from provisioning.steps.etcd.quorum import MemberChange
from provisioning.steps.host import addresses

Choice = Callable[[Context, Health], Member | None]


def _request_and_wait(ctx: Context, what: str, request: Callable[[], None], status: str = "") -> NoReturn:
    """Send a request, then wait, so that it is sent again until `check` sees the result.

    etcd refuses a membership change for a few seconds after the previous one.
    """
    try:
        request()
    except Unreachable:
        raise
    except Transient as error:
        status = f"{status} {error.cause}".strip()
    raise Wait(what, ctx.timeout, "Read the logs of the etcd members, then resume.", status=status)


def _wait_unless_safe(ctx: Context, now: Health, change: MemberChange) -> None:
    for problem in change.refusals(now):
        raise Wait(
            "etcd to be healthy enough for the membership change",
            ctx.timeout,
            problem.remedy,
            status=problem.cause,
        )


def move_leadership(ctx: Context, now: Health, leader: Member) -> NoReturn:
    successor = next(other for other in now.voters if other != leader and now.is_healthy(other))
    ctx.log(f"Moving the etcd leadership to {successor}.")
    _request_and_wait(
        ctx,
        f"the etcd member {leader} to hand over the leadership",
        lambda: ctx.etcd.client.move_leader(now.endpoint, successor),
    )


class RemoveMember(Step):
    name = "remove-member"
    title = "Remove the member from etcd"
    irreversible = point_of_no_return = True

    def __init__(self, choose: Choice) -> None:
        self.choose = choose

    def check(self, ctx: Context) -> Verdict:
        now = health.read(ctx.etcd)
        member = self.choose(ctx, now)
        if member is None:
            return Done()
        says = (
            "Remove the etcd member {note} at {old}.\nIf it is the leader, another member takes over first."
        )
        member_id, name, urls = member.member_id, str(member), ", ".join(member.peer_urls)
        change = Change("remove-etcd-member", member_id, urls, says=says, note=name, destructive=True)
        return Needed([change], found=(now, member))

    def apply(self, ctx: Context, now: Health, member: Member) -> None:
        _wait_unless_safe(ctx, now, MemberChange(leaving=member))
        if now.leads(member):
            move_leadership(ctx, now, member)
        _request_and_wait(
            ctx, f"etcd to remove the member {member}", lambda: ctx.etcd.client.remove(now.endpoint, member)
        )


class RemoveMemberFirst(RemoveMember):
    """Removes a member before its replacement is added."""

    name = "remove-member-first"


class AddLearner(Step):
    name = "add-learner"
    title = "Add the new member to etcd as a learner"
    irreversible = point_of_no_return = repeats_on_resume = True

    def __init__(self, replaced_id: str) -> None:
        self.replaced_id = replaced_id

    def check(self, ctx: Context) -> Verdict:
        now, address = health.read(ctx.etcd), addresses.peer_address(ctx)
        there = now.at(address)
        if there and not (ctx.will_change(RemoveMemberFirst) and there.member_id == self.replaced_id):
            return Done()
        url = etcd.url(address, etcd.PEER_PORT)
        return Needed(
            [Change("add-etcd-learner", url, says="Add an etcd learner at {target}.")], found=(now,)
        )

    def apply(self, ctx: Context, now: Health) -> None:
        address = ctx.save(address=addresses.peer_address(ctx))["address"]
        _wait_unless_safe(ctx, now, MemberChange(joining=True))
        peer_url = etcd.url(address, etcd.PEER_PORT)
        _request_and_wait(
            ctx, "etcd to add the learner", lambda: ctx.etcd.client.add_learner(now.endpoint, peer_url)
        )


class Promote(Step):
    name = "promote"
    title = "Promote the learner to a voting member"
    irreversible = point_of_no_return = True
    depends_on = [AddLearner]

    def check(self, ctx: Context) -> Verdict:
        now = health.read(ctx.etcd)
        member = now.at(addresses.peer_address(ctx))
        if member is None:
            raise Failure(
                f"The learner on {ctx.node} has been removed from etcd.",
                "Resume the run to add the learner again.",
            )
        is_done = not member.is_learner and now.is_healthy(member)
        return Done() if is_done else replace(self.as_titled(), found=(now, member))

    def apply(self, ctx: Context, now: Health, member: Member) -> None:
        what = "the new etcd member to catch up with the leader"
        if not now.is_healthy(member):
            status = "The member does not respond." if member.name else "The member has never started."
            remedy = (
                f"Read `journalctl -u etcd-member` or etcd's log in /var/log/pods on {ctx.node}, then resume."
            )
            raise Wait(what, ctx.timeout, remedy, status=status)
        _request_and_wait(
            ctx,
            what,
            lambda: ctx.etcd.client.promote(now.endpoint, member),
            "The member is running, but is still behind.",
        )


class DropLearner(Step):
    """Removes a leftover learner, which would block every later addition.

    The learner's host may be dead, so this step does not connect to it.
    """

    name = "drop-learner"
    title = "Remove the etcd learner if it was not promoted"
    always_runs = irreversible = True

    def __init__(self, added_by: StepRef) -> None:
        self.added_by = added_by

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(self.added_by):
            return Needed(report="If the run fails or is cancelled, remove the etcd learner again.\n")
        address = ctx.outputs(self.added_by).get("address")
        if not address:
            return Done()
        now = health.read(ctx.etcd)
        member = now.at(address)
        if not (member and member.is_learner):
            return Done()
        change = Change("remove-etcd-learner", str(member), says="Remove the etcd learner {target}.")
        return Needed([change], found=(now, member))

    def apply(self, ctx: Context, now: Health, member: Member) -> None:
        _request_and_wait(
            ctx, "etcd to remove the learner", lambda: ctx.etcd.client.remove(now.endpoint, member)
        )
