"""Checking that the API server reaches a node's kubelet, as `kubectl logs` and `kubectl exec` need."""

import re

from nodes.models import Mode
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.state.kubelets.base import KUBELET_PORT
from provisioning.state.objects import addresses_of, api_server_addresses
from provisioning.steps.base.context import Context, Step
from provisioning.steps.diagnosis.cause import quoted
from provisioning.steps.node.readiness import awaits_pod_network

PATIENCE_SECONDS = 12
NO_ROUTE = re.compile("no response|timeout|no route|unreachable")


class KubeletIsReachable(Step):
    name = "kubelet-reachable"
    title = "Check that the API server reaches the kubelet"
    makes_changes = False

    def __init__(self, was_edge: bool) -> None:
        self.was_edge = was_edge

    def verdict(self, ctx: Context) -> Verdict:
        return self.forecast() if ctx.planning else super().verdict(ctx)

    def check(self, ctx: Context) -> Verdict:
        status, text = ctx.kube.from_kubelet(f"{ctx.node_path}/proxy/healthz")
        if status == 200 or not membership.is_joined(ctx.facts):
            return Done()
        node, said = ctx.node_object(), quoted(text.removeprefix("error trying to reach service: "))
        if node and (excuse := self._excuse(ctx, node, status, said)):
            return Done(
                f"Nodeyard has not verified that the API server reaches the kubelet of {ctx.node} "
                f"({said}). {excuse}"
            )
        return Needed(found=(node, said))

    def _excuse(self, ctx: Context, node: Object, status: int | None, said: str) -> str:
        if status == 403:
            return "The cluster does not allow that request."
        if awaits_pod_network(ctx, node):
            return "The cluster has no pod network yet."
        is_edge = self.was_edge or ctx.node.mode == Mode.EDGE
        if is_edge and NO_ROUTE.search(said) and not _shares_network_with_api_server(ctx, node):
            return (
                "That is normal for an edge site behind NAT, "
                "where `kubectl logs` needs a tunnel such as Raven."
            )
        return ""

    def apply(self, ctx: Context, node: Object | None, said: str) -> None:
        if ctx.waited < PATIENCE_SECONDS:
            raise Wait("the API server to reach the kubelet", 10 * PATIENCE_SECONDS, "Resume the run.")
        address = next(iter(addresses_of(node, "InternalIP", "ExternalIP") if node else ()), "no address")
        raise Failure(
            f"The API server cannot reach the kubelet of {ctx.node} at {address}, "
            f"so `kubectl logs` and `kubectl exec` would fail: {said}.",
            _remedy(said),
        )


def _shares_network_with_api_server(ctx: Context, node: Object) -> bool:
    own = {ctx.facts.interface_towards(one) for one in addresses_of(node, "InternalIP", "ExternalIP")} - {""}
    return any(ctx.facts.interface_towards(one) in own for one in api_server_addresses(ctx.kube))


def _remedy(said: str) -> str:
    if re.search("tls|x509", said):
        return (
            "Check the kubelet's serving certificate, and `kubectl get csr` for a pending request. "
            "Then resume the run."
        )
    if "Unauthorized" in said:
        return "Check that the kubelet's clientCAFile has the cluster's CA, and resume the run."
    return (
        f"Open port {KUBELET_PORT} to the control-plane nodes, and resume the run. "
        "If a worker's address is wrong, edit the node's node_ip and run `configure`."
    )
