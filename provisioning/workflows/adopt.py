from provisioning.engine.models import Run
from provisioning.steps import adopt
from provisioning.steps.adopt_hubs import ReadHubs
from provisioning.steps.context import Step
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.node_pool import RecordPools
from provisioning.workflows.base import Params, Workflow


class Adopt(Workflow[Params]):
    """Discover a kubeadm or k3s cluster from one of its control-plane nodes. Changes nothing on any host."""

    name = "adopt"
    params = Params
    needs_cluster = uses_api = False
    locks_cluster = needs_global_role = True

    def steps(self, params: Params, run: Run) -> list[Step]:
        health, pools = RecordEtcd(), RecordPools()
        health.input_from = pools.input_from = [adopt.Adopt.name]
        return [adopt.Adopt(), health, pools, ReadHubs()]
