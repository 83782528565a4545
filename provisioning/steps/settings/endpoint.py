"""Moving a node from a former endpoint of its cluster to the current one."""

import re
from collections.abc import Sequence
from datetime import datetime

from provisioning.engine.changes import Change
from provisioning.engine.step import Verdict, needs
from provisioning.remote import paths
from provisioning.remote.declared_facts import declare
from provisioning.remote.kube import Object, pod_path
from provisioning.remote.shell import Script
from provisioning.scripts import script
from provisioning.state import kube_proxy, membership
from provisioning.state.kubelets.base import Contents
from provisioning.state.objects import annotations_of, full_name, last_heartbeat
from provisioning.state.pods import is_terminating
from provisioning.steps.base.changes import restart_kubelet
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.node.readiness import NodeReady
from provisioning.steps.openyurt.hub.redirect import KubeletHealthy

declare(files=[paths.HUB_OWN_KUBECONFIG])

# An annotation on kube-proxy's ConfigMap. A pod from before this time has the old endpoint.
MOVED_AT = "nodeyard/endpoint-moved-at"
FILES = (
    *(paths.KUBELET_KUBECONFIG, paths.HUB_OWN_KUBECONFIG),
    *(paths.HUB_UNIT, paths.HUB_DROP_IN, *paths.HUB_MANIFESTS),
)


def moved(text: str, former: Sequence[str], current: str) -> str:
    listed = "|".join(map(re.escape, former))
    return re.sub(rf"(?<=https://)({listed})(?!\d)", lambda _: current, text) if former else text


def steps() -> list[Step]:
    return [MoveEndpoint(), KubeletHealthy(MoveEndpoint, "kubelet-moved"), RestartKubeProxy()]


def _restart(ctx: Context) -> Script:
    hub = script("reload-units") + script("restart-if-active", unit="yurthub")
    return hub + membership.kubelet_of(ctx.facts).restart


class MoveEndpoint(Files):
    name = "move-endpoint"
    irreversible = True  # nothing answers at the former endpoint

    def __init__(self) -> None:
        title = "Point the kubelet and YurtHub at the cluster's endpoint"
        super().__init__(self.name, title, self._files, _restart, [restart_kubelet()])

    def _files(self, ctx: Context) -> Contents:
        found = {path: text for path in FILES if (text := ctx.facts.files.get(path))}
        return {
            path: moved(text, ctx.cluster.former_endpoints, ctx.cluster.endpoint)
            for path, text in found.items()
        }


class RestartKubeProxy(Step):
    """Node by node, because a DaemonSet's rollout would stall at the first node that is offline."""

    name = "restart-kube-proxy"
    title = "Restart kube-proxy, if it started with a former endpoint"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        moved_at = int(
            annotations_of(ctx.kube.get(kube_proxy.CONFIG_MAP) or {"metadata": {}}).get(MOVED_AT, 0)
        )
        pods = ctx.kube.list(
            "/api/v1/namespaces/kube-system/pods",
            labelSelector="k8s-app=kube-proxy",
            fieldSelector=f"spec.nodeName={ctx.node.kubernetes_name}",
        )
        old = [pod for pod in pods if _created_at(pod) < moved_at and not is_terminating(pod)]
        says = "Replace the pod {target}. Its rules stay in place meanwhile."
        return needs(
            (Change("replace-pod", full_name(pod), says=says, incidental=True) for pod in old), found=(old,)
        )

    def apply(self, ctx: Context, pods: list[Object]) -> None:
        for pod in pods:
            ctx.kube.delete(pod_path(pod), pod)


def _created_at(pod: Object) -> float:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()


class SendsHeartbeats(NodeReady):
    """After a restore, the Ready condition is the snapshot's."""

    name = "heartbeat"
    title = "Wait for a heartbeat from the node"
    what = "the node to send a heartbeat"
    depends_on = [MoveEndpoint]

    def unmet(self, ctx: Context) -> str:
        since = ctx.run.created_at.timestamp() + ctx.facts.clock_offset
        if last_heartbeat(ctx.kube, ctx.node.kubernetes_name) < since:
            return "The node has not renewed its lease."
        return super().unmet(ctx)
