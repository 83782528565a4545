from typing import Any

from pydantic import Field

from nodes.models import Cluster, EtcdMember, Node, NodeRole
from provisioning.engine.batches import Rules
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.state.membership import OTHER_INSTALLER
from provisioning.steps.api_server.readiness import ApiServerReady
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection, Preflight, at
from provisioning.steps.etcd import topology
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.node import node_identity
from provisioning.steps.take_over import cluster as in_cluster
from provisioning.steps.take_over import etcd, kubelet
from provisioning.workflows.base.offers import ClusterPage, NodePage, Offer, Place
from provisioning.workflows.base.on_members import BatchTargets, MemberScope, OnMembers, Part
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Host, control_planes, nodes_of

ORDER = (NodeRole.WORKER, NodeRole.CONTROL_PLANE, NodeRole.ETCD)


class TakeOverParams(Params):
    single_endpoint: bool = Field(
        False,
        description=(
            "Point kube-proxy at the cluster's endpoint even if that is the address of only one of several "
            "control-plane nodes."
        ),
    )


class TakeOverScope(MemberScope, frozen=True):
    planes: list[Host] = []  # for the cluster's run
    member_id: str = ""  # of the node's etcd member, if another installer's service runs it
    member_setup: dict[str, Any] = {}


class TakeOver(OnMembers[TakeOverParams, TakeOverScope]):
    """Turn nodes and etcd members that Kubespray or another kubeadm-based installer set up into ones that
    every workflow accepts. It goes one node at a time, keeps the kubelet's settings, and restarts no pod.
    """

    name = "take-over"
    params = TakeOverParams
    scope = TakeOverScope
    destructive = disruptive = needs_kubeadm = True  # each etcd member restarts
    batch_rules = Rules(parallelism=1, max_failures=1)

    def for_nodes(self, params: TakeOverParams, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        clusters = {node.cluster_id: node.cluster for node in nodes if node.role == NodeRole.CONTROL_PLANE}
        return [*sorted(nodes, key=lambda node: ORDER.index(node.role)), *filter(None, clusters.values())]

    def make_scope(self, params: TakeOverParams, nodes: list[Node], cluster: Cluster | None) -> TakeOverScope:
        assert cluster
        fields = MemberScope.fields_for(nodes, cluster)
        if not nodes:
            return TakeOverScope(**fields, planes=Host.list_of(control_planes(cluster)))
        for member in filter(_is_foreign, nodes[0].etcd_members.all()):
            fields |= {"member_id": member.member_id, "member_setup": member.setup}
        return TakeOverScope(**fields)

    def offers(self, place: Place) -> list[Offer]:
        if isinstance(place, NodePage) and place.is_in_service:
            members = place.subject.etcd_members.all() if place.has_etcd_member else []
            is_offered = OTHER_INSTALLER in place.subject.facts or any(map(_is_foreign, members))
        elif isinstance(place, ClusterPage) and place.is_adopted_kubeadm:
            is_offered = place.subject.nodes.filter(facts__has_key=OTHER_INSTALLER).exists()
        else:
            return []
        return only_if(is_offered, Offer("Take over"))

    def steps(self, params: TakeOverParams, scope: TakeOverScope, run: Run) -> list[Step]:
        if scope.part == Part.CLUSTER:
            failover = only_if(not params.single_endpoint, in_cluster.keeps_failover)
            has_links = at(nodes_of(scope.planes), in_cluster.has_link)
            return [LockCluster(), Preflight(has_links, *failover), *in_cluster.steps()]
        inspections: list[Inspection] = only_if(scope.vital, topology.is_not_mixed)
        steps: list[Step] = []
        if scope.part != Part.ETCD:
            inspections += [node_identity.identity, kubelet.can_be_taken_over]
            steps += kubelet.steps()
        if scope.member_id:
            member = etcd.FormerMember(scope.member_id, MemberSetup(**scope.member_setup))
            inspections += etcd.inspections(member)
            steps += etcd.steps(member)
            steps += only_if(scope.part == Part.CONTROL_PLANE, ApiServerReady(etcd.TakeOverMember(member)))
        return [*only_if(scope.vital, LockCluster()), Preflight(*inspections), *steps]


def _is_foreign(member: EtcdMember) -> bool:
    return bool(member.setup.get("unit")) and not member.is_managed
