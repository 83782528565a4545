from collections.abc import Iterator
from typing import Any

from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after, only_if, until
from provisioning.steps.hardware import inspection, ownership, preflight
from provisioning.workflows.base import netbooting, on_hardware
from provisioning.workflows.base.offers import HardwarePage, Offer, Place
from provisioning.workflows.base.on_hardware import Confirm, Job, OnHardware
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Scope

ACTION_SECONDS = 900


class InspectParams(Params):
    boot_timeout: netbooting.BootTimeout = 1200
    confirm: Confirm = ""


class InspectScope(Scope, frozen=True):
    confirmed: bool
    releases: bool  # false for a machine that `provision` or a failed wipe has claimed
    url: str


class Inspect(OnHardware[InspectParams, InspectScope]):
    """Netboot a machine, read its CPUs, memory, disks and interfaces, and power it off. No disk is
    changed.
    """

    name = "inspect"
    params = InspectParams
    scope = InspectScope
    destructive = True  # it cuts the power
    needs_cluster = needs_adopted_cluster = False

    def is_resume_futile(self, run: Run) -> bool:
        return netbooting.has_lost_its_workflow(run)

    def may_select(
        self, params: InspectParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> bool:
        return netbooting.is_free(hardware) and not occupancy.possible_nodes(hardware)

    def job(
        self, params: InspectParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> Job[InspectParams, InspectScope]:
        on_hardware.require_available(hardware)
        netbooting.refuse(preflight.netboot_problems(hardware))
        on_hardware.refuse_live_node(self.name, hardware, occupancy)
        scope = InspectScope(
            confirmed=on_hardware.require_confirmation(params.confirm, hardware, occupancy),
            releases=not (
                hardware.node_id or hardware.installed_at or (hardware.claimed and hardware.data_of)
            ),
            url=netbooting.callback_url(),
        )
        return Job(params, scope, occupancy.node_on(hardware))

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, HardwarePage) and place.is_available and not place.runs_live_node:
            yield Offer("Inspect")

    def steps(self, params: InspectParams, scope: InspectScope, run: Run) -> list[Step[Any]]:
        template, create = (
            inspection.InspectTemplate(ACTION_SECONDS, scope.url),
            inspection.CreateInspectWorkflow(),
        )
        return [
            preflight.WaitForPush(),
            *until(create, [preflight.before_netboot(confirmed=scope.confirmed), preflight.BmcReachable()]),
            *netbooting.from_claim_to_power_off(template, create, params.boot_timeout),
            *after(create, only_if(scope.releases, ownership.Release())),
        ]
