"""The base class and the shared checks of workflows that run on Tinkerbell machines."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic

from pydantic import Field

from controlplane.accounts.access import Principal
from controlplane.errors import Refusal
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster, Node
from nodes.models.hosts import is_live
from provisioning.engine.models import Run
from provisioning.steps.hardware.preflight import confirm_remedy
from provisioning.workflows.base import machines
from provisioning.workflows.base.params import P, Params
from provisioning.workflows.base.request import RunRequest, RunSpec
from provisioning.workflows.base.scope import S
from provisioning.workflows.base.targets import BATCH_FIELDS, Targets
from provisioning.workflows.base.workflow import AnyWorkflow, Workflow

Confirm = Annotated[
    str,
    Field(
        max_length=20_000,
        description=(
            "Type the names of any machines that are live nodes, separated by spaces or commas, "
            "to confirm that they may be taken out of service."
        ),
    ),
]


@dataclass(frozen=True)
class Job(Generic[P, S]):
    """The parameters, scope and node of one machine's run, fixed when the run is requested."""

    params: P
    scope: S
    node: Node | None = None


class Machines(Targets):
    """A run for each Tinkerbell machine. Several machines make a batch."""

    name = "hardware"
    form_fields = ("hardware", "cluster", "count", "stack", *BATCH_FIELDS)
    makes_batches = is_one_machine_per_run = True

    def resolve(
        self, workflow: AnyWorkflow, request: RunRequest, cluster: Cluster | None, user: Principal
    ) -> list[RunSpec]:
        assert isinstance(workflow, OnHardware)
        params, occupancy = workflow.parse(request.params), Occupancy()
        is_only_selector = request.selector and not (request.count or request.hardware or request.nodes)
        if workflow.needs_count and is_only_selector:
            raise Refusal(
                f"`{workflow.name}` needs a `count` together with a `selector`.",
                "Set `count` to the number of machines to choose.",
                field="count",
            )

        def spec_for(hardware: Hardware) -> RunSpec:
            node = occupancy.node_on(hardware)
            run_cluster = cluster or (node.cluster if node else None)
            workflow.require_suitable_cluster([node] if node else [], run_cluster)
            machine_params = workflow.parse(request.params_for(hardware.name))
            job = workflow.job(machine_params, hardware, run_cluster, occupancy)
            scope = job.scope.stored()
            return RunSpec(job.node, run_cluster, job.params.model_dump(), scope=scope, hardware=hardware)

        found = machines.find(
            request, lambda hardware: workflow.may_select(params, hardware, cluster, occupancy), spec_for
        )
        return [spec_for(hardware) for hardware in found]

    def deleted_target(self, run: Run) -> str | None:
        return "" if run.hardware_id else run.subject


class OnHardware(Workflow[P, S]):
    targets = Machines()
    needs_global_role = True
    needs_count = False  # whether a request with a selector must also have a count

    def may_select(
        self, params: P, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> bool:
        """Whether a selector may choose this machine. A machine that is named is checked only by `job`."""
        raise NotImplementedError

    def job(self, params: P, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy) -> Job[P, S]:
        """Return the job for this machine, or raise a Refusal."""
        raise NotImplementedError


def params_subset(params: Params, kind: type[P], **changes: Any) -> P:
    """Return the parameters of another workflow, taken from these parameters."""
    return kind(**params.model_dump(include=set(kind.model_fields)) | changes)


def is_confirmed(typed: str, hardware: Hardware) -> bool:
    return hardware.name in typed.replace(",", " ").split()


def require_available(hardware: Hardware) -> None:
    remedy = "Choose another machine. If this information is out of date, sync the stack."
    if hardware.deleted_upstream_at:
        raise Refusal(f"{hardware} was deleted in its stack.", remedy, field="hardware")
    if hardware.taken_by:
        raise Refusal(f"{hardware} is taken by {hardware.taken_by}.", remedy, field="hardware")


def refuse_live_node(workflow: str, hardware: Hardware, occupancy: Occupancy) -> None:
    if (node := occupancy.node_on(hardware)) and is_live(node):
        cause = f"{hardware} runs the live node {node}, and `{workflow}` would cut its power."
        raise Refusal(cause, f"Run `reset` on {node} first, or `deprovision`.", field="hardware")


def require_confirmation(
    typed: str, hardware: Hardware, occupancy: Occupancy, ignoring: Node | None = None
) -> bool:
    """Return whether the machine's name was typed. Raise a Refusal if it had to be typed and was not."""
    confirmed = is_confirmed(typed, hardware)
    if not confirmed and (danger := occupancy.reason_to_confirm(hardware, ignoring)):
        raise Refusal(danger, confirm_remedy(hardware), field="params.confirm")
    return confirmed
