from provisioning.engine.models import Run
from provisioning.steps import hub_preflight, join_preflight, openyurt
from provisioning.steps.context import Step
from provisioning.steps.inventory import Record
from provisioning.steps.kinds import Preflight
from provisioning.workflows.base import Params, Workflow


class Revert(Workflow[Params]):
    """Make an edge or cloud node a plain node again. Containers that were started behind YurtHub restart."""

    name = "revert"
    params = Params

    def steps(self, params: Params, run: Run) -> list[Step]:
        return [
            Preflight(join_preflight.identity, hub_preflight.known_wiring, hub_preflight.can_stand_alone),
            Record(mode="plain"),
            *openyurt.revert_steps(),
        ]
