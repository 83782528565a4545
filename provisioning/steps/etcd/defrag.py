"""Freeing the unused space in etcd's database, and making a full etcd take writes again."""

import time
from collections.abc import Iterator
from typing import NoReturn

from nodes.models.etcd import NEARLY_FULL_PERCENT
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, StepRef, Verdict, Wait, needs
from provisioning.errors import Failure
from provisioning.remote.etcd import Member
from provisioning.scripts import script
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd import health, member_setup, members, topology
from provisioning.steps.etcd.health import Health

MIB = 1 << 20
FULL = 0.9  # of the quota; above this, a disarmed alarm would soon be raised again
SETTLE_SECONDS = 2  # etcd counts compacted pages as free only after its next commit
LONGEST_SECONDS = 900  # for one request; a member needs about 5 s for each GiB
TEST_KEY = "nodeyard-write-test"  # outside the API server's keys, which begin with a slash


def _mib(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"


def _alarms(ctx: Context, now: Health) -> list[str]:
    return ctx.etcd.client.space_alarms(now.endpoint)


def _unhealthy(now: Health) -> Iterator[Failure]:
    for member in now.members:
        if member.is_learner:
            yield Failure(f"The etcd member {member} is a learner.", "Remove it with `etcd-remove`.")
        elif not now.is_healthy(member):
            remedy = "Fix that member first, because defragmenting stalls a member."
            yield Failure(now.problem_of(member), remedy)


def members_are_ready(ctx: Context) -> Iterator[Failure]:
    """A member writes a second copy of its data before it deletes the first."""
    now = health.read(ctx.etcd)
    yield from _unhealthy(now)
    hosts = topology.hosts_of(ctx, now.members)
    for member in (one for one in now.members if now.is_healthy(one) and one.member_id in hosts):
        with ctx.visiting(hosts[member.member_id]):
            setup = member_setup.find(ctx, member)
            words = ctx.shell.read(script("free-space", folders=setup.data_dir)).split() if setup else []
            free, needed = [int(one) * 1024 for one in words if one.isdigit()], now.statuses[member.member_id]
            if setup and free and free[0] < needed.size_in_use:
                yield Failure(
                    f"{setup.data_dir} on {ctx.node} has {_mib(free[0])} free, "
                    f"but defragmenting needs up to {_mib(needed.size_in_use)}.",
                    "Free some space on that disk.",
                )


class SpaceStep(Step):
    irreversible = True

    def __init__(self, min_free_mib: int) -> None:
        self.min_free = min_free_mib * MIB

    def thresholds(self, ctx: Context, now: Health) -> dict[str, int]:
        """Return how much each member must gain. Under a small quota, a tenth of it is enough."""
        quotas = topology.quotas_of(ctx, now)
        return {key: min(self.min_free, quotas.get(key, 10 * self.min_free) // 10) for key in now.statuses}


class Compact(SpaceStep):
    name = "compact"
    title = "Discard etcd's history of earlier revisions"

    def check(self, ctx: Context) -> Verdict:
        if "compacted_at" in ctx.saved:
            is_settled = time.time() - ctx.saved["compacted_at"] > SETTLE_SECONDS
            return Done() if is_settled else Needed(found=(None,))
        now = health.read(ctx.etcd)
        thresholds = self.thresholds(ctx, now)
        if not (_alarms(ctx, now) or any(one.size >= thresholds[key] for key, one in now.statuses.items())):
            return Done()
        says = "Compact etcd, as the API server does every five minutes. No object is lost."
        return Needed([Change("compact-etcd", says=says)], found=(now,))

    def apply(self, ctx: Context, now: Health | None) -> None:
        if now:
            ctx.etcd.client.compact(now.endpoint, now.status.revision, LONGEST_SECONDS)
            ctx.save(compacted_at=time.time())
        raise Wait("etcd to count its free space", LONGEST_SECONDS, "Resume the run.")


class Defragment(SpaceStep):
    name = "defragment"
    title = "Defragment one member at a time, the leader last"

    def check(self, ctx: Context) -> Verdict:
        now, done = health.read(ctx.etcd), ctx.outputs(self).get("done", [])
        if ctx.step.changed and any(_unhealthy(now)):  # a member does not respond while it defragments
            return Needed(found=(now, None))
        is_full, thresholds = bool(_alarms(ctx, now)), self.thresholds(ctx, now)
        due = [
            member
            for member in now.members
            if (status := now.statuses.get(member.member_id))
            and member.member_id not in done
            and (
                is_full
                or status.size - (0 if ctx.will_change(Compact) else status.size_in_use)
                >= thresholds[member.member_id]
            )
        ]
        says = "Defragment the etcd member {note}, if that frees enough space."
        changes = [Change("defragment", one.member_id, says=says, note=str(one)) for one in due]
        if not changes:
            return Done(report="".join(_sizes(now)))
        warning = "etcd has one member, so the Kubernetes API stalls while that member is defragmented."
        following = min(due, key=now.leads)
        return Needed(changes, warning * (len(now.voters) == 1), "".join(_sizes(now)), (now, following))

    def apply(self, ctx: Context, now: Health, member: Member | None) -> None:
        try:
            self._advance(ctx, now, member)
        except Wait as wait:
            wait.seconds = len(now.members) * (
                ctx.timeout + LONGEST_SECONDS
            )  # all members share one deadline
            raise

    def _advance(self, ctx: Context, now: Health, member: Member | None) -> NoReturn:
        what = "every etcd member to be healthy"
        for problem in _unhealthy(now):
            raise Wait(what, ctx.timeout, problem.remedy, status=problem.cause)
        assert member
        if now.leads(member) and len(now.voters) > 1:  # or every write would wait for it
            members.move_leadership(ctx, now, member)
        ctx.log(f"Defragmenting {member}, which has {_mib(now.statuses[member.member_id].size)}.")
        ctx.etcd.client.defragment(now.endpoints[member.member_id], LONGEST_SECONDS)
        ctx.save(done=[*ctx.saved.get("done", []), member.member_id])
        raise Wait(what, ctx.timeout, "Resume the run.")


def _sizes(now: Health) -> Iterator[str]:
    for member in now.members:
        if status := now.statuses.get(member.member_id):
            yield f"{member} has {_mib(status.size)}, of which {_mib(status.size_in_use)} are in use.\n"


class Disarm(Step):
    name = "disarm"
    title = "Disarm the NOSPACE alarm"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        now = health.read(ctx.etcd)
        alarms = _alarms(ctx, now)
        changes = (
            [Change("disarm", says="Disarm the NOSPACE alarm, if etcd then has room.")] if alarms else []
        )
        return needs(changes, found=(now, alarms))

    def apply(self, ctx: Context, now: Health, alarms: list[str]) -> None:
        for key, quota in topology.quotas_of(ctx, now).items():
            if (size := now.statuses[key].size) > FULL * quota:
                raise Failure(
                    f"The cluster's objects fill {_mib(size)} of etcd's quota of {_mib(quota)}, "
                    "so etcd still refuses writes.",
                    f"Run `etcd-defrag` with `quota_mib` set to {2 * quota // MIB}. "
                    "Or delete objects that you do not need, and run `etcd-defrag` again.",
                )
        for member_id in alarms:
            ctx.etcd.client.disarm(now.endpoint, member_id)


class ProveWrite(Step):
    name = "prove-write"
    title = "Check that etcd takes a write"
    makes_changes = False  # the key is deleted again

    def __init__(self, *after: StepRef) -> None:
        self.depends_on = after

    def check(self, ctx: Context) -> Verdict:
        if ctx.has_changed(*self.depends_on) and not ctx.saved:
            return self.as_titled()
        now = health.read(ctx.etcd)
        quotas = topology.quotas_of(ctx, now)
        full = [
            key
            for key, quota in quotas.items()
            if now.statuses[key].size * 100 >= NEARLY_FULL_PERCENT * quota
        ]
        if not full:
            return Done()
        size, quota = now.statuses[full[0]].size, quotas[full[0]]
        return Done(
            f"etcd still has {_mib(size)}, and refuses writes at {_mib(quota)}. "
            "Delete objects that you do not need, or run `etcd-defrag` with a larger `quota_mib`."
        )

    def apply(self, ctx: Context) -> None:
        ctx.etcd.client.put_and_delete(health.read(ctx.etcd).endpoint, TEST_KEY)
        ctx.save(written=True)
