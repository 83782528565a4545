"""The Node's annotation that names its container runtime. kubeadm cannot upgrade a node without it."""

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths
from provisioning.remote.kube import Object
from provisioning.state import runtime
from provisioning.state.objects import annotations_of
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.step_groups import JoinsCluster

ANNOTATION = "kubeadm.alpha.kubernetes.io/cri-socket"


class CriSocket(Step):
    """kubeadm sets the annotation last, so a host whose join was interrupted can be a node without it."""

    name = "cri-socket"
    title = "Name the container runtime on the Node, if kubeadm has not"

    def check(self, ctx: Context) -> Verdict:
        # With an instance configuration, kubeadm reads the socket from that file.
        if (
            ctx.cluster.is_k3s
            or ctx.will_change(JoinsCluster)
            or ctx.facts.has(paths.KUBELET_INSTANCE_CONFIG)
        ):
            return Done()
        node = ctx.node_object()
        if node is None or ANNOTATION in annotations_of(node):
            return Done()
        return Needed([Change("set-annotation", ANNOTATION, says="+annotation {target}")], found=(node,))

    def apply(self, ctx: Context, node: Object) -> None:
        socket = runtime.kubelet_endpoint(ctx.facts) or runtime.of(ctx.facts).socket
        ctx.kube.patch(ctx.node_path, node, {"metadata": {"annotations": {ANNOTATION: socket}}})
