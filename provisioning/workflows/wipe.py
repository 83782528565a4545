from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after, until
from provisioning.steps.hardware import ownership, preflight, wiping
from provisioning.workflows.base import netbooting, on_hardware
from provisioning.workflows.base.offers import FormLayout, HardwarePage, Offer, Place
from provisioning.workflows.base.on_hardware import Confirm, Job, OnHardware
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Scope


class WipeParams(Params):
    mode: Literal["quick", "full"] = Field(
        "quick",
        description=(
            "`quick` erases the partition tables and file system labels in seconds, but a recovery tool can "
            "still find data. `full` overwrites every byte with zeros, which can take hours."
        ),
    )
    disks: list[Annotated[netbooting.DiskText, Field(min_length=1)]] = Field(
        [],
        max_length=256,
        description=(
            "Erase only these disks, each written like serial=S3Z9NB0K or wwn=0x5002538e40a1b2c3. "
            "By default, all disks are erased except removable and shared ones."
        ),
    )
    boot_timeout: netbooting.BootTimeout = 1200
    wipe_timeout: netbooting.WipeTimeout = netbooting.WIPE_SECONDS
    confirm: Confirm = ""


class WipeScope(Scope, frozen=True):
    confirmed: bool
    url: str


class Wipe(OnHardware[WipeParams, WipeScope]):
    """Netboot a machine that is not in use, erase its disks, read them back, and power it off."""

    name = "wipe"
    params = WipeParams
    scope = WipeScope
    destructive = needs_count = True
    needs_cluster = needs_adopted_cluster = False
    form = FormLayout(in_view=("mode", "disks"))

    def is_resume_futile(self, run: Run) -> bool:
        return netbooting.has_lost_its_workflow(run)

    def may_select(
        self, params: WipeParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> bool:
        is_unfit = any(wiping.Wipe(params.mode, params.disks).problems(hardware))
        return netbooting.is_free(hardware) and not (is_unfit or occupancy.possible_nodes(hardware))

    def job(
        self, params: WipeParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> Job[WipeParams, WipeScope]:
        on_hardware.require_available(hardware)
        if hardware.node_id or hardware.installed_at:
            cause = f"{hardware} has been provisioned, and is still in use."
            raise Refusal(cause, "Run `deprovision` with `wipe` set to quick or full.", field="hardware")
        on_hardware.refuse_live_node(self.name, hardware, occupancy)
        netbooting.refuse(preflight.netboot_problems(hardware))
        netbooting.refuse(wiping.Wipe(params.mode, params.disks).problems(hardware))
        confirmed = on_hardware.require_confirmation(params.confirm, hardware, occupancy)
        return Job(
            params, WipeScope(confirmed=confirmed, url=netbooting.callback_url()), occupancy.node_on(hardware)
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, HardwarePage) and place.is_available:
            machine = place.subject
            if machine.known_facts.disks and not (machine.node_id or machine.installed_at):
                yield Offer("Wipe")

    def steps(self, params: WipeParams, scope: WipeScope, run: Run) -> list[Step[Any]]:
        wipe = wiping.Wipe(params.mode, params.disks)
        template, create = (
            wiping.WipeTemplate(wipe, params.wipe_timeout, scope.url),
            wiping.CreateWipeWorkflow(wipe),
        )
        return [
            preflight.WaitForPush(),
            *until(
                create,
                [
                    preflight.before_netboot(wipe.problems, confirmed=scope.confirmed),
                    preflight.BmcReachable(),
                ],
            ),
            *netbooting.from_claim_to_power_off(template, create, params.boot_timeout, wiping.RecordWipe()),
            *after(create, [ownership.Release()]),
        ]
