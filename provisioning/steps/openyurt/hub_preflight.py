"""Preflight checks for converting a node to OpenYurt, and for reverting it."""

from collections.abc import Iterator

from nodes import releases
from nodes.models import Mode
from provisioning.errors import Failure
from provisioning.remote import paths, pki
from provisioning.state import hub_on_host, hub_setup, membership, runtime
from provisioning.state.hub_setup import HubSetup
from provisioning.state.kubelets import command_line, config_file
from provisioning.state.objects import is_ready
from provisioning.state.unit_environment import IN_UNIT
from provisioning.state.versions import minor, numbers
from provisioning.steps.base.context import Context
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.host import kernel, kubelet_in_effect
from provisioning.steps.openyurt import node_labels, node_pool
from provisioning.steps.openyurt.hub.health import HEALTH_PORT, PROXY_PORT

# YurtHub lists and watches these resources as the node, and never becomes ready without them.
HUB_READS = (("apps.openyurt.io", "nodepools"), ("", "configmaps"))
# From Kubernetes 1.35, clients list by streaming a watch, to which an offline YurtHub sends no events.
FIRST_WITH_WATCH_LIST, LAST_WITHOUT_WATCH_LIST = (1, 35), (1, 7)


def setup_is_valid(setup: HubSetup) -> Inspection:
    """Validate the setup again, because the cluster's settings may have changed since the request."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        for _, cause, remedy in setup.problems(ctx.cluster, ctx.facts.kubelet_version):
            yield Failure(cause, remedy)

    return inspect


def cluster_checks(mode: str, pool: str) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        yield from cluster_supports(mode, pool, ctx.node.kubernetes_name)(ctx)
        yield from node_labels.may_move_to(pool)(ctx)
        yield from node_labels.no_conversion_under_way(ctx)

    return inspect


def cluster_supports(mode: str, pool: str, node_name: str = "new") -> Inspection:
    """Check the cluster's NodePool CRD, the pool and YurtHub's RBAC rules. This needs no host."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        if ctx.inputs.brings_openyurt(ctx):
            return
        cluster = ctx.cluster
        is_new = hub_setup.is_service_release(cluster.yurthub_version)
        watched = node_pool.POOL_VERSION if is_new else node_pool.OLDER_POOL_VERSION
        if not node_pool.is_served(ctx, watched):
            missing = node_pool.no_crd(ctx, watched)
            is_older = is_new and node_pool.is_served(ctx, node_pool.OLDER_POOL_VERSION)
            remedy = (
                "Upgrade yurt-manager to v1.7, with `upgrade-openyurt` if Nodeyard installed it, "
                "or set the cluster's yurthub_version to the version of yurt-manager."
            )
            yield Failure(missing.cause, remedy) if is_older else missing
        elif (found := node_pool.find(ctx, pool)) and node_pool.mode_of(found) != mode:
            yield Failure(
                f"The NodePool {pool} is not for {mode} nodes.", f"Set pool to a NodePool for {mode} nodes."
            )
        if denied := denied_reads(ctx, node_name):
            yield Failure(
                f"The RBAC rules for YurtHub are missing in {cluster}: "
                f"nodes are not allowed to list and watch {', '.join(denied)}.",
                node_pool.INSTALL,
            )

    return inspect


def denied_reads(ctx: Context, node_name: str = "new") -> list[str]:
    return [resource for group, resource in HUB_READS if not _may_watch(ctx, node_name, group, resource)]


def _may_watch(ctx: Context, node_name: str, group: str, resource: str) -> bool:
    user = {"user": f"system:node:{node_name}", "groups": ["system:nodes", "system:authenticated"]}
    namespace = ctx.cluster.yurthub_args.get("namespace", "kube-system") if resource == "configmaps" else ""
    about = {"group": group, "resource": resource, "namespace": namespace}
    reviews = ({"spec": user | {"resourceAttributes": about | {"verb": verb}}} for verb in ("list", "watch"))
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return all(ctx.kube.post(path, review)["status"]["allowed"] for review in reviews)


