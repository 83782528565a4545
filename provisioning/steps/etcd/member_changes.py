"""The steps and checks of `etcd-add`, `etcd-remove` and `etcd-replace` for an etcd that Nodeyard manages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from nodes.models import Node, NodeRole
from provisioning.engine.step import Done, Verdict
from provisioning.engine.step_lists import never_undone, on, only_if, repeated_on_resume
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote import etcd, paths, pki
from provisioning.remote.etcd import Member
from provisioning.remote.issuing import Pair
from provisioning.state.layout import ClusterLayout
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.cluster_access import control_planes_of, split_endpoint
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Inspection, at
from provisioning.steps.etcd import health, install, member_setup, members, snapshots, topology
from provisioning.steps.etcd.endpoints import Wanted
from provisioning.steps.etcd.health import Health, external_client_urls
from provisioning.steps.etcd.members import AddLearner, Choice, RemoveMember, RemoveMemberFirst
from provisioning.steps.etcd.quorum import MemberChange
from provisioning.steps.etcd.snapshots import with_snapshot
from provisioning.steps.host import addresses
from provisioning.steps.node.inventory import Record, RecordPeer


def inspections(layout: ClusterLayout, control_planes: Sequence[Node]) -> list[Inspection]:
    return [
        snapshots.storage_is_usable,
        topology.layout_is(layout),
        topology.control_planes_are(control_planes),
    ]


def managed_member_host(ctx: Context) -> Node:
    """Return the host of a healthy member that Nodeyard installed."""
    now = health.read(ctx.etcd)
    hosts, unreachable = topology.hosts_of(ctx, now.members), []
    for member in filter(now.is_healthy, now.voters):
        if host := hosts.get(member.member_id):
            try:
                facts = ctx.facts_of(host)
            except Unreachable as problem:
                unreachable.append(problem)
                continue
            if facts.has(paths.ETCD_CA_KEY) and pki.same_ca(facts.files.get(paths.ETCD_CA, ""), ctx.etcd.ca):
                return host
    if unreachable or not now.quorum.healthy:
        remedy = "Run `etcd-health` to see the state of each member."
        raise unreachable[0] if unreachable else Transient("No etcd member is known to be healthy.", remedy)
    raise Failure(
        f"Nodeyard did not install the etcd of {ctx.cluster}, so it cannot add or remove members.",
        "Run `take-over` first, or `etcd-migrate` if the members are static pods.",
    )


def etcd_is_managed(ctx: Context) -> Iterator[Failure]:
    try:
        managed_member_host(ctx)
    except Failure as problem:
        yield problem


class FromMembers(install.Origin):
    def __init__(self, virtual_ip: str, replaced_id: str = "") -> None:
        self.virtual_ip, self.replaced_id = virtual_ip, replaced_id
        self._version = ""

    def ca(self, ctx: Context) -> Pair:
        ca = install.ca_on(ctx, managed_member_host(ctx))
        assert ca
        return ca

    def version(self, ctx: Context) -> str:
        self._version = self._version or health.read(ctx.etcd).status.version
        return self._version

    def settings(self, ctx: Context) -> Mapping[str, str]:
        address, gone = addresses.peer_address(ctx), ctx.will_change(RemoveMemberFirst) and self.replaced_id
        peers = [
            f"{member.name}={url}"
            for member in health.read(ctx.etcd).members
            if address not in member.hosts and member.member_id != gone
            for url in member.peer_urls
        ]
        peers.append(f"{ctx.node.kubernetes_name}={etcd.url(address, etcd.PEER_PORT)}")
        facts = ctx.facts_of(managed_member_host(ctx))
        shared = member_setup.from_environment(facts.files[paths.ETCD_SETTINGS])
        return shared | {"initial-cluster": ",".join(peers), "initial-cluster-state": "existing"}


def new_member_inspections(host: Node, origin: FromMembers) -> Inspection:
    return at(
        [host],
        install.host_is_suitable,
        install.is_of_this_etcd,
        virtual_ip.ETCD.can_be_held(origin.virtual_ip),
        downloadable(install.EtcdProgram(origin)),
        peers_reach_each_other,
    )


def peers_reach_each_other(ctx: Context, node_ip: str = "") -> Iterator[Failure]:
    """Check that this host and the etcd members reach each other, and that API servers reach this host."""
    now, address = health.read(ctx.etcd), addresses.peer_address(ctx, node_ip)
    healthy = [member for member in now.members if now.is_healthy(member)]
    yield from addresses.reaches(
        ctx,
        [
            split_endpoint(url)
            for member in healthy
            for url in (*member.peer_urls, *external_client_urls(member))
        ],
    )
    hosts = topology.hosts_of(ctx, healthy).values()
    problems: list[Failure] = []
    ports = {node: [etcd.CLIENT_PORT] for node in control_planes_of(ctx, ctx.cluster)}
    for node, its_ports in (ports | {node: [etcd.CLIENT_PORT, etcd.PEER_PORT] for node in hosts}).items():
        with suppress(Unreachable), ctx.visiting(node):
            problems += addresses.reaches(ctx, [(address, port) for port in its_ports])
    yield from problems


def change(
    newcomer: Node | None, leaving: Choice | None, *, on_same_host: bool = False
) -> Callable[[Context, Health], MemberChange]:
    def of(ctx: Context, now: Health) -> MemberChange:
        old = leaving(ctx, now) if leaving else None
        if newcomer is None:
            return MemberChange(old)
        with ctx.visiting(newcomer):
            new = now.at(addresses.peer_address(ctx))
        if old and new == old and not on_same_host:
            raise Failure(
                f"The etcd member {old} already runs on the same machine as {newcomer}.",
                "Choose another host, or run `adopt` so that the inventory links the member to its node.",
            )
        new = None if new == old else new
        return MemberChange(
            old,
            joining=new is None or new.is_learner,
            existing_learner=new,
            joins_first=bool(old and now.is_healthy(old) and not on_same_host),
        )

    return of


def wanted_endpoints(newcomer: Node | None, leaving: Choice | None) -> Wanted:
    def wanted(ctx: Context) -> list[str]:
        now = health.read(ctx.etcd)
        old = leaving(ctx, now) if leaving else None
        urls = {url for member in now.voters if member != old for url in external_client_urls(member)}
        if newcomer:
            with ctx.visiting(newcomer):
                urls.add(etcd.url(addresses.peer_address(ctx), etcd.CLIENT_PORT))
        return sorted(urls)

    return wanted


def by_id(member_id: str) -> Choice:
    return lambda _, now: now.with_id(member_id)


def by_id_or_host(member_id: str, host: Node | None) -> Choice:
    def choose(ctx: Context, now: Health) -> Member | None:
        if member_id or host is None:
            return now.with_id(member_id)
        with ctx.visiting(host):
            return topology.member_on(ctx, now)

    return choose


def remove_first(member_id: str, *, on_same_host: bool) -> list[Step]:
    """Return the steps that remove a member before its replacement is added.

    They act only if the member is unhealthy or the replacement uses the same host. Otherwise the member keeps
    its vote until the replacement has been added.
    """

    def choose(ctx: Context, now: Health) -> Member | None:
        old = now.with_id(member_id)
        return old if old and (on_same_host or not now.is_healthy(old)) else None

    return repeated_on_resume(with_snapshot(RemoveMemberFirst(choose)))


def remove_if_dead(member_id: str) -> list[Step]:
    """Return the step that removes a leaving member at once if it would keep others from being added."""

    def choose(ctx: Context, now: Health) -> Member | None:
        old = now.with_id(member_id)
        return old if old and (old.is_learner or now.health_of(old) is False) else None

    return repeated_on_resume([RemoveMemberFirst(choose)])


def add(origin: FromMembers, cluster_id: int | None, *, takes_snapshot: bool = True) -> list[Step]:
    """Return the steps that add a member on the run's node. A resume redoes what a failure cleaned up."""
    preparation = install.prepare(origin)
    clear, learner = install.ClearHost(origin.replaced_id, preparation), AddLearner(origin.replaced_id)
    addition = with_snapshot(learner) if takes_snapshot else [learner]
    return [
        *repeated_on_resume([clear, *preparation, *addition, *install.start(origin)]),
        members.Promote(),
        members.DropLearner(learner),
        UninstallDropped(),
        RecordMemberHost(cluster=cluster_id),
        *never_undone(virtual_ip.ETCD.steps(origin.virtual_ip)),  # a rollback keeps the member too
    ]


