"""Checks that etcd can move to another layout."""

from collections.abc import Iterator
from functools import partial

from provisioning.errors import Failure, PlanOutdated
from provisioning.remote import etcd, paths
from provisioning.scripts import script
from provisioning.state import membership, static_pods
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.context import Context
from provisioning.steps.base.preflight import Inspection, at
from provisioning.steps.etcd import health, install, member_changes, snapshots, topology
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.host import addresses, manifest_copies
from provisioning.steps.migration.migration import Current, FromAnyMember, Migration


def inspections(move: Migration, origin: FromAnyMember) -> Iterator[Inspection]:
    yield snapshots.storage_is_usable
    yield topology.control_planes_are(move.control_planes)
    yield partial(_members_are_as_known, move)
    yield partial(_has_ca, origin)
    yield at(move.control_planes, _is_kubeadms, manifest_copies.problems)
    for member in move.switched:
        yield at([member.host], partial(_can_switch, member, to_pod=move.is_stacked))
    if move.is_stacked:
        yield at(move.hosts, _advertises_its_address)
        yield at(move.added, _has_room_for_pod, member_changes.peers_reach_each_other)
    else:
        yield from (member_changes.new_member_inspections(host, origin) for host in move.added)
        yield at([one.host for one in move.switched], downloadable(install.EtcdProgram(origin)))


def _members_are_as_known(move: Migration, ctx: Context) -> Iterator[Failure]:
    now = health.read(ctx.etcd)
    if {one.member_id for one in now.members} != {one.member_id for one in move.current}:
        cause = "etcd's members differ from those that Nodeyard last read."
        yield PlanOutdated(cause, "Run `etcd-health`, then start a new run.")
    if not now.quorum.holds:
        yield Failure(f"Moving etcd needs a quorum ({now.quorum}).", health.UNREACHABLE_REMEDY)
    leaving = {one.member_id for one in move.leaving}
    for member in now.members:
        is_expendable = member.member_id in leaving and now.health_of(member) is not None
        if not is_expendable and (member.is_learner or not now.is_healthy(member)):
            cause = (
                f"The etcd member {member} is not known to be a healthy voting member. {now.error_of(member)}"
            )
            yield Failure(cause, "Fix that member first. `etcd-health` shows the state of each member.")
    if now.quorum.holds and ctx.etcd.client.space_alarms(now.endpoint):
        yield Failure("etcd is full, and refuses writes.", "Run `etcd-defrag` first.")


def _has_ca(origin: FromAnyMember, ctx: Context) -> Iterator[Failure]:
    try:
        origin.ca(ctx)
    except Failure as problem:
        yield problem


def _is_kubeadms(ctx: Context) -> Iterator[Failure]:
    if kubeadm_config.has_other_folder(kubeadm_config.read(ctx.kube)) or membership.needs_take_over(
        ctx.facts
    ):
        cause = f"The control plane on {ctx.node} was set up by another installer, such as Kubespray."
        yield Failure(cause, membership.take_over(ctx.cluster))
    elif not ctx.facts.has(paths.API_SERVER_MANIFEST):
        yield Failure(f"{ctx.node} has no manifest for its API server.", f"Run `repair` on {ctx.node} first.")


def _can_switch(current: Current, ctx: Context, *, to_pod: bool) -> Iterator[Failure]:
    member, url = (
        health.read(ctx.etcd).with_id(current.member_id),
        etcd.url(addresses.peer_address(ctx), etcd.PEER_PORT),
    )
    if member and member.peer_urls != [url]:
        cause = (
            f"The etcd member {member} is at {', '.join(member.peer_urls)}, but would have to be at {url}."
        )
        yield Failure(cause, f"Set node_ip on {ctx.node} to the member's address.")
    yield from data_can_move(current.setup, paths.STACKED_ETCD_DATA if to_pod else paths.ETCD_DATA, ctx)


def data_can_move(setup: MemberSetup, target: str, ctx: Context) -> Iterator[Failure]:
    source = setup.data_dir
    if setup.wal_dir:
        cause = f"etcd on {ctx.node} has a separate wal-dir, which Nodeyard cannot move."
        yield Failure(cause, "Move etcd to other hosts instead, with the external layout.")
    if ctx.facts.has(f"{target}/member"):
        yield Failure(f"{ctx.node} already has etcd data in {target}.", f"Move {target}/member elsewhere.")
    if len(set(ctx.shell.read(script("file-systems", folders=f"{source}\n{target}")).split())) > 1:
        cause = f"{source} and {target} on {ctx.node} are on different disks, so etcd would leave its disk."
        yield Failure(
            cause, f"Mount the disk of {source} at {target} too, with `mount --bind` and in /etc/fstab."
        )


def _advertises_its_address(ctx: Context) -> Iterator[Failure]:
    """At every upgrade, kubeadm gives a stacked member the address of the API server."""
    advertised = static_pods.api_server(ctx.facts).flags.get("advertise-address")
    if advertised not in (None, addresses.peer_address(ctx)):
        cause = f"The API server on {ctx.node} advertises {advertised}, which a stacked member must use too."
        yield Failure(cause, f"Set node_ip on {ctx.node} to {advertised}.")


def _has_room_for_pod(ctx: Context) -> Iterator[Failure]:
    yield from addresses.ports_are_free(ctx, install.PORTS)
    for path in filter(ctx.facts.has, (f"{paths.STACKED_ETCD_DATA}/member", paths.ETCD_MANIFEST)):
        yield Failure(
            f"{ctx.node} already has {path}, but no member of this etcd.", f"Move {path} elsewhere."
        )
