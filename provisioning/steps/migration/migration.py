"""What a migration was requested to do, and the steps that begin and end it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from nodes.models import EtcdCluster, Layout, Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote import etcd, paths, pki
from provisioning.remote.issuing import Pair
from provisioning.remote.sections import read_files
from provisioning.snapshots.saved_files import ETCD_CAS
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd import health, member_setup, topology
from provisioning.steps.etcd.member_changes import FromMembers
from provisioning.steps.etcd.member_setup import MemberSetup, Settings
from provisioning.steps.host import addresses
from provisioning.steps.migration.drawing import draw

POD, SERVICE = "static pod", "service"


@dataclass(frozen=True)
class Current:
    """A member as the inventory had it when the run was requested."""

    member_id: str
    host: Node
    setup: MemberSetup


@dataclass(frozen=True)
class Migration:
    layout: str
    control_planes: Sequence[Node]
    hosts: Sequence[Node]  # of the members afterwards
    current: Sequence[Current]

    @property
    def is_stacked(self) -> bool:
        return self.layout == Layout.STACKED

    @property
    def added(self) -> list[Node]:
        return [host for host in self.hosts if all(one.host != host for one in self.current)]

    @property
    def switched(self) -> list[Current]:
        """The members that keep their hosts and their data, but change their form."""
        return [
            one for one in self.current if one.host in self.hosts and one.setup.is_managed == self.is_stacked
        ]

    @property
    def leaving(self) -> list[Current]:
        return [one for one in self.current if one.host not in self.hosts]

    def endpoints(self, ctx: Context) -> list[str]:
        """Return the etcd endpoints that the API servers use afterwards."""
        if self.is_stacked:
            return [etcd.url("127.0.0.1", etcd.CLIENT_PORT)]
        return sorted(etcd.url(address, etcd.CLIENT_PORT) for _, address in identities(ctx, self.hosts))


def identities(ctx: Context, hosts: Sequence[Node]) -> list[tuple[str, str]]:
    """Return the name and the address that a member has on each of these hosts."""
    found = []
    for host in hosts:
        with ctx.visiting(host):
            found.append((ctx.node.kubernetes_name, addresses.peer_address(ctx)))
    return found


class FromAnyMember(FromMembers):
    """A new member gets the CA and the team's settings from the running members, whatever their form."""

    def __init__(self, migration: Migration) -> None:
        super().__init__("")
        self.migration = migration

    def _healthy_hosts(self, ctx: Context) -> list[Node]:
        now = health.read(ctx.etcd)
        hosts = topology.hosts_of(ctx, [one for one in now.voters if now.is_healthy(one)])
        return sorted(hosts.values(), key=lambda host: host.pk)

    def ca(self, ctx: Context) -> Pair:
        for host in dict.fromkeys([*self._healthy_hosts(ctx), *self.migration.control_planes]):
            with ctx.visiting(host):
                files = read_files(ctx.shell, [path for pair in ETCD_CAS for path in pair])
            for certificate, key in ETCD_CAS:
                if key in files and pki.same_ca(files.get(certificate, ""), ctx.etcd.ca):
                    return Pair(files[certificate], files[key])
        raise Failure(
            f"No host of {ctx.cluster} has etcd's CA with its key, which new certificates need.",
            f"Copy them to {paths.STACKED_ETCD_PKI} on a control-plane node, as ca.crt and ca.key.",
        )

    def chosen_settings(self, ctx: Context) -> Settings:
        for host in self._healthy_hosts(ctx):
            with ctx.visiting(host):
                for settings, _ in member_setup.on_host(ctx):
                    return member_setup.portable(settings)
        return {}

    def settings(self, ctx: Context) -> Mapping[str, str]:
        now, address, added = health.read(ctx.etcd), addresses.peer_address(ctx), self.migration.added
        others = [one for one in now.members if address not in one.hosts]
        peers = {f"{one.name}={url}" for one in others for url in one.peer_urls}
        coming = [ctx.node]
        if ctx.will_change(Begin):  # by then, the earlier hosts have their members
            coming += added[: added.index(ctx.node)] if ctx.node in added else added
        peers |= {f"{name}={etcd.url(one, etcd.PEER_PORT)}" for name, one in identities(ctx, coming)}
        joining = {"initial-cluster": ",".join(sorted(peers)), "initial-cluster-state": "existing"}
        return self.chosen_settings(ctx) | joining