def runtime_and_hub_are_supported(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    if membership.is_joined(facts) and not runtime.is_known(facts):
        yield Failure(
            f"{ctx.node} uses neither containerd nor CRI-O, so Nodeyard cannot restart its containers.",
            "Use OpenYurt's own tools on this node, or switch the node to containerd or CRI-O.",
        )
    if hub_on_host.has_unmanaged_hub(facts) and not ctx.run.changed:
        yield Failure(
            f"{ctx.node} runs a YurtHub that Nodeyard cannot manage. It is not yurthub.service, "
            "a static pod, or a pod of a DaemonSet that Nodeyard created.",
            "Remove that YurtHub with whatever started it. For example, remove the node from its DaemonSet.",
        )


def host_checks(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    has_hub = facts.hubs or not facts.units["yurthub"].stopped
    if not has_hub and (taken := sorted({PROXY_PORT, HEALTH_PORT} & facts.listening)):
        yield Failure(
            f"Another process on {ctx.node} already listens on port {taken[0]}, which YurtHub needs.",
            "Stop that process. `ss -ltnp` on the host shows which one it is.",
        )
    uses_dummy = ctx.cluster.yurthub_args.get("enable-dummy-if", "true").lower() not in ("false", "f", "0")
    if uses_dummy and not has_hub and not kernel.can_load(ctx, "dummy"):
        yield Failure(
            f"The kernel of {ctx.node} has no dummy network interfaces, which YurtHub uses to serve pods.",
            "Install the kernel module dummy. Or set enable-dummy-if to false in the cluster's yurthub_args, "
            "but then only pods on the host's network can reach YurtHub.",
        )
    arguments = kubelet_in_effect.arguments_after_join(ctx, {"kubeconfig": paths.HUB_KUBECONFIG})
    winner = command_line.flags_of(arguments).get("kubeconfig")
    if winner and winner.source not in (paths.KUBELET_FLAGS, IN_UNIT) and not ctx.cluster.is_k3s:
        cause = f"{winner.source} on {ctx.node} sets --kubeconfig, so the kubelet would bypass YurtHub."
        yield Failure(cause, "Remove --kubeconfig from that file.")


def can_restart_offline(setup: HubSetup) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        hub, kubelet = ctx.cluster.yurthub_version, ctx.facts.kubelet_version or ctx.version
        is_affected = (
            numbers(kubelet) >= FIRST_WITH_WATCH_LIST and numbers(hub)[:2] <= LAST_WITHOUT_WATCH_LIST
        )
        if setup.mode != Mode.EDGE or not setup.redirects or not is_affected:
            return
        if membership.is_joined(ctx.facts):
            gates = kubelet_in_effect.settings(ctx).value_of("feature-gates")
        else:
            gates = kubelet_in_effect.after_join(ctx, "feature-gates")
        if not config_file.satisfies("feature-gates", gates or "none", "WatchListClient=false"):
            yield Failure(
                f"A {kubelet} kubelet could not restart offline behind YurtHub {hub}, "
                "which does not serve its streamed lists from the cache.",
                "Set feature-gates to WatchListClient=false in the cluster's kubelet_args before the "
                "node joins, "
                "or use a later YurtHub.",
            )

    return inspect


def version_warning(ctx: Context) -> str:
    hub, kubelet = ctx.cluster.yurthub_version, ctx.facts.kubelet_version or ctx.version
    newest = releases.OPENYURT_SUPPORTS.get(numbers(hub)[:2])
    if newest is None or minor(kubelet) <= newest:
        return ""
    return (
        f"OpenYurt {hub} supports Kubernetes only up to v1.{newest}, "
        f"and the kubelet of {ctx.node} is {kubelet}."
    )


def is_member(ctx: Context) -> Iterator[Failure]:
    facts, kubelet = ctx.facts, membership.kubelet_of(ctx.facts)
    if not kubelet.is_joined:
        yield Failure(
            f"{ctx.node} has not joined a cluster.",
            "Run `join`. With mode set to edge or cloud, it also converts the node.",
        )
        return
    node, is_current = ctx.node_object(), pki.is_current(kubelet.certificate)
    may_be_not_ready = kubelet.wirings or ctx.run.changed or not (is_current or kubelet.is_k3s)
    if node is None or not (is_ready(node) or may_be_not_ready):
        yield Failure(
            f"{ctx.node} is not a Ready node of {ctx.cluster}.",
            f"Find the cause with `kubectl describe node {ctx.node.kubernetes_name}`, and fix it first.",
        )
    if kubelet.is_k3s:
        return
    if membership.needs_take_over(facts):
        cause = f"The kubelet of {ctx.node} does not read its flags from {paths.KUBELET_FLAGS}."
        yield Failure(cause, membership.take_over(ctx.node))
    elif not facts.has(paths.KUBELET_FLAGS):
        yield Failure(
            f"{ctx.node} has no {paths.KUBELET_FLAGS}.", "Run `repair`, or put the file back by hand."
        )
    if is_current and not facts.has(paths.KUBELET_CERTIFICATE):
        cause = f"The kubelet of {ctx.node} has no {paths.KUBELET_CERTIFICATE}, which YurtHub needs."
        yield Failure(cause, "Set rotateCertificates to true in the kubelet's configuration.")
