from typing import Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Mode, Node, NodeRole
from provisioning.engine.models import Run
from provisioning.steps import hub_preflight, join_preflight, openyurt
from provisioning.steps.context import Step
from provisioning.steps.inventory import Record
from provisioning.steps.kinds import Preflight
from provisioning.workflows.base import Params, Pool, Workflow, pool_for


class ConvertParams(Params):
    mode: Literal["edge", "cloud"] = Field(
        "edge", description="Only an edge node's hub keeps a cache on disk."
    )
    pool: Pool = ""


class Convert(Workflow[ConvertParams]):
    """Make a node an OpenYurt edge or cloud node, whose kubelet goes through YurtHub."""

    name = "convert"
    params = ConvertParams

    def complete(self, params: ConvertParams, node: Node, cluster: Cluster | None) -> ConvertParams:
        if node.role == NodeRole.CONTROL_PLANE and params.mode == Mode.EDGE:
            raise Refusal(
                "A control-plane node cannot be an edge node.", "Set mode to cloud.", field="params.mode"
            )
        return params.model_copy(update={"pool": params.pool or pool_for(node, params.mode)})

    def steps(self, params: ConvertParams, run: Run) -> list[Step]:
        inspections = openyurt.convert_inspections(params.mode, params.pool)
        return [
            Preflight(join_preflight.identity, hub_preflight.is_member, *inspections),
            Record(cluster=run.cluster_id, mode=params.mode, pool=params.pool),
            *openyurt.convert_steps(params.mode, params.pool, run.node.node_ip if run.node else ""),
        ]
