"""Freeing the pods of a node that is off, and recording that the node has left."""

from collections.abc import Iterator

from controlplane.errors import some_of
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote.kube import Object, pod_path
from provisioning.state.objects import (
    full_name,
    in_kubernetes_namespace,
    is_control_plane,
    is_ready,
    labels_of,
)
from provisioning.state.pods import is_exempt_from_drain
from provisioning.steps.base.context import Context, Step
from provisioning.steps.node import drain
from provisioning.steps.node.inventory import RecordDeparture
from provisioning.steps.node.own_node import find_own_node

OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}


def is_worker(ctx: Context) -> Iterator[Failure]:
    if ctx.node.cluster_id != ctx.run.cluster_id:
        yield Failure(f"{ctx.node} has left {ctx.cluster}.", "Run `join` on the spare instead.")
    elif (node := find_own_node(ctx)) and is_control_plane(node):
        yield Failure(
            f"{ctx.node} is a control-plane node.", "Use `etcd-replace`, or `reset` and then `join`."
        )


def is_alive(ctx: Context) -> bool:
    """Whether a drain can still end the pods gracefully."""
    node = find_own_node(ctx)
    return node is not None and is_ready(node)


def lost_labels(ctx: Context) -> str:
    on_node = labels_of(node) if (node := find_own_node(ctx)) else {}
    own = [key for key in on_node if not (in_kubernetes_namespace(key) or "openyurt.io/" in key)]
    lost = some_of(sorted(set(own) - ctx.node.labels.keys()), 10)
    return lost and f"These labels of {ctx.node} are not in the inventory, and are not carried over: {lost}."


class FreePods(Step):
    """The taint makes Kubernetes detach the volumes at once, instead of after six minutes."""

    name = "free-pods"
    title = "Mark the Node as out of service, and delete its pods"
    irreversible = point_of_no_return = True

    def check(self, ctx: Context) -> Verdict:
        node = find_own_node(ctx)
        if node is None or ctx.saved.get("freed"):
            return Done()
        pods = [pod for pod in drain.pods_on(ctx, node) if not is_exempt_from_drain(pod)]
        taint = Change("taint-node", OUT_OF_SERVICE["key"], says="Add the taint {target}")
        return Needed([taint, *map(drain.forced_deletion, pods)], found=(node, pods))

    def apply(self, ctx: Context, node: Object, pods: list[Object]) -> None:
        others = [one for one in node["spec"].get("taints") or [] if one["key"] != OUT_OF_SERVICE["key"]]
        ctx.kube.patch(ctx.node_path, node, {"spec": {"taints": [*others, OUT_OF_SERVICE]}})
        for pod in pods:
            ctx.kube.delete(pod_path(pod), pod, gracePeriodSeconds=0)
            ctx.log(f"Deleted {full_name(pod)}.")
        ctx.save(freed=True)


class RecordReplaced(RecordDeparture):
    def __init__(self) -> None:
        super().__init__(host_gone=True)

    def check(self, ctx: Context) -> Verdict:
        node, verdict = ctx.node, super().check(ctx)
        warning = (
            f"Keep {node} off until it is reinstalled or disconnected from the cluster's network: "
            f"its kubelet could still act as the Node {node.kubernetes_name}."
        )
        warning += (
            node.managed_by and f" Also put the spare in its place in the fleet file {node.managed_by}."
        )
        return Needed(verdict.changes, warning) if isinstance(verdict, Needed) else verdict
