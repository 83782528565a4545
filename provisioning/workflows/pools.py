from provisioning.engine.models import Run
from provisioning.steps.context import Step
from provisioning.steps.node_pool import RecordPools
from provisioning.workflows.base import Params, Workflow


class Pools(Workflow[Params]):
    """Read a cluster's OpenYurt NodePools into its `pools`. Changes nothing."""

    name = "pools"
    params = Params
    takes = "none"

    def steps(self, params: Params, run: Run) -> list[Step]:
        return [RecordPools()]
