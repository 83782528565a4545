from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster
from nodes.models.hosts import is_live
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after
from provisioning.steps.hardware import power, preflight, workflow
from provisioning.workflows.base.offers import HardwarePage, Offer, Place
from provisioning.workflows.base.on_hardware import (
    Confirm,
    Job,
    OnHardware,
    require_available,
    require_confirmation,
)
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Scope


class PowerParams(Params):
    action: Literal["on", "off", "cycle"] = Field(
        description=(
            "The power action. "
            "`off` and `cycle` cut the power without draining the node or shutting it down first."
        )
    )
    confirm: Confirm = ""


class PowerScope(Scope, frozen=True):
    confirmed: bool


class Power(OnHardware[PowerParams, PowerScope]):
    """Switch a Tinkerbell machine on or off, or power-cycle it, through its BMC."""

    name = "power"
    scope = PowerScope
    destructive = True
    params = PowerParams
    needs_cluster = needs_adopted_cluster = blocks_earlier_runs = False

    def may_select(
        self, params: PowerParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> bool:
        return hardware.has_bmc and not hardware.taken_by

    def job(
        self, params: PowerParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> Job[PowerParams, PowerScope]:
        require_available(hardware)
        if not hardware.has_bmc:
            remedy = "Add the machine's BMC address and login, or switch the machine by hand."
            raise Refusal(f"{hardware} has no BMC.", remedy, field="hardware")
        confirmed = params.action == "on" or require_confirmation(params.confirm, hardware, occupancy)
        return Job(params, PowerScope(confirmed=confirmed), occupancy.node_on(hardware))

    def destroys(self, params: PowerParams) -> bool:
        return params.action != "on"

    def is_disruptive(self, run: Run) -> bool:
        return self.is_destructive(run) and run.node is not None and is_live(run.node)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, HardwarePage) and place.is_available and place.subject.has_bmc:
            yield Offer("Power")

    def steps(self, params: PowerParams, scope: PowerScope, run: Run) -> list[Step[Any]]:
        switch = power.Power(params.action)
        return [
            preflight.WaitForPush(),
            preflight.Inspect(preflight.is_available, preflight.is_idle(confirmed=scope.confirmed)),
            preflight.BmcReachable(),
            switch,
            *after(preflight.BmcReachable, [workflow.RemoveObjects(switch)]),
        ]
