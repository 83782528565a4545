"""Taking etcd snapshots and deleting the oldest ones."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from django.utils import timezone

from controlplane import storable
from controlplane.audit.events import record
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, needs, unless
from provisioning.errors import Failure
from provisioning.remote import paths, sections
from provisioning.remote.sections import read_files
from provisioning.scripts import script
from provisioning.snapshots import contents, store
from provisioning.snapshots.contents import Contents
from provisioning.snapshots.models import Reason, Snapshot
from provisioning.state import static_pods
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.etcd_access import CLIENT_FILES
from provisioning.steps.base.kinds import RecordingStep
from provisioning.steps.etcd import health, member_setup, topology
from provisioning.steps.etcd.health import Health

BEFORE = "snapshot-before-"
# The API server's flags that name a file which it does not start without.
SETTINGS_FILES = (
    *("encryption-provider-config", "audit-policy-file", "audit-webhook-config-file", "oidc-ca-file"),
    *("admission-control-config-file", "authentication-config", "authorization-config", "token-auth-file"),
    *("authentication-token-webhook-config-file", "authorization-webhook-config-file", "tracing-config-file"),
    "egress-selector-config-file",
)


def storage_is_usable(ctx: Context) -> Iterator[Failure]:
    return store.problems()


class TakeSnapshot(Step):
    name = "snapshot"
    title = "Take a snapshot of etcd"
    irreversible = True

    def __init__(self, reason: Reason) -> None:
        self.reason = reason

    def snapshot_name(self, ctx: Context) -> str:
        """Return a name that is unique to this attempt.

        A worker that takes over the attempt overwrites the previous worker's file. A resume takes a new
        snapshot.
        """
        run, attempt = ctx.run, f"{ctx.step.pk}.{ctx.attempt.number}"
        return f"{ctx.cluster.name[:80]}-{run.created_at:%Y%m%d-%H%M%S}-{run.uid[:6]}-{attempt}"

    def check(self, ctx: Context) -> Verdict:
        if Snapshot.objects.filter(name=self.snapshot_name(ctx)).exists():
            return Done()
        says = "Store an encrypted copy of etcd's data and the cluster's PKI outside the hosts."
        return unless(store.problems(), Needed([Change("take-snapshot", says=says)]))

    def apply(self, ctx: Context) -> None:
        now = health.read(ctx.etcd)
        snapshot = Snapshot(
            name=self.snapshot_name(ctx),
            cluster=ctx.cluster,
            reason=self.reason,
            run=ctx.run,
            revision=now.status.revision,
            **storable.fitted(Snapshot, {"etcd_version": now.status.version}),
        )
        if not now.quorum.holds:
            ctx.log(f"The snapshot may lack the latest writes ({now.quorum}).")
        store.write(snapshot, _pki(ctx, now), _cancellable(ctx, ctx.etcd.client.snapshot(now.endpoint)))
        with ctx.lease.fenced():
            snapshot.save()
            record(ctx.run.actor, "snapshot.create", snapshot, after={"sha256": snapshot.sha256})
        ctx.log(
            f"Stored and verified the snapshot {snapshot}: {snapshot.size} bytes from the etcd member "
            f"{now.preferred_member}."
        )


class OpenSnapshot(RecordingStep[tuple[Snapshot, Contents] | None]):
    """Runs before old snapshots are deleted, so that a snapshot that does not open replaces none that do."""

    name = "open-snapshot"
    title = "Open the snapshot and count its objects"
    makes_changes = False
    depends_on = [TakeSnapshot]

    def read(self, ctx: Context) -> tuple[Snapshot, Contents] | None:
        snapshot = ctx.run.snapshots.order_by("id").last()
        if snapshot is None:
            return None
        found = contents.read(snapshot)
        if not found.nodes:
            cause = f"The snapshot {snapshot} has {found.objects:,} objects, but no Node."
            raise Failure(cause, "Run `etcd-health` to check that this is the cluster's etcd.")
        return snapshot, found

    def record(self, ctx: Context, seen: tuple[Snapshot, Contents] | None) -> None:
        if seen:
            with ctx.lease.fenced():
                rows = Snapshot.objects.filter(pk=seen[0].pk)
                rows.update(opened_at=timezone.now(), object_count=seen[1].objects)

    def judge(self, ctx: Context, seen: tuple[Snapshot, Contents] | None) -> Verdict:
        if seen is None:
            return Done()
        snapshot, found = seen
        return Done(report=f"{snapshot} has {found.objects:,} objects, of which {found.nodes:,} are Nodes.\n")


class SnapshotBefore(TakeSnapshot):
    """Takes a snapshot only if the step that follows has something to change."""

    title = "Take a snapshot of etcd before the change"
    irreversible = False  # a rollback has no reason to mention it
    repeats_on_resume = True

    def __init__(self, change: Step) -> None:
        super().__init__(Reason.BEFORE_CHANGE)
        self.name, self.change = f"{BEFORE}{change.name}", change

    def check(self, ctx: Context) -> Verdict:
        return super().check(ctx) if isinstance(self.change.verdict(ctx), Needed) else Done()


def with_snapshot(change: Step) -> list[Step]:
    return [SnapshotBefore(change), change]


def _cancellable(ctx: Context, blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        ctx.raise_if_cancelled()
        yield block
    ctx.lease.renew()  # otherwise a frozen worker could overwrite the file of the worker that took over


def _pki(ctx: Context, now: Health) -> dict[str, dict[str, str]]:
    """Read one control-plane node's PKI and settings files, and each healthy member's."""
    with ctx.visiting(ctx.etcd.through):
        pod = static_pods.api_server(ctx.facts)
        folder = PurePosixPath(
            pod.on_host(pod.flags.get("client-ca-file", "")) or paths.CA_CERTIFICATE
        ).parent
        found = sections.split(ctx.shell.read(script("folder", mark=sections.MARK, folder=folder)))
        named = [pod.on_host(pod.flags.get(flag, "")) for flag in (*CLIENT_FILES, *SETTINGS_FILES)]
        named.append(paths.virtual_ip_files("api")[0])
        pki = {ctx.node.name: sections.of_kind(found, "file") | read_files(ctx.shell, filter(None, named))}
    hosts = topology.hosts_of(ctx, now.members)
    for member in filter(now.is_healthy, now.members):
        if host := hosts.get(member.member_id):
            with suppress(Failure), ctx.visiting(host):
                files = setup.files if (setup := member_setup.find(ctx, member)) else []
                files = [*files, paths.ETCD_CA_KEY, paths.STACKED_ETCD_CA_KEY, paths.ETCD_SETTINGS]
                pki[host.name] = pki.get(host.name, {}) | read_files(ctx.shell, files)
    return pki


class PruneSnapshots(Step):
    """Deletes old snapshots. Each reason is counted separately, so many changes cannot push out backups."""

    name = "prune-snapshots"
    title = "Delete the oldest snapshots"
    irreversible = True

    def __init__(self, reason: Reason = Reason.BEFORE_CHANGE) -> None:
        self.reason = reason

    def surplus(self, ctx: Context) -> list[Snapshot]:
        takers = [name for name in ctx.rows if name.startswith(BEFORE) or name == TakeSnapshot.name]
        # Count one snapshot per step, as the plan did, so that extra ones from a resume push no others out.
        taken = min(sum(ctx.rows[name].changed for name in takers), ctx.run.snapshots.count())
        if not (own := taken + len(ctx.needed_in_plan.intersection(takers))):
            return []
        earlier = ctx.cluster.snapshots.filter(reason=self.reason).exclude(run=ctx.run).order_by("-id")
        return list(earlier[max(ctx.cluster.snapshots_kept - own, 0) :])

    def check(self, ctx: Context) -> Verdict:
        surplus, says = self.surplus(ctx), "Delete the snapshot {target}"
        deletions = (Change("delete-snapshot", str(one), says=says, destructive=True) for one in surplus)
        return needs(deletions, found=(surplus,))

    def apply(self, ctx: Context, surplus: list[Snapshot]) -> None:
        for snapshot in surplus:
            ctx.lease.renew()
            kept = store.remove(snapshot)
            with ctx.lease.fenced():
                record(
                    ctx.run.actor,
                    "snapshot.delete",
                    snapshot,
                    after={"versions_kept": True} if kept else None,
                )
                snapshot.delete()
            if kept:
                ctx.log(f"Deleted the snapshot {snapshot} from Nodeyard. {store.VERSIONS_KEPT}")
