from provisioning.engine.models import Run
from provisioning.snapshots.models import Reason
from provisioning.steps.context import Step
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import PruneSnapshots, TakeSnapshot
from provisioning.workflows.base import Params, Workflow


class EtcdSnapshot(Workflow[Params]):
    """Store etcd's data and the cluster's PKI, verified and encrypted, off the hosts."""

    name = "etcd-snapshot"
    needs_kubeadm = True
    params = Params
    takes = "none"
    locks_cluster = True

    def steps(self, params: Params, run: Run) -> list[Step]:
        return [RecordEtcd(required=True), TakeSnapshot(), PruneSnapshots(Reason.REQUESTED)]