def clean_up(host: Node, member_id: str, *, uninstall: bool) -> list[Step]:
    remove_files = install.UninstallFormerMember(member_id, [RemoveMemberFirst, RemoveMember])
    return on(host, [*only_if(uninstall, remove_files), RecordFormerMemberHost()])


class UninstallDropped(install.UninstallFormerMember):
    name = "uninstall-dropped"
    title = "Uninstall etcd if the learner was not promoted"
    always_runs = True

    def check(self, ctx: Context) -> Verdict:
        return super().check(ctx) if ctx.has_changed(AddLearner) else Done()


class RecordMemberHost(RecordPeer):
    """Records the node as the host of an etcd member, even after a failure or a cancel.

    A voting member whose host is unknown could not be restored or removed.
    """

    always_runs = irreversible = True

    def wanted(self, ctx: Context) -> dict[str, Any]:
        if ctx.node.is_member:
            return {}
        if not ctx.planning and not ctx.has_succeeded(members.Promote):
            address = ctx.outputs(AddLearner).get("address")
            if not (address and health.read(ctx.etcd).at(address)):
                return {}
        return super().wanted(ctx) | {"role": NodeRole.ETCD.value}


class RecordFormerMemberHost(Record):
    def wanted(self, ctx: Context) -> dict[str, Any]:
        return {"cluster": None, "role": NodeRole.WORKER.value} if ctx.node.role == NodeRole.ETCD else {}
