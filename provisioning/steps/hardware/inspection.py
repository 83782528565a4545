"""Reading a machine's facts. Every Workflow refreshes them, and `inspect` runs one that does nothing else."""

from django.utils import timezone

from nodes.hardware.facts import Facts
from provisioning.engine.step import Done, Verdict
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import ownership, workflow
from provisioning.steps.hardware.recording import record_hardware
from provisioning.steps.hardware.templates import CreateTemplate
from provisioning.tinkerbell import fields, reports
from provisioning.tinkerbell.templates import Action


class InspectTemplate(CreateTemplate):
    def actions(self, ctx: Context) -> list[Action]:
        return [Action.of_installer("report the disks", "report_disks")]


class CreateInspectWorkflow(workflow.CreateWorkflow):
    title = "Create the Workflow that reads the machine's hardware"


class RecordFacts(Step):
    """Runs after a failure too, since a failure is often about a disk that Nodeyard did not know of."""

    name = "record-facts"
    title = "Record the machine's hardware facts"
    always_runs = True

    def check(self, ctx: Context) -> Verdict:
        return Done() if ctx.saved.get("recorded") else self.as_titled()

    def apply(self, ctx: Context) -> None:
        report, changes = reports.of(ctx.run), fields.reported_by_agent(ownership.find(ctx))
        if changes or report.disks is not None:
            # The installer program knows more about disks than the agent: exact sizes, and which to spare.
            exact = report.model_dump(include={"disks", "firmware"}) if report.disks is not None else {}
            facts = Facts.model_validate(changes.get("facts", {}) | exact).model_dump()
            changes |= {"facts": facts, "facts_at": timezone.now()}
        if report.installed_on:
            changes["system_disks"] = [*ctx.hardware.system_disks, report.installed_on[:300]]
        with ctx.lease.fenced():
            if changes:
                record_hardware(ctx, "inspect", **changes)
            ctx.save(recorded=True)
