"""Why a node cannot be converted or reverted."""

import re
from collections.abc import Iterator

from django.utils import timezone

from nodes.validators import POOL_LABEL
from provisioning.errors import Failure
from provisioning.remote import paths, pki
from provisioning.steps import membership
from provisioning.steps.context import Context
from provisioning.steps.hub import HEALTH_PORT, PROXY_PORT
from provisioning.steps.kinds import Inspection
from provisioning.steps.node_pool import POOL_API, pool_path, pool_type
from provisioning.steps.objects import is_ready, labels_of

OLDEST_HUB = (1, 7)
# What the hub lists and watches as the node, and is never ready without.
HUB_READS = (("apps.openyurt.io", "nodepools"), ("", "configmaps"))
CHARTS = "https://openyurtio.github.io/openyurt-helm"


def _helm_command(chart: str) -> str:
    return f"`helm install {chart} {chart} --repo {CHARTS} -n kube-system`"


def cluster_side(mode: str, pool: str) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        yield from cluster_can_take(mode, pool, ctx.node.kubernetes_name)(ctx)
        current = labels_of(ctx.node_object() or {"metadata": {}}).get(POOL_LABEL, pool)
        if current != pool:
            yield Failure(f"{ctx.node} is in the NodePool {current}.", f"Revert it before it goes to {pool}.")

    return inspect


def cluster_can_take(mode: str, pool: str, node_name: str = "new") -> Inspection:
    """This much can be told before there is a host."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        cluster = ctx.cluster
        if tuple(map(int, re.findall(r"\d+", cluster.yurthub_version)[:2])) < OLDEST_HUB:
            cause = f"YurtHub {cluster.yurthub_version} does not run as a systemd service."
            yield Failure(cause, "Set the cluster's yurthub_version to v1.7.0 or later.")
        if ctx.kube.get(POOL_API) is None:
            yield Failure(
                f"{cluster} lacks the NodePool CRD (nodepools.apps.openyurt.io, v1beta2).",
                f"Install it with {_helm_command('yurt-manager')}.",
            )
        elif (found := ctx.kube.get(pool_path(pool))) and found["spec"].get("type", "Edge") != pool_type(
            mode
        ):
            yield Failure(f"The NodePool {pool} is not for {mode} nodes.", "Choose another pool.")
        if denied := [
            resource for group, resource in HUB_READS if not _may_watch(ctx, node_name, group, resource)
        ]:
            yield Failure(
                f"{cluster} lacks YurtHub's RBAC: nodes may not list and watch {', '.join(denied)}.",
                f"Install the ClusterRole yurt-hub and its binding with {_helm_command('yurthub')}.",
            )

    return inspect


def _may_watch(ctx: Context, node_name: str, group: str, resource: str) -> bool:
    user = {"user": f"system:node:{node_name}", "groups": ["system:nodes", "system:authenticated"]}
    namespace = ctx.cluster.yurthub_args.get("namespace", "kube-system") if resource == "configmaps" else ""
    reviews = (
        {
            "spec": user
            | {
                "resourceAttributes": {
                    "verb": verb,
                    "group": group,
                    "resource": resource,
                    "namespace": namespace,
                }
            }
        }
        for verb in ("list", "watch")
    )
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return all(ctx.kube.ask(path, review)["status"]["allowed"] for review in reviews)


def known_wiring(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    runtime = facts.kubelet_flags.get("container-runtime-endpoint", paths.CONTAINERD_SOCKET)
    if not (runtime.endswith("/run/containerd/containerd.sock") and facts.units["containerd"].exists):
        yield Failure(
            f"{ctx.node} does not use containerd, so containers behind YurtHub could not be restarted.",
            "Use OpenYurt's own tools on it, or move it to containerd.",
        )
    manifests = [path for path in paths.HUB_MANIFESTS if facts.has(path)]
    if manifests or membership.kubelet_kubeconfig(facts).server == membership.HUB_PROXY:
        where = manifests[0] if manifests else paths.KUBELET_KUBECONFIG
        yield Failure(
            f"{ctx.node} was wired to YurtHub by an OpenYurt release before v1.7 ({where}).",
            "Revert it with that release's tool, or reset it and join it again.",
        )


def host_side(ctx: Context) -> Iterator[Failure]:
    facts = ctx.facts
    if facts.units["yurthub"].stopped and (taken := sorted({PROXY_PORT, HEALTH_PORT} & facts.listening)):
        yield Failure(f"Something on {ctx.node} already listens on YurtHub's port {taken[0]}.", "Stop it.")
    for path in paths.KUBELET_EXTRA_FLAGS:
        if re.search(r"(?m)^[^#\n]*--kubeconfig\b", facts.files.get(path, "")):
            cause = f"{path} on {ctx.node} sets --kubeconfig, which would keep the kubelet away from YurtHub."
            yield Failure(cause, "Take it out.")


def is_member(ctx: Context) -> Iterator[Failure]:
    if not membership.is_joined(ctx.facts):
        yield Failure(f"{ctx.node} has not joined a cluster.", "Run `join`, which can convert it too.")
        return
    facts, node = ctx.facts, ctx.node_object()
    if node is None or not (
        is_ready(node) or membership.is_redirected(facts) or ctx.has_changed("redirect-kubelet")
    ):
        yield Failure(f"{ctx.node} is not a Ready node of {ctx.cluster}.", "Make it healthy first.")
    if (
        not facts.has(paths.KUBELET_FLAGS)
        or paths.KUBELET_FLAGS not in facts.units["kubelet"].environment_files
    ):
        cause = f"The kubelet of {ctx.node} does not take its flags from {paths.KUBELET_FLAGS}."
        yield Failure(cause, "Only kubelets that are wired as kubeadm does it can be converted.")
    if not facts.has(paths.KUBELET_CERTIFICATE):
        cause = f"The kubelet of {ctx.node} has no {paths.KUBELET_CERTIFICATE}, which YurtHub runs on."
        yield Failure(cause, "Switch on the kubelet's rotateCertificates.")
    yield from _valid_certificate(ctx)


def can_stand_alone(ctx: Context) -> Iterator[Failure]:
    """Without the hub, the kubelet needs its own certificate again."""
    if membership.is_redirected(ctx.facts):
        yield from _valid_certificate(ctx)


def _valid_certificate(ctx: Context) -> Iterator[Failure]:
    expiry = pki.expiry(membership.kubelet_certificate(ctx.facts))
    if expiry is None or expiry < timezone.now():
        yield Failure(
            f"The kubelet of {ctx.node} has no valid certificate.", "Reset the node and join it again."
        )
