"""Preflight checks for joining a host with kubeadm."""

from collections.abc import Iterator

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.state import kube_proxy, membership, runtime
from provisioning.state.kubelets.base import KUBELET_PORT
from provisioning.state.registration import Registration
from provisioning.state.versions import skew_problems
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.cluster_access import split_endpoint
from provisioning.steps.base.context import Context
from provisioning.steps.base.preflight import Inspection, can_be_planned, each_alone
from provisioning.steps.base.units import masked
from provisioning.steps.diagnosis import on_host
from provisioning.steps.host import (
    cni_plugins,
    configure_containerd,
    containerd,
    firewall,
    host_setup,
    kernel,
    overrides,
    packages,
    selinux,
)
from provisioning.steps.host.host_preflight import api_is_reachable, machine, settings
from provisioning.steps.kubeadm import kubelet_preflight
from provisioning.steps.node.node_identity import identity, name_is_free


def inspections(registration: Registration) -> list[Inspection]:
    return [identity, name_is_free, api_is_reachable, firewall.admits_cluster, *of_host(registration)]


def of_host(registration: Registration) -> list[Inspection]:
    """Return the checks that do not need an existing cluster."""
    ip_check = settings(registration.node_ip)
    can_get_runtime = can_be_planned(containerd.programs(), configure_containerd.Configure())
    return [
        host,
        units_can_start,
        packages.can_be_installed,
        can_get_runtime,
        versions,
        ip_check,
        downloadable(*host_setup.binaries()),
        kubelet_preflight.will_start_as_requested(registration),
        each_alone(
            kernel.has_bridge_filter,
            firewall.forwards_pod_traffic,
            selinux.lets_kubelet_start,
            host_setup.can_write,
            has_disk_space,
            cni_plugins.can_be_downloaded,
            overrides.find,
        ),
    ]


def units_can_start(ctx: Context) -> Iterator[Failure]:
    names = (runtime.of(ctx.facts).unit, "kubelet")
    return (masked(ctx, name) for name in names if ctx.facts.units[name].is_masked)


def has_disk_space(ctx: Context) -> Iterator[Failure]:
    if cause := on_host.full_disk(ctx, None):
        yield Failure(cause.sentence, cause.remedy)


def may_be_a_worker(ctx: Context) -> Iterator[Failure]:
    if ctx.facts.has(paths.ETCD_KUBELET_UNIT) or ctx.facts.has(paths.UNFINISHED):
        yield Failure(
            f"{ctx.node} runs an etcd member as a static pod, or has partly joined as a control-plane node.",
            f"Run `join` on {ctx.node} with role set to control-plane.",
        )


def suits_kube_proxy(ctx: Context) -> Iterator[Failure]:
    server = (
        "" if membership.is_joined(ctx.facts) else kube_proxy.local_server(ctx.kube, ctx.cluster.endpoint)
    )
    if server and split_endpoint(server)[1] not in ctx.facts.listening:
        yield Failure(
            f"kube-proxy expects a proxy at {server} on each node. "
            f"{ctx.node} has none, so Services would not work.",
            membership.take_over(ctx.cluster),
        )


def host(ctx: Context) -> Iterator[Failure]:
    facts, node = ctx.facts, ctx.node
    yield from machine(ctx)
    if KUBELET_PORT in facts.listening and not membership.trusted_ca(facts):
        yield Failure(
            f"The kubelet's port, 10250, is already in use on {node}.",
            "Stop the process that listens on it. `ss -ltnp` on the host shows which one.",
        )
    if facts.has(paths.API_SERVER_MANIFEST) and not (
        membership.is_joined(facts) or facts.has(paths.UNFINISHED)
    ):
        yield Failure(
            f"{node} still has the static pod manifests of a control plane.",
            f"Remove the files in {paths.MANIFESTS} first.",
        )


def versions(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    for program in ("kubeadm", "kubelet"):
        if program in facts.programs and program not in facts.versions:
            yield Failure(
                f"{facts.programs[program]} on {ctx.node} fails to run.",
                f"Reinstall {program}, or remove it so that Nodeyard installs it.",
            )
    # A joined node does not need kubeadm for the join, so its kubeadm may be older than the cluster.
    checked = {"kubelet"} if membership.is_joined(facts) else {"kubeadm", "kubelet"}
    found = {program: version for program, version in facts.versions.items() if program in checked}
    yield from skew_problems(str(ctx.node), ctx.version, found)
