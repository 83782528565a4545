from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from controlplane.errors import Refusal
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster, Layout, Node, NodeRole
from nodes.models.hosts import is_live
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after, only_if, until
from provisioning.steps.base.context import RunInputs
from provisioning.steps.hardware import boot, ownership, power, preflight, wiping, workflow
from provisioning.steps.hardware.recording import RemoveNode
from provisioning.workflows.base import netbooting, on_hardware
from provisioning.workflows.base.offers import FormLayout, HardwarePage, Offer, Place
from provisioning.workflows.base.on_hardware import (
    Job,
    OnHardware,
    is_confirmed,
    params_subset,
    require_confirmation,
)
from provisioning.workflows.base.scope import LayoutScope
from provisioning.workflows.reset import Reset, ResetParams, reset_steps

RESET = Reset()


class DeprovisionParams(ResetParams):
    confirm: str = Field(
        "",
        max_length=20_000,
        description=(
            "Type the names of the machines, separated by spaces or commas. This is required with "
            "`host_gone`, and for a machine that runs a live node which Nodeyard cannot reset."
        ),
    )
    power_off: bool = Field(
        True,
        description="Power the machine off before releasing it. Set to false if its BMC is unreachable. "
        "For a wipe, you must then netboot the machine yourself.",
    )
    wipe: Literal["none", "quick", "full"] = Field(
        "none",
        description=(
            "Erase the machine's disks before releasing it, as the `wipe` workflow does. "
            "A machine that is not wiped can be provisioned only for the same cluster."
        ),
    )
    boot_timeout: netbooting.BootTimeout = 1200
    wipe_timeout: netbooting.WipeTimeout = netbooting.WIPE_SECONDS


class DeprovisionScope(LayoutScope, frozen=True):
    claimed: bool
    resets: bool  # the machine's node is removed from its cluster first
    confirmed: bool = False
    url: str = ""  # Nodeyard's URL, if the machine is wiped


