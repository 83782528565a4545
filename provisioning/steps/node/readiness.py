"""Reading whether a node is Ready."""

from collections.abc import Sequence
from contextlib import suppress

from nodes.models import JOINED, NodeRole
from provisioning.engine.step import Done, StepRef, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.state.objects import CONTROL_PLANE, is_ready, lacks_network, ready_condition
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.kinds import WaitUntil
from provisioning.steps.base.observations import Readiness
from provisioning.steps.base.step_groups import JoinsCluster
from provisioning.steps.diagnosis import explain
from provisioning.steps.diagnosis.waiting import explained
from provisioning.steps.host import cni


def read(ctx: Context) -> Readiness | None:
    """Return the node's readiness, or None if it has no Node to read. The host need not be reachable."""
    node, facts = ctx.node, ctx.seen.get(ctx.node.pk)
    is_joined = membership.is_joined(facts) if facts else node.state in JOINED
    in_cluster = node.cluster_id and node.cluster_id == ctx.run.cluster_id and ctx.cluster.admin_certificate
    if node.role == NodeRole.ETCD or not (is_joined and in_cluster):
        return None
    if node.pk not in ctx.readiness:
        with suppress(Failure):  # `node_object` records the error in `ctx.readiness`
            ctx.node_object()
    found = ctx.readiness[node.pk]
    if facts and (found.ready or (found.error and node.is_member)):
        ctx.readiness[node.pk] = Readiness.of_stopped_kubelet(facts) or found
    return ctx.readiness[node.pk]


class ReadReadiness(Step):
    name = "readiness"
    title = "Check whether the node is Ready"
    makes_changes = False
    always_runs = repeats_on_resume = True

    def check(self, ctx: Context) -> Verdict:
        found = None if ctx.lease.cancel_requested else read(ctx)
        if found is None:
            return Done()
        if found.error:
            return Done(f"The readiness of {ctx.node} is unknown. {found.error}")
        if found.ready is None:
            return Done(f"{ctx.cluster} has no Node named {ctx.node.kubernetes_name}.")
        return Done() if found.ready else Done(f"{ctx.node} is NotReady: {found.message}")


def explained_for_node(ctx: Context, wait: Wait) -> Wait:
    """Return the wait with the reason why the node is not Ready. Fail if waiting will not help."""
    return explained(ctx, wait, lambda: explain.why_not_ready(ctx, ctx.node_object()))


def awaits_pod_network(ctx: Context, node: Object) -> bool:
    """Whether the Node is NotReady only because the whole cluster has no pod network yet."""
    blueprint = ctx.inputs.blueprint and ctx.blueprint
    if ctx.cluster.is_k3s or not lacks_network(node) or (blueprint and blueprint.pod_network != "none"):
        return False
    control_planes = ctx.kube.list("/api/v1/nodes", labelSelector=CONTROL_PLANE)
    return not any(map(is_ready, control_planes)) and cni.read(ctx).has_no_network


UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"


class NodeReady(WaitUntil):
    name = "node-ready"
    title = "Wait for the node to be Ready"
    what = "the node to be Ready"
    remedy = "Check the pod network and `journalctl -u kubelet` on the host, then resume the run."
    depends_on: Sequence[StepRef] = [JoinsCluster]

    def unmet(self, ctx: Context) -> str:
        return self.why_not_ready(ctx, ctx.node_object())

    def apply(self, ctx: Context, status: str) -> None:
        raise explained_for_node(ctx, Wait(self.what, ctx.timeout, self.remedy, status=status))

    def why_not_ready(self, ctx: Context, node: Object | None) -> str:
        if node is None:
            return "The kubelet has not registered the Node."
        message = ready_condition(node).get("message", "no status yet")
        return "" if is_ready(node) or awaits_pod_network(ctx, node) else f"The Node reports: {message}."

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        node = ctx.node_object() if isinstance(verdict, Done) else None
        if node and awaits_pod_network(ctx, node):
            return Done(f"{ctx.node} stays NotReady until a pod network is installed in {ctx.cluster}.")
        if node and any(taint["key"] == UNINITIALIZED for taint in node["spec"].get("taints", [])):
            return Done(
                f"The node still has the taint {UNINITIALIZED}, so no workloads are scheduled on it "
                "until the cloud controller manager has initialized it."
            )
        return verdict
