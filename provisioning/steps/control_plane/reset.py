"""Resetting a control-plane node. A stacked etcd member is removed, and any other member keeps running."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from provisioning.engine.changes import Change
from provisioning.errors import Failure, Unreachable
from provisioning.remote import paths
from provisioning.remote.etcd import Member
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.layout import ClusterLayout
from provisioning.state.objects import addresses_of
from provisioning.steps.api_server import readiness, virtual_ip
from provisioning.steps.base.changes import delete_files
from provisioning.steps.base.cluster_access import control_planes_of, split_endpoint
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Inspection, Preflight
from provisioning.steps.control_plane import colocated_etcd
from provisioning.steps.etcd import health, member_setup, snapshots, topology
from provisioning.steps.etcd.health import Health
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.etcd.members import RemoveMember
from provisioning.steps.etcd.quorum import KeepsQuorum, MemberChange
from provisioning.steps.host.containers import Container, running
from provisioning.steps.host.network_leftovers import CleanNetwork
from provisioning.steps.kubeadm.reset import KubeadmReset, StopRemainingPods, manifests_on
from provisioning.steps.node import drain, node_reset, reset_safety
from provisioning.steps.node.cordon import Cordon
from provisioning.steps.node.own_node import find_own_node, is_claimed
from provisioning.steps.openyurt import revert

STACKED_MANIFEST = f"{paths.MANIFESTS}/etcd.yaml"


def inspections(layout: ClusterLayout, *, force: bool, host_gone: bool) -> list[Inspection]:
    on_host: list[Inspection] = [
        node_reset.host_matches_inventory,
        _was_set_up_by_kubeadm,
        partial(_etcd_is_safe, stacked=layout.is_stacked),
        reset_safety.drain_frees_volumes,
    ]
    return [
        *([] if host_gone else on_host),
        partial(_others_can_serve, address=layout.virtual_ip),
        topology.layout_is(layout),
        *([] if force else [drain.budgets_can_allow]),
        *([snapshots.storage_is_usable, _member_is_dead_too] if layout.is_stacked else []),
    ]


def steps(layout: ClusterLayout, *, force: bool, host_gone: bool) -> list[Step]:
    stacked = layout.is_stacked
    remove = snapshots.with_snapshot(RemoveMember(departing_member)) if stacked else []
    if host_gone:
        return [
            node_reset.ConfirmHostIsDead(),
            Cordon(),
            drain.Drain(force=force),
            *remove,
            node_reset.DeleteNode(),
        ]
    return [
        *node_reset.drain_steps(force=force),
        *revert.revert_steps_before_reset(),
        virtual_ip.Release(virtual_ip.API),
        *remove,
        ResetControlPlane(stacked=stacked),
        StopPodsButEtcd(),
        node_reset.DeleteNode(),
        CleanNetwork(),
        VerifyControlPlaneGone(),
    ]


def steps_to_undo_join(layout: ClusterLayout) -> list[Step]:
    return [
        Preflight(*inspections(layout, force=False, host_gone=False)),
        KeepsQuorum(partial(change, stacked=layout.is_stacked)),
        *steps(layout, force=False, host_gone=False),
    ]


def departing_member(ctx: Context, now: Health) -> Member | None:
    # A dead machine may have the same address as its replacement, whose member must stay.
    return topology.member_on(ctx, now) if is_claimed(ctx) else None


def change(ctx: Context, now: Health, *, stacked: bool) -> MemberChange:
    return MemberChange(leaving=departing_member(ctx, now) if stacked else None)


def _was_set_up_by_kubeadm(ctx: Context) -> Iterator[Failure]:
    if membership.needs_take_over(ctx.facts):
        yield Failure(
            f"The control plane on {ctx.node} was set up by another installer, such as Kubespray.",
            membership.take_over(ctx.node),
        )


def _etcd_pods(ctx: Context) -> list[MemberSetup]:
    return [found for _, found in member_setup.on_host(ctx) if found.manifest]


def _etcd_is_safe(ctx: Context, *, stacked: bool) -> Iterator[Failure]:
    pods = [found.manifest for found in _etcd_pods(ctx)]
    return reset_safety.etcd_is_safe(ctx, handled=[STACKED_MANIFEST] if stacked else pods)


def _member_is_dead_too(ctx: Context) -> Iterator[Failure]:
    if ctx.inputs.host_gone:
        now = health.read(ctx.etcd)
        if (member := departing_member(ctx, now)) and member.member_id in now.statuses:
            yield Failure(
                f"host_gone is set, but the etcd member on {ctx.node} still responds.",
                "Start the run again without host_gone.",
            )


def _others_can_serve(ctx: Context, *, address: str) -> Iterator[Failure]:
    node, endpoint = find_own_node(ctx), split_endpoint(ctx.cluster.endpoint)[0]
    own = {ctx.node.address, ctx.node.kubernetes_name, *ctx.node.node_ip.split(",")}
    own.update(addresses_of(node, "InternalIP", "Hostname") if node else ())
    with ctx.visiting(ctx.etcd.through):
        resolved = set(ctx.shell.read(script("resolve", name=endpoint)).decode(errors="replace").split())
    if is_claimed(ctx) and (resolved or {endpoint}) <= own:
        yield Failure(
            f"All nodes reach {ctx.cluster} at {endpoint}, which is the address of {ctx.node}.",
            "Move the cluster's endpoint to a load balancer first.",
        )
    for other in [other for other in control_planes_of(ctx, ctx.cluster) if other != ctx.node]:
        with suppress(Unreachable), ctx.visiting(other):
            can_hold = not address or ctx.facts.units[virtual_ip.API.unit].active
            if can_hold and ctx.facts.has(paths.API_SERVER_MANIFEST) and not readiness.why_not_ready(ctx):
                return
    also = f" and a running keepalived for {address}" if address else ""
    yield Failure(
        f"No other control-plane node of {ctx.cluster} has a ready API server{also}.",
        "Join or fix another control-plane node first.",
    )


class ResetControlPlane(KubeadmReset):
    def __init__(self, *, stacked: bool) -> None:
        self.stacked = stacked

    def has_work(self, ctx: Context) -> bool:
        return (
            super().has_work(ctx)
            or ctx.facts.has(paths.UNFINISHED)
            or ctx.facts.has(paths.API_SERVER_MANIFEST)
        )

    def kept(self, ctx: Context) -> list[MemberSetup]:
        return [] if self.stacked else _etcd_pods(ctx)

    def data_to_delete(self, ctx: Context) -> str:
        member = [found for found in _etcd_pods(ctx) if self.stacked and found.manifest == STACKED_MANIFEST]
        return member[0].data_dir if member else ctx.outputs(self).get("data_dir", "")

    def planned_changes(self, ctx: Context) -> list[Change]:
        if not (kept := self.kept(ctx)):
            data, says = self.data_to_delete(ctx), "Delete the etcd member's data in {target}"
            wipe = [Change("delete-etcd-data", data, says=says, destructive=True)] if data else []
            return [*super().planned_changes(ctx), *wipe]
        kept_paths = colocated_etcd.paths_of(kept)
        says = (
            "Reset the host without `kubeadm reset`, which would destroy its etcd member:\n{note}"
            "Stop the kubelet, and run etcd-kubelet.service in its place until the next join\n"
            "Delete the rest of {target}, except {target}/etcd\n"
            "Delete the kubelet's settings and certificates, and the kubeconfigs in /etc/kubernetes"
        )
        keeping = "".join(f"Keep {path}\n" for path in kept_paths)
        return [
            Change(
                "reset-around-etcd",
                paths.PKI,
                new=kept_paths,
                says=says,
                headline="Reset the host and keep its etcd member",
                note=keeping,
                destructive=True,
            ),
            *self.pods(ctx, spared=_pod_names(ctx, kept)),
            *delete_files(path for path in manifests_on(ctx) if path not in kept_paths),
        ]

    def dangers_to_etcd(self, ctx: Context) -> Iterator[Failure]:
        yield from _etcd_is_safe(ctx, stacked=self.stacked)
        if self.stacked and (member := health.read(ctx.etcd).at(*ctx.facts.addresses)):
            yield Failure(
                f"The member {member} on {ctx.node} has not been removed from etcd.",
                "Start a new `reset` run.",
            )

    def command(self, ctx: Context) -> Script:
        kept, data_dir = self.kept(ctx), ctx.remember(data_dir=self.data_to_delete(ctx))["data_dir"]
        reset = colocated_etcd.reset_around(ctx, kept) if kept else super().command(ctx)
        forget = script("forget-control-plane", unfinished=paths.UNFINISHED, data_dir=data_dir)
        return Script(reset.name, reset.text + forget.text)


def _pod_names(ctx: Context, pods: list[MemberSetup]) -> set[str]:
    return {f"{found.pod}-{ctx.node.kubernetes_name}" for found in pods}


class StopPodsButEtcd(StopRemainingPods):
    def chosen(self, ctx: Context) -> list[Container]:
        spared = _pod_names(ctx, _etcd_pods(ctx))
        return [container for container in running(ctx) if container.pod not in spared]


class VerifyControlPlaneGone(node_reset.VerifyGone):
    def unmet(self, ctx: Context) -> str:
        if unmet := super().unmet(ctx):
            return unmet
        if ctx.facts.owns(endpoint := split_endpoint(ctx.cluster.endpoint)[0]):
            return (
                f"The host still has the cluster's address {endpoint}. "
                "Remove that address from its network interface."
            )
        if readiness.running_flags(ctx):
            return "The API server is still running on the host."
        now = health.read(ctx.etcd)
        member = now.at(*ctx.facts.addresses)
        was_harmed = member and not now.is_healthy(member) and _etcd_pods(ctx)
        return f"The etcd member {member} does not respond." if was_harmed else ""