class Draw(Step):
    name = "topology"
    title = "Draw etcd's topology before and after"
    makes_changes = False

    def __init__(self, migration: Migration) -> None:
        self.migration = migration

    def check(self, ctx: Context) -> Verdict:
        move, found = self.migration, topology.survey(ctx, health.read(ctx.etcd))
        planes = [node.name for node in move.control_planes]
        before = [(one.host.name, SERVICE if one.setup.is_managed else POD) for one in move.current]
        after = [(host.name, POD if move.is_stacked else SERVICE) for host in move.hosts]
        count, layout = len(after), found.layout
        report = draw(
            f"Before: {layout}. {found.health.quorum}.", planes, before, stacked=layout == Layout.STACKED
        )
        report += draw(
            f"After: {move.layout}, with {count} voting member{'s' * (count > 1)}.",
            planes,
            after,
            stacked=move.is_stacked,
        )
        return Done(" ".join(self._warnings()), report)

    def _warnings(self) -> Iterator[str]:
        move = self.migration
        if not (move.added or move.switched or move.leaving):
            return
        if len(move.control_planes) == 1:
            yield "The only API server restarts, so the Kubernetes API is unavailable for a moment."
        if move.switched and len(move.current) + len(move.added) < 3:
            yield "etcd has too few members to keep its quorum while one of them restarts."
        if len(move.hosts) < 3 <= len(move.current):
            yield "After this change, the failure of a single etcd member will stop the cluster."


def _state(ctx: Context) -> QuerySet[EtcdCluster]:
    return EtcdCluster.objects.filter(cluster=ctx.run.cluster_id)


class Begin(Step):
    name = "begin-migration"
    title = "Record that the layout is mixed"
    irreversible = point_of_no_return = True

    def __init__(self, layout: str) -> None:
        self.layout = layout

    def check(self, ctx: Context) -> Verdict:
        if ctx.outputs(self):
            return Done()
        says = "Refuse other changes to the control plane until etcd is {new}."
        return Needed([Change("begin-migration", new=self.layout, says=says)])

    def apply(self, ctx: Context) -> None:
        with ctx.lease.fenced():
            _state(ctx).update(migrating_to=self.layout)
            ctx.save(begun=True)


class Finish(Step):
    name = "finish-migration"
    title = "Check that etcd has its new layout, and record that"
    irreversible = True
    depends_on = [Begin]

    def __init__(self, migration: Migration) -> None:
        self.migration = migration

    def check(self, ctx: Context) -> Verdict:
        return self.as_titled() if _state(ctx).exclude(migrating_to="").exists() else Done()

    def apply(self, ctx: Context) -> None:
        ctx.forget_facts()
        found, move = topology.survey(ctx, health.read(ctx.etcd)), self.migration
        problems = [one.cause for one in found.disagreements()]
        if found.stored is None or found.layout != move.layout:
            problems.append(f"The layout is read as {found.layout}.")
        if set(found.hosts.values()) != set(move.hosts) or found.health.quorum.healthy != len(move.hosts):
            problems.append(f"{found.health.quorum}.")
        if problems:
            remedy = "Run `etcd-health` to see the state of each member, then resume."
            raise Wait(
                f"etcd to be healthy in the layout {move.layout}",
                ctx.timeout,
                remedy,
                status=" ".join(problems),
            )
        with ctx.lease.fenced():
            _state(ctx).update(migrating_to="", layout=move.layout)
