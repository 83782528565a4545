from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.models import Run
from provisioning.steps import drain, leave, openyurt
from provisioning.steps.context import Step
from provisioning.steps.inventory import RecordDeparture
from provisioning.workflows.base import Params, Workflow


class ResetParams(Params):
    force: bool = Field(False, description="Delete pods whose disruption budgets refuse their eviction.")
    host_gone: bool = Field(False, description="The machine is dead: do only the cluster's half.")
    confirm: str = Field("", max_length=320, description="With host_gone: the node's name, typed.")


class Reset(Workflow[ResetParams]):
    """Drain a worker, take it out of its cluster and clean the host, so that it can join again."""

    name = "reset"
    params = ResetParams
    needs_cluster = False  # a host that has already left has none

    def complete(self, params: ResetParams, node: Node, cluster: Cluster | None) -> ResetParams:
        if node.role == NodeRole.CONTROL_PLANE:
            raise Refusal(f"{node} is a control-plane node.", "Only workers can be reset.", field="nodes")
        if (params.host_gone or params.confirm) and params.confirm != node.name:
            raise Refusal(
                "The node's name was not typed.", f"Set confirm to {node.name}.", field="params.confirm"
            )
        return params

    def steps(self, params: ResetParams, run: Run) -> list[Step]:
        preflight = leave.preflight(force=params.force, host_gone=params.host_gone)
        if params.host_gone:
            evict = [drain.Cordon(), drain.Drain(force=params.force)]
            return [
                preflight,
                leave.HostIsSilent(),
                *evict,
                leave.DeleteNode(),
                RecordDeparture(host_gone=True),
            ]
        return [
            preflight,
            *leave.empty_the_node(force=params.force),
            *openyurt.revert_steps_before_leaving(),
            *leave.wipe_and_delete(),
            RecordDeparture(),
        ]