class Deprovision(OnHardware[DeprovisionParams, DeprovisionScope]):
    """Release a Tinkerbell machine: reset its node, erase its disks if `wipe` is set, and power it off."""

    name = "deprovision"
    scope = DeprovisionScope
    destructive = True
    params = DeprovisionParams
    needs_cluster = False
    form = FormLayout(in_view=("wipe", "power_off", "host_gone", "confirm"))

    def is_resume_futile(self, run: Run) -> bool:
        return netbooting.has_lost_its_workflow(run)

    def is_disruptive(self, run: Run) -> bool:
        return DeprovisionScope.load(run.scope).resets and RESET.is_disruptive(run)

    def may_select(
        self, params: DeprovisionParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> bool:
        return hardware.claimed

    def job(
        self, params: DeprovisionParams, hardware: Hardware, cluster: Cluster | None, occupancy: Occupancy
    ) -> Job[DeprovisionParams, DeprovisionScope]:
        node = hardware.node
        if not hardware.claimed:
            if hardware.taken_by or occupancy.reason_to_confirm(hardware):
                raise Refusal(
                    f"Nodeyard has not provisioned {hardware}, so it cannot deprovision it.",
                    "Use `reset` to remove its node from the cluster, and `power` to switch it off.",
                    field="hardware",
                )
            if params.wipe != "none":
                raise Refusal(
                    f"{hardware} has already been released.",
                    "Run `wipe` to erase its disks.",
                    field="params.wipe",
                )
            return Job(params, DeprovisionScope(claimed=False, resets=False))
        if params.host_gone and not is_confirmed(params.confirm, hardware):
            raise Refusal(
                "`host_gone` must be confirmed with the machine's name.",
                f"Add {hardware} to `confirm`.",
                field="params.confirm",
            )
        resets = bool(node and (node.cluster_id or is_live(node)))
        confirmed = require_confirmation(params.confirm, hardware, occupancy, ignoring=node)
        reset_scope = _reset_scope(params, node, cluster) if node and resets else LayoutScope()
        if wipe := _wipe(params):
            on_hardware.require_available(hardware)
            netbooting.refuse([*preflight.netboot_problems(hardware), *wipe.problems(hardware)])
        url = netbooting.callback_url() if wipe else ""
        scope = DeprovisionScope(
            claimed=True, resets=resets, confirmed=confirmed, url=url, **reset_scope.stored()
        )
        return Job(params, scope, node)

    def inputs(self, params: DeprovisionParams, scope: DeprovisionScope, run: Run) -> RunInputs:
        return RESET.inputs(params, scope, run)

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, HardwarePage) and place.subject.claimed:
            yield Offer("Deprovision")

    def steps(self, params: DeprovisionParams, scope: DeprovisionScope, run: Run) -> list[Step[Any]]:
        lock = only_if(params.role == NodeRole.CONTROL_PLANE, LockCluster())
        if not scope.claimed:
            return [*lock, ownership.Release()]
        wipe, switch_off = _wipe(params), power.OffBeforeRelease()
        inspect = preflight.Inspect(
            preflight.has_not_become_live(resets=scope.resets, by_address=False),
            preflight.is_idle(confirmed=scope.confirmed, apart_from_its_node=True),
            *(
                [preflight.is_available, preflight.of_inventory(preflight.netboot_problems, wipe.problems)]
                if wipe
                else []
            ),
        )
        start_wipe, finish_wipe = _wipe_steps(wipe, params, scope) if wipe else ([], [])
        clean_up = workflow.RemoveObjects(workflow.CreateWorkflow, *only_if(params.power_off, switch_off))
        return [
            *lock,
            *until(RemoveNode, [inspect]),
            *only_if(params.power_off, preflight.BmcReachable()),
            *until(RemoveNode, reset_steps(params, scope, run) if scope.resets else []),
            RemoveNode(),
            workflow.RemoveLeftovers(),
            *start_wipe,
            *after(RemoveNode, [boot.NetbootOff(), boot.ClearUserData()]),
            *finish_wipe,
            *only_if(params.power_off, switch_off),
            *after(RemoveNode, only_if(params.power_off or wipe, clean_up)),
            ownership.Release(warns_of_data=not wipe),
        ]


def _wipe(params: DeprovisionParams) -> wiping.Wipe | None:
    return None if params.wipe == "none" else wiping.Wipe(params.wipe, ())


def _wipe_steps(
    wipe: wiping.Wipe, params: DeprovisionParams, scope: DeprovisionScope
) -> tuple[list[Step[Any]], list[Step[Any]]]:
    template, create = (
        wiping.WipeTemplate(wipe, params.wipe_timeout, scope.url),
        wiping.CreateWipeWorkflow(wipe),
    )
    starting = netbooting.starting(template, create, params.boot_timeout, uses_bmc=params.power_off)
    # The node is gone by now, so a resume has to look for a new one at the machine's address.
    inspect = preflight.before_netboot(wipe.problems, confirmed=scope.confirmed)
    inspect.name, inspect.title = "inspect-before-wipe", "Check that the machine is no longer in use"
    finishing = netbooting.finishing(create, params.wipe_timeout, wiping.RecordWipe())
    return [*until(create, after(RemoveNode, [inspect])), *starting], finishing


def _reset_scope(params: DeprovisionParams, node: Node, cluster: Cluster | None) -> LayoutScope:
    """Return the scope that `reset` would have on the machine's node, or raise a Refusal."""
    if node.etcd_members.exclude(cluster__etcd__layout=Layout.STACKED).exists():
        cause = f"The node {node} runs an etcd member."
        raise Refusal(cause, f"Run `etcd-remove` on {node} first.", field="hardware")
    given = params_subset(params, ResetParams, confirm=node.name if params.host_gone else "")
    return RESET.make_scope(RESET.with_defaults(given, node, cluster), [node], cluster or node.cluster)
