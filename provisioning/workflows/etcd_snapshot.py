from collections.abc import Iterator

from provisioning.engine.guards import LockCluster
from provisioning.engine.models import SCHEDULER, Run
from provisioning.snapshots.models import Reason
from provisioning.steps.base.context import Step
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import OpenSnapshot, PruneSnapshots, TakeSnapshot
from provisioning.workflows.base.offers import EtcdSection, Offer, Place
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.targets import WholeCluster
from provisioning.workflows.base.workflow import Workflow


class EtcdSnapshot(Workflow[Params, Scope]):
    """Take a snapshot of etcd's data and the cluster's PKI. The snapshot is encrypted, kept in Nodeyard's
    snapshot storage, and then opened to count its objects.
    """

    name = "etcd-snapshot"
    bulk_label = "Take snapshots"
    needs_kubeadm = True
    targets = WholeCluster()

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, EtcdSection):
            yield Offer("Take a snapshot")

    def steps(self, params: Params, scope: Scope, run: Run) -> list[Step]:
        # Each reason has its own retention count, so scheduled snapshots never displace requested ones.
        reason = Reason.SCHEDULED if run.requested_by == SCHEDULER else Reason.REQUESTED
        return [
            LockCluster(),
            RecordEtcd(required=True),
            TakeSnapshot(reason),
            OpenSnapshot(),
            PruneSnapshots(reason),
        ]
