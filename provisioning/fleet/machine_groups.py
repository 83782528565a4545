"""Groups with `machines`: choosing free machines for them, and finding those that they no longer need."""

from typing import Any

import pydantic

from controlplane.errors import some_of
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.imports.parsed_file import Entry, InvalidInput
from nodes.imports.planning import Plan
from nodes.models import Cluster
from provisioning.errors import Failure
from provisioning.fleet import directives
from provisioning.fleet.reading import group_key
from provisioning.fleet.scope import Stage
from provisioning.steps.hardware.installation import install_disk
from provisioning.workflows.base import machines
from provisioning.workflows.base.request import MAX_NODES, RunRequest
from provisioning.workflows.provision import Provision
from provisioning.workflows.provision_params import ProvisionParams

PROVISION = Provision()
NEVER_IMPLIED = ("confirm", "keep_data")


class Machines(pydantic.BaseModel, extra="forbid", strict=True):
    """Machines to install with Tinkerbell and join. Once chosen, a machine stays in its group."""

    count: int = pydantic.Field(ge=0, le=MAX_NODES)
    selector: str = pydantic.Field("", max_length=2000, description="Labels and facts, such as rack=a1.")
    stack: str = pydantic.Field("", description="The default is the default stack.")
    params: dict[str, Any] = pydantic.Field({}, description="Further parameters of `provision`.")


class MachineGroups:
    def __init__(self, plan: Plan, owner: str, clusters: dict[str, Cluster]) -> None:
        self.plan, self.owner, self.clusters = plan, owner, clusters
        self.reservations: dict[str, list[str]] = {}
        self.stages: list[Stage] = []
        self.configurations: list[Stage] = []
        reserved = Hardware.objects.filter(fleet_group__startswith=group_key(owner, ""))
        self.members = list(
            reserved.select_related("node__cluster", "stack").order_by("installed_at", "name")
        )
        self._kept: set[str] = set()
        for group in (one for one in plan.parsed.groups if directives.has(one, "machines")):
            with plan.parsed.about(group), directives.refusals_at("machines"):
                self._add(group)

    @property
    def surplus(self) -> list[Hardware]:
        return [machine for machine in self.members if machine.name not in self._kept]

    def _add(self, group: Entry) -> None:
        wanted, key = _read(group), group_key(self.owner, group.name)
        if (cluster := self.clusters.get(group.fields.get("cluster", ""))) is None or len(key) > 200:
            cause = "A group with `machines` needs a short name, and a cluster that exists or is in the file."
            raise InvalidInput(group.line, cause, "Correct its `name` or its `cluster`.", field="cluster")
        given = {
            name: value
            for name, value in group.fields.items()
            if name in ProvisionParams.model_fields and value
        }
        given |= wanted.params
        params = PROVISION.parse(given)
        # The machines that were installed first are kept.
        own = sorted(
            (one for one in self.members if one.fleet_group == key), key=lambda one: not one.installed_at
        )
        kept = own[: wanted.count]
        self._kept |= {machine.name for machine in kept}
        new = self._choose(wanted, wanted.count - len(kept), params, cluster)
        self.reservations |= {key: [machine.name for machine in new]} if new else {}
        if blank := [machine for machine in (*kept, *new) if not machine.installed_at]:
            self.stages.append(self._provision(blank, given, cluster))
            if group.fields.get("kubelet_config"):  # `provision` has no such parameter
                says = {one.name: f"Give the kubelet on {one} its configuration." for one in blank}
                title = f"Configure {some_of(list(says), 3)}"
                stage = Stage(
                    title=title,
                    workflow="configure",
                    cluster=cluster.name,
                    hardware=list(says),
                    forecast=says,
                )
                self.configurations.append(stage)

    def _choose(
        self, wanted: Machines, count: int, params: ProvisionParams, cluster: Cluster
    ) -> list[Hardware]:
        taken, occupancy = {name for names in self.reservations.values() for name in names}, Occupancy()

        def may_select(machine: Hardware) -> bool:
            is_taken = machine.fleet_group or machine.name in taken
            return not is_taken and PROVISION.may_select(params, machine, cluster, occupancy)

        request = RunRequest(workflow="provision", selector=wanted.selector, stack=wanted.stack, count=count)
        return (
            machines.find(request, may_select, lambda one: PROVISION.job(params, one, cluster, occupancy))
            if count
            else []
        )

    def _provision(self, blank: list[Hardware], params: dict[str, Any], cluster: Cluster) -> Stage:
        """The plan names each disk, and the run is given that same disk."""
        edits = {change.item.name: change.fields for change in self.plan.changes["hardware"]}
        says, overrides = {}, {}
        for machine in blank:
            vars(machine).update(edits.get(machine.name, {}))
            disk = "the disks that the template chooses"
            if not params.get("template"):
                try:
                    selector, description = install_disk(machine, params.get("disk", ""))
                except Failure as problem:
                    raise InvalidInput(None, problem.cause, problem.remedy, field="machines") from None
                overrides[machine.name], disk = {"disk": selector.text}, f"the disk {description}"
            says[machine.name] = f"Erase {disk} of {machine}, install the machine, and join it to {cluster}."
        return Stage(
            title=f"Provision {some_of(list(says), 3)}",
            workflow="provision",
            cluster=cluster.name,
            hardware=list(says),
            params=params,
            overrides=overrides,
            destructive=True,
            forecast=says,
        )


def _read(group: Entry) -> Machines:
    try:
        wanted = Machines.model_validate(directives.mapping(group, "machines"))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"`machines.{first['loc'][0]!s:.80}` is not valid: {first['msg']}."
        raise InvalidInput(
            None, cause, f"The keys are: {', '.join(Machines.model_fields)}.", field="machines"
        ) from None
    for name in wanted.params.keys() & NEVER_IMPLIED:
        cause = f"A file cannot give `{name}`, because it would hold for every later machine too."
        raise InvalidInput(
            None, cause, "Remove it, and run `wipe` or `provision` yourself.", field="machines"
        )
    return wanted
