"""Preflight checks that a host can be a control-plane node, and that the cluster can take another one."""

from collections.abc import Iterator
from functools import partial

from provisioning.errors import Failure
from provisioning.remote import etcd, paths
from provisioning.state import membership
from provisioning.state.layout import ClusterLayout
from provisioning.state.registration import Registration
from provisioning.state.versions import minor
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.cluster_access import split_endpoint
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import missing_paths
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.control_plane import join, reset
from provisioning.steps.etcd import health, member_changes, snapshots, topology
from provisioning.steps.host import addresses

PORTS = (6443, 10257, 10259)
CPUS, MEMORY_MIB = 2, 1700


def host(registration: Registration, *, stacked: bool) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        facts, node = ctx.facts, ctx.node
        if facts.has(paths.API_SERVER_MANIFEST) or facts.has(paths.UNFINISHED):
            return
        if membership.is_joined(facts):
            yield Failure(f"{node} has already joined as a worker.", f"Run `reset` on {node} first.")
        ignored = {name.lower() for name in registration.ignore_preflight_errors}
        lacks = {"NumCPU": facts.cpus < CPUS, "Mem": (facts.memory_mib or MEMORY_MIB) < MEMORY_MIB}
        for check in (
            name for name, lacking in lacks.items() if lacking and not ignored & {name.lower(), "all"}
        ):
            yield Failure(
                f"{node} has less than the {CPUS} CPUs and {MEMORY_MIB} MiB of memory that a control-plane "
                "node needs.",
                f"Give the machine more resources, or add {check} to ignore_preflight_errors.",
            )
        yield from addresses.ports_are_free(ctx, (*PORTS, *((etcd.CLIENT_PORT, etcd.PEER_PORT) * stacked)))
        if stacked and (facts.has(f"{paths.STACKED_ETCD_DATA}/member") or facts.has(reset.STACKED_MANIFEST)):
            yield Failure(
                f"{node} already has etcd data in {paths.STACKED_ETCD_DATA}, or an etcd manifest.",
                f"Move {paths.STACKED_ETCD_DATA}/member and {reset.STACKED_MANIFEST} elsewhere.",
            )
        addresses.peer_address(ctx, registration.node_ip)

    return inspect


def for_join(registration: Registration, layout: ClusterLayout) -> list[Inspection]:
    stacked = layout.is_stacked

    def network(ctx: Context) -> Iterator[Failure]:
        if stacked:
            yield from member_changes.peers_reach_each_other(ctx, registration.node_ip)
        else:
            now = health.read(ctx.etcd)
            yield from addresses.reaches(ctx, [split_endpoint(url) for url in now.endpoints.values()])

    return [
        host(registration, stacked=stacked),
        virtual_ip.API.can_be_held(layout.virtual_ip),
        topology.layout_is(layout),
        partial(_cluster_can_grow, stacked=stacked),
        network,
        *([snapshots.storage_is_usable] if stacked else []),
    ]


def _cluster_can_grow(ctx: Context, *, stacked: bool) -> Iterator[Failure]:
    if membership.has_finished_joining(ctx.facts):
        return
    stored, peer = kubeadm_config.read(ctx.kube), ctx.etcd.through
    if membership.needs_take_over(ctx.facts_of(peer)) or kubeadm_config.has_other_folder(stored):
        yield Failure(
            f"The control plane on {peer} was set up by another installer, such as Kubespray.",
            membership.take_over(ctx.cluster),
        )
        return
    if not stored.get("controlPlaneEndpoint"):
        yield Failure(
            f"{ctx.cluster} has no controlPlaneEndpoint, so it can have only one control-plane node.",
            "Set controlPlaneEndpoint in kubeadm-config, and add that address to the API server's "
            "certificate.",
        )
    gates = stored.get("featureGates") or {}
    if stacked and not gates.get("EtcdLearnerMode", minor(ctx.version) >= 29):
        yield Failure(
            "kubeadm would add the etcd member as a voting member, so etcd could lose its quorum if the "
            "member failed to start.",
            "Enable EtcdLearnerMode in the featureGates of kubeadm-config. "
            "That needs Kubernetes 1.27 or later.",
        )
    yield from topology.survey(ctx, health.read(ctx.etcd)).disagreements()
    try:
        copied = join.read_shared_files(ctx)
    except Failure as problem:
        yield problem
        return
    for path in missing_paths(ctx.shell, kubeadm_config.mounted_paths(stored, copied)):
        yield Failure(
            f"{ctx.node} lacks {path}, which the control plane's pods mount.", f"Copy that path from {peer}."
        )
