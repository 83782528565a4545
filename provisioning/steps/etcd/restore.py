"""Steps that restore a snapshot. Nothing is stopped until every member has its new data ready."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from provisioning.engine.changes import Change
from provisioning.engine.models import RunStep
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote.shell import Script
from provisioning.remote.spool import upload_path
from provisioning.scripts import script
from provisioning.snapshots import store
from provisioning.snapshots.models import Snapshot
from provisioning.steps.api_server import stop_start
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import RecordingStep, WaitUntil
from provisioning.steps.etcd.restoration import (
    Restoration,
    SwapsData,
    UnpacksSnapshot,
    etcdutl_for,
    health_if_any,
)

UNPACK_SECONDS = 1800
REVISION_GAP = 10**9  # about a week of 1,500 writes a second


class ChooseRevision(RecordingStep[int]):
    """Chooses a revision higher than any that a client has seen, which makes clients list objects again."""

    name = "revision"
    title = "Choose the revision that the restored etcd starts from"
    makes_changes = False

    def __init__(self, *, asks_members: bool = True) -> None:
        self.asks_members = asks_members

    def read(self, ctx: Context) -> int:
        """Return the highest revision that a client can have seen."""
        now = health_if_any(ctx) if self.asks_members and not ctx.planning else None
        restores = RunStep.objects.filter(run__cluster=ctx.cluster, name=self.name).values_list("outputs")
        known = [
            *ctx.cluster.snapshots.values_list("revision", flat=True),
            *(outputs.get("revision", 0) for (outputs,) in restores),  # type: ignore[attr-defined]
            *(status.revision for status in (now.statuses.values() if now else ())),
        ]
        return max(known, default=0)

    def record(self, ctx: Context, highest: int) -> None:
        ctx.remember(revision=highest + REVISION_GAP)


class RestoreStep(Step):
    def __init__(self, restoration: Restoration) -> None:
        self.restoration = restoration


class Unpack(RestoreStep, UnpacksSnapshot):
    name = "unpack"
    title = "Unpack the snapshot next to the member's current data"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        if "unpacked" in self.restoration.progress(ctx):
            return Done()
        names = ", ".join(member.name for member in self.restoration.members.values())
        source = {"snapshot": str(self.restoration.snapshot(ctx)), "members": names}
        says = "Unpack the snapshot {new[snapshot]} inside {target}, for the etcd members {new[members]}."
        return Needed(
            [Change("unpack-snapshot", self.restoration.setup(ctx).data_dir, new=source, says=says)]
        )

    def apply(self, ctx: Context) -> None:
        snapshot, members = self.restoration.snapshot(ctx), self.restoration.members
        ctx.remember(setup=asdict(self.restoration.setup(ctx)))
        own = members[ctx.node.pk]
        peers = [(one.name, url) for one in members.values() for url in one.peer_urls]
        data_dir, folder = self.restoration.setup(ctx).data_dir, self.restoration.folder(ctx)
        unpack = send_snapshot(ctx, snapshot, own.name, peers, data_dir=data_dir, folder=folder)
        ctx.run_command(unpack, seconds=UNPACK_SECONDS, stoppable=True)


def send_snapshot(
    ctx: Context,
    snapshot: Snapshot,
    name: str,
    peers: Sequence[tuple[str, str]],
    *,
    data_dir: str,
    folder: str,
) -> Script:
    """Upload the snapshot, and return the script that unpacks it. Each peer is a name and a URL."""
    ctx.send(partial(store.read, snapshot), snapshot.size, snapshot.sha256)
    return script(
        "restore-unpack",
        etcdutl=etcdutl_for(lambda _: snapshot).location(ctx),
        upload=upload_path(snapshot.sha256),
        sha256=snapshot.sha256,
        data_dir=data_dir,
        folder=folder,
        name=name,
        peer_url=",".join(url for peer, url in peers if peer == name),
        initial_cluster=",".join(map("=".join, peers)),
        token=ctx.run.uid,
        bump=ctx.outputs(ChooseRevision)["revision"] - snapshot.revision,
    )


class Swap(RestoreStep, SwapsData):
    name = "swap-data"
    title = "Stop the etcd member and switch to the restored data"
    irreversible = point_of_no_return = True

    def check(self, ctx: Context) -> Verdict:
        if "swapped" in self.restoration.progress(ctx):
            return Done()
        found = self.restoration.setup(ctx)
        says = (
            "Stop {note} to restore the etcd member's data\n"
            "Replace {target}/member. The cluster loses everything that was written after the snapshot.\n"
            "Keep the previous data in {target}/restore-*/previous"
        )
        runs_as = found.unit or found.manifest
        return Needed(
            [Change("replace-etcd-data", found.data_dir, says=says, note=runs_as, destructive=True)]
        )

    def apply(self, ctx: Context) -> None:
        found = self.restoration.setup(ctx)
        swap = script(
            "restore-swap", unit=found.unit, data_dir=found.data_dir, folder=self.restoration.folder(ctx)
        )
        ctx.run_command(
            stop_start.hold(ctx, [found.manifest], [found.pod]) + swap if found.manifest else swap,
            seconds=300,
        )


class StartMember(RestoreStep):
    name = "start-member"
    title = "Start the etcd member"
    irreversible = True
    depends_on = [Swap]

    def check(self, ctx: Context) -> Verdict:
        found = self.restoration.setup(ctx)
        runs = (
            ctx.facts.has(found.manifest) if found.manifest else "running" in self.restoration.progress(ctx)
        )
        return Done() if runs else self.as_titled()

    def apply(self, ctx: Context) -> None:
        found = self.restoration.setup(ctx)
        ctx.run_command(
            stop_start.release([found.manifest]) if found.manifest else script("start-unit", unit=found.unit)
        )


class IsRestored(RestoreStep, WaitUntil):
    name = "etcd-restored"
    title = "Wait for etcd to serve the restored data"
    what = "the etcd members to form a cluster"
    remedy = "Read the logs of the etcd members, then resume."

    def check(self, ctx: Context) -> Verdict:
        return self.forecast() if ctx.planning else super().check(ctx)

    def unmet(self, ctx: Context) -> str:
        now, revision = health_if_any(ctx), ctx.outputs(ChooseRevision)["revision"]
        if now is None or now.quorum.healthy != len(self.restoration.members):
            return f"{now.quorum}." if now else "No member responds."
        is_old = any(status.revision < revision for status in now.statuses.values())
        return "A member still serves the data from before the restore." if is_old else ""
