from collections.abc import Iterator

from controlplane.errors import Refusal
from nodes.models import JOINED, Cluster, HubForm, Node, NodeRole
from provisioning.engine.batches import Rules
from provisioning.engine.models import Run
from provisioning.state.hub_setup import HubSetup
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.distributions import KUBEADM
from provisioning.steps.drift import kubelet
from provisioning.steps.drift.aspects import Desired
from provisioning.steps.host.host_preflight import api_is_reachable
from provisioning.steps.openyurt import convert
from provisioning.steps.settings import endpoint
from provisioning.workflows.base.offers import NodePage, Offer, Place
from provisioning.workflows.base.on_members import BatchTargets, MemberScope, OnMembers
from provisioning.workflows.base.params import Params


class ReconnectScope(MemberScope, frozen=True):
    hub: HubSetup | None = (
        None  # set if YurtHub runs in a pod that Nodeyard made, whose spec has the endpoint
    )


class Reconnect(OnMembers[Params, ReconnectScope]):
    """Point workers at the cluster's endpoint after a recovery, and wait until they report. `recover` starts
    this by itself. Running pods are not restarted, except for kube-proxy.
    """

    name = "reconnect"
    scope = ReconnectScope
    needs_kubeadm = True
    blocks_earlier_runs = False
    batch_rules = Rules(parallelism=25)

    def for_cluster(self, params: Params, cluster: Cluster) -> BatchTargets:
        return list(cluster.nodes.filter(role=NodeRole.WORKER, state__in=JOINED).order_by("name"))

    def make_scope(self, params: Params, nodes: list[Node], cluster: Cluster | None) -> ReconnectScope:
        (node,) = nodes
        assert cluster
        if node.role != NodeRole.WORKER:
            raise Refusal(f"{node} is not a worker.", f"Leave out {node}.", field="nodes")
        desired = Desired.of(node, cluster)
        is_as_desired = node.state == node.mode and not (node.unchecked_edits or desired.is_wired_by_others)
        is_pod = is_as_desired and desired.hub and desired.hub.form != HubForm.SERVICE
        return ReconnectScope(**MemberScope.fields_for(nodes, cluster), hub=desired.hub if is_pod else None)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, NodePage) and place.is_joined and not place.is_control_plane:
            node = place.subject
            if node.cluster and node.cluster.former_endpoints and not node.ready:
                yield Offer("Reconnect")

    def steps(self, params: Params, scope: ReconnectScope, run: Run) -> list[Step]:
        return [
            Preflight(kubelet.is_joined, api_is_reachable),
            *endpoint.steps(),
            kubelet.Register(),
            endpoint.SendsHeartbeats(),
            *(convert.steps_for(scope.hub, KUBEADM) if scope.hub else []),
        ]
