from collections.abc import Iterator

from nodes.models import Cluster, NodeRole
from provisioning.engine.batches import Rules
from provisioning.engine.models import Run
from provisioning.steps.add_ons.comparison import RecordHealth
from provisioning.steps.base.context import Step
from provisioning.steps.certificates.reading import RecordCertificates
from provisioning.steps.drift.comparison import Compare
from provisioning.steps.drift.reachability import ExpectReady, Reach
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.patching.recording import RecordUpdates
from provisioning.workflows.base.offers import ClusterPage, NodePage, Offer, Place
from provisioning.workflows.base.on_members import BatchTargets, MemberScope, OnMembers, Part
from provisioning.workflows.base.params import Params


class Check(OnMembers[Params, MemberScope]):
    """Look for drift, and record node readiness, pending updates, etcd health and certificate expiry dates.
    It changes no host's state, and can run during other runs.
    """

    name = "check"
    plans_first = False
    bulk_label = "Check for drift"
    only_reads = True
    batch_rules = Rules(parallelism=25)

    def for_cluster(self, params: Params, cluster: Cluster) -> BatchTargets:
        """Include the nodes that are assigned to the cluster but have not joined yet."""
        spare_etcd_hosts = cluster.nodes.filter(role=NodeRole.ETCD, etcd_members=None, drift=None)
        return [cluster, *cluster.nodes.exclude(pk__in=spare_etcd_hosts).order_by("name")]

    def offers(self, place: Place) -> Iterator[Offer]:
        is_node_in_service = isinstance(place, NodePage) and place.is_in_service
        is_adopted_cluster = isinstance(place, ClusterPage) and place.is_adopted
        if is_node_in_service or is_adopted_cluster:
            yield Offer("Check", primary=isinstance(place, NodePage) and place.subject.ready is False)

    def steps(self, params: Params, scope: MemberScope, run: Run) -> list[Step]:
        if scope.part == Part.CLUSTER:
            return [RecordEtcd(), RecordHealth(), Compare()]
        return [Reach(), RecordCertificates(), Compare(), RecordUpdates(), ExpectReady()]
