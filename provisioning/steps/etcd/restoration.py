"""The request for a restore, with its preflight checks and the lookups that the restore steps share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provisioning.engine.step import names_of
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote import pki
from provisioning.remote.etcd import Member
from provisioning.scripts import script
from provisioning.snapshots import store
from provisioning.snapshots.models import Snapshot
from provisioning.state import static_pods
from provisioning.state.versions import numbers
from provisioning.steps.api_server import stop_start
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import missing_paths
from provisioning.steps.etcd import health, member_setup
from provisioning.steps.etcd.health import Health, external_client_urls
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.etcd.programs import Program

FIRST_WITH_BUMP = "v3.5.10"


# `restore.py` imports this module, so `Restoration` refers to two of its steps through these base classes.
class UnpacksSnapshot(Step):
    """A step that unpacks the snapshot on a member's host, and saves the member's `setup`."""


class SwapsData(Step):
    """A step that replaces a member's data with the unpacked snapshot."""


def health_if_any(ctx: Context) -> Health | None:
    try:
        return health.read(ctx.etcd)
    except Unreachable:
        raise
    except Transient:
        return None


def find_snapshot(ctx: Context, name: str) -> Snapshot:
    if found := ctx.cluster.snapshots.filter(name=name).first():
        return found
    raise Failure(f"The snapshot {name} has been deleted.", "Start a new run with another snapshot.")


def etcdutl_for(snapshot: Callable[[Context], Snapshot]) -> Program:
    return Program("etcdutl", lambda ctx: max(snapshot(ctx).etcd_version, FIRST_WITH_BUMP, key=numbers))


@dataclass(frozen=True)
class Restoration:
    """What a restore was requested to do, and the checks and lookups that depend on that."""

    snapshot_name: str
    members: Mapping[int, Member]  # the members of the restored etcd, by the ids of their hosts
    last_setups: Mapping[int, dict[str, Any]]  # each member's setup as the inventory last recorded it
    left_out_urls: Sequence[str]

    def snapshot(self, ctx: Context) -> Snapshot:
        return find_snapshot(ctx, self.snapshot_name)

    def setup(self, ctx: Context) -> MemberSetup:
        """Return the member's setup as this run first found it.

        If the member is down, the setup that the inventory recorded may be the only source.
        """
        if saved := ctx.outputs(UnpacksSnapshot).get("setup"):
            return MemberSetup(**saved)
        last_seen = self.last_setups[ctx.node.pk]
        found = member_setup.find(ctx, self.members[ctx.node.pk]) or (
            MemberSetup(**last_seen) if last_seen else None
        )
        if not (found and found.data_dir and (found.unit or found.manifest)):
            raise Failure(
                f"Nodeyard cannot tell how etcd is set up on {ctx.node}.",
                "Start etcd there as a systemd unit or a static pod, or add the host to `without`.",
            )
        return found

    def surviving_endpoints(self, ctx: Context) -> list[str]:
        """Return an API server's endpoints without the left-out members. A load balancer's address stays."""
        node = ctx.node if ctx.step.node_id else ctx.etcd.through
        listed = static_pods.etcd_servers(static_pods.api_server(ctx.facts_of(node)))
        staying = [url for url in listed if url not in self.left_out_urls]
        return staying or sorted(
            url for member in self.members.values() for url in external_client_urls(member)
        )

    def etcdutl(self) -> Program:
        return etcdutl_for(self.snapshot)

    def snapshot_fits(self, ctx: Context) -> Iterator[Failure]:
        snapshot = self.snapshot(ctx)
        saved = [text for files in store.pki_of(snapshot).values() for text in files.values()]
        if not any(pki.same_ca(text, ctx.cluster.ca_certificate) for text in saved):
            yield Failure(
                f"The snapshot {snapshot} was taken when {ctx.cluster} had a different CA.",
                "Choose a snapshot that was taken with the current CA.",
            )
        taken_by = numbers(snapshot.etcd_version)[:2]
        for member in ctx.cluster.etcd_members.exclude(version=""):
            if numbers(member.version)[:2] < max(taken_by, (3, 5)):
                yield Failure(
                    f"The etcd member {member} runs version {member.version}. A restore needs etcd 3.5 or "
                    f"later, and at least the minor version of the snapshot ({snapshot.etcd_version}).",
                    "Upgrade that member first.",
                )

    def all_members_are_known(self, ctx: Context) -> Iterator[Failure]:
        """Check that no running member is left out, because it would continue as a second etcd cluster."""
        swaps = tuple(names_of([SwapsData]))
        if any(row.changed for name, row in ctx.rows.items() if name.startswith(swaps)):
            return
        if (now := health_if_any(ctx)) is None:
            return
        restored = {url for member in self.members.values() for url in member.peer_urls}
        for member in now.members:
            if restored.isdisjoint(member.peer_urls) and member.member_id in now.statuses:
                yield Failure(
                    f"The etcd member {member} at {member.hosts[0]} is running, but would not be restored.",
                    "If the member is in `without`, remove it from that list. "
                    "Otherwise run `etcd-health` to record the member, then start a new run.",
                )

    def member_can_be_restored(self, ctx: Context) -> Iterator[Failure]:
        found, facts = self.setup(ctx), ctx.facts
        missing = missing_paths(ctx.shell, found.files)
        if found.manifest and not (facts.has(found.manifest) or facts.has(stop_start.held(found.manifest))):
            missing.append(found.manifest)
        if found.unit and "loaded" not in self.progress(ctx):
            missing.append(found.unit)
        if missing:
            yield Failure(
                f"etcd would not be able to start on {ctx.node}, which lacks {', '.join(missing)}.",
                "Put back what is missing, or add the host to `without`.",
            )
        if found.wal_dir:
            yield Failure(
                f"etcd on {ctx.node} has a separate wal-dir, which Nodeyard cannot restore.",
                "Restore the snapshot by hand with `etcdutl`.",
            )

    def folder(self, ctx: Context) -> str:
        """Return the working folder. It is inside the data folder, which may be on a separate disk."""
        return f"{self.setup(ctx).data_dir}/restore-{ctx.run.uid}"

    def progress(self, ctx: Context) -> list[str]:
        return (
            ctx.shell.read(script("restore-state", folder=self.folder(ctx), unit=self.setup(ctx).unit))
            .decode()
            .split()
        )
