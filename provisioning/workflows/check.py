from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.steps.certificates.reading import RecordCertificates
from provisioning.steps.context import Step
from provisioning.steps.drift.comparing import Compare
from provisioning.steps.drift.reaching import Reach
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.workflows.base import Params
from provisioning.workflows.on_members import OnMembers, Part, Turns, part_of


class Check(OnMembers[Params]):
    """Record drift, with its diff, and when each certificate expires. Takes no lock and changes nothing."""

    name = "check"
    params = Params
    only_reads = True
    usual_rules = {"parallelism": 25}

    def for_cluster(self, params: Params, cluster: Cluster) -> Turns:
        return [cluster, *super().for_cluster(params, cluster)]

    def steps(self, params: Params, run: Run) -> list[Step]:
        if part_of(run) == Part.CLUSTER:
            return [RecordEtcd(), Compare()]
        return [Reach(), RecordCertificates(), Compare()]
