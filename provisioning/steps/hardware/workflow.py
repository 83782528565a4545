"""Steps that prepare, create and delete the Tinkerbell Workflow that runs on a machine."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from nodes.hardware import addresses
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, StepRef, Verdict, Wait, needs
from provisioning.errors import Failure
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.documents import dig
from provisioning.remote.kube import Object
from provisioning.remote.tinkerbell import JOB, TEMPLATE, WORKFLOW, Kind
from provisioning.remote.tinkerbell_objects import Action, Progress
from provisioning.steps.base.changes import delete_object
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import ownership
from provisioning.tinkerbell.access import HARDWARE_LABEL, OWNER_LABEL, RUN_LABEL

POLL_SECONDS = 30  # a change in the stack wakes the run sooner
CACHE_SECONDS = 10  # Tinkerbell's controller may not have a new Template in its cache yet


def name_for(ctx: Context) -> str:
    return f"nodeyard-{ctx.run.uid}"


def _labels(ctx: Context) -> dict[str, str]:
    return {OWNER_LABEL: ctx.hardware.stack.owner, HARDWARE_LABEL: str(ctx.hardware.pk)}


def metadata(ctx: Context, name: str) -> Object:
    return {"name": name, "labels": _labels(ctx) | {RUN_LABEL: ctx.run.uid}}


def was_created(ctx: Context) -> bool:
    return "uid" in ctx.outputs(CreateWorkflow) or "outcome" in ctx.outputs(RemoveObjects)


def progress(ctx: Context) -> tuple[Progress | None, bool]:
    """Return the progress of this run's Workflow, and whether the Workflow still exists.

    If Nodeyard has deleted the Workflow, this is its progress at that time.
    """
    found = ctx.tinkerbell.get(WORKFLOW, name_for(ctx))
    if found and found["metadata"]["uid"] == ctx.outputs(CreateWorkflow).get("uid"):
        if objects.workers_of(found) - {found["spec"]["hardwareMap"]["device_1"]}:
            raise task_for_another_machine(ctx)
        return Progress.of(found), True
    return last_progress(ctx.outputs(RemoveObjects)), False


def task_for_another_machine(ctx: Context) -> Failure:
    cause = f"The template has a task for a machine other than {ctx.hardware}."
    return Failure(cause, "Set the worker of every task to {{ .device_1 }}, then start a new run.")


def wait_for_rendering(progress: Progress, seconds: float, then: str) -> Wait:
    what = "Tinkerbell's controller to render the Workflow"
    if problem := progress.rendering_problem:
        remedy = f"Correct the template or the variables parameter. {then}"
        return Wait(what, CACHE_SECONDS, remedy, status=f"Rendering failed: {problem}.", every=POLL_SECONDS)
    remedy = f"Check that Tinkerbell's controller is running and watches the stack's namespace. {then}"
    return Wait(what, seconds, remedy, every=POLL_SECONDS)


def last_progress(outputs: Mapping[str, Any]) -> Progress | None:
    """Return the progress that `RemoveObjects` saved before it deleted the Workflow."""
    saved = outputs.get("outcome")
    return Progress(saved["state"], tuple(Action(**one) for one in saved["actions"])) if saved else None


def _other_workflows(ctx: Context) -> list[Object]:
    """Return the Workflows that this machine's agent would receive, except the one of this run."""
    hardware = ctx.hardware
    ids = {hardware.agent_id, *(one["mac"] for one in hardware.interfaces)} - {""}

    def is_for_it(found: Object) -> bool:
        workers = (dig(found, "spec", "hardwareMap") or {}).values()
        names_it = any(worker in ids or addresses.mac(worker) in ids for worker in workers)
        return names_it or dig(found, "spec", "hardwareRef") == hardware.upstream_name

    listed = ctx.tinkerbell.list(WORKFLOW)
    return [found for found in listed if is_for_it(found) and objects.name_of(found) != name_for(ctx)]


def refuse_other_workflows(ctx: Context) -> None:
    if others := _other_workflows(ctx):
        cause = f"Someone else has created the Workflow {objects.name_of(others[0])} for {ctx.hardware}."
        raise Failure(
            cause, "Delete that Workflow and resume the run, or leave the machine to that Workflow."
        )


class RemoveEarlierWorkflows(Step):
    """Deletes the machine's other Workflows.

    An unfinished Workflow would run before the new one. A finished one can hide the new one from the agent.
    """

    name = "earlier-workflows"
    title = "Delete the machine's earlier Workflows"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        names = [objects.name_of(one) for one in _other_workflows(ctx)]
        says = "Delete the Workflow {target}"
        deletions = (Change("delete-workflow", name, says=says, destructive=True) for name in names)
        return needs(deletions, found=(names,))

    def apply(self, ctx: Context, names: list[str]) -> None:
        ownership.write(ctx, ownership.identified(ctx))  # or a machine without Workflows could be enrolled
        first_seen = ctx.remember(names=names)["names"]
        for found in _other_workflows(ctx):
            name = objects.name_of(found)
            if name not in first_seen:
                raise Failure(
                    f"Someone else has just created the Workflow {name} for {ctx.hardware}.",
                    "Start a new run.",
                )
            ctx.log(f"The Workflow {name} was {Progress.of(found).state or 'not rendered'}.")
            ctx.tinkerbell.delete(WORKFLOW, found)
        if _other_workflows(ctx):
            raise Wait(
                "the earlier Workflows to be deleted",
                ctx.timeout,
                "Check the finalizers of those Workflows, then resume the run.",
            )


def create(ctx: Context, name: str, template: str, variables: Mapping[str, str]) -> None:
    ownership.owned(ctx)
    spec = {"templateRef": template, "hardwareRef": ctx.hardware.upstream_name, "hardwareMap": variables}
    ctx.tinkerbell.create(WORKFLOW, {"metadata": metadata(ctx, name), "spec": spec})


def erasure(ctx: Context, disk: str, description: str, mode: str | None = None) -> Change:
    says = "Erase {note}"
    return Change("erase-disk", ctx.hardware.name, disk, mode, says=says, note=description, destructive=True)


class CreateWorkflow(Step):
    """Creates the Workflow at most once, so that a deleted Workflow does not erase a disk a second time."""

    name = "create-workflow"
    irreversible = point_of_no_return = True
    template = ""  # the name of a team's Template; empty for the one that this run has created

    def variables(self, ctx: Context) -> dict[str, str]:
        return {"device_1": ownership.agent_id(ctx)}

    def erasures(self, ctx: Context) -> list[Change]:
        return []

    def remarks(self, ctx: Context) -> str:
        return ""

    def check(self, ctx: Context) -> Verdict:
        if was_created(ctx):
            return Done()
        creation = Change(
            "create-workflow",
            self.template,
            new="".join(f"{name}: {value}\n" for name, value in self.variables(ctx).items() if value),
            says="Create a Workflow from {note}, with these variables:\n{new}",
            note=f"the Template {self.template}" if self.template else "the built-in template",
        )
        return Needed([creation, *self.erasures(ctx)], report=self.remarks(ctx))

    def apply(self, ctx: Context) -> None:
        name = name_for(ctx)
        if ctx.tinkerbell.get(WORKFLOW, name) is None:
            refuse_other_workflows(ctx)
            create(ctx, name, self.template or name, self.variables(ctx))
        ctx.save(uid=dig(ctx.tinkerbell.get(WORKFLOW, name), "metadata", "uid"))


class RemoveObjects(Step):
    """Cleans up the stack, because a leftover Workflow or Job could still run weeks later."""

    name = "remove-objects"
    title = "Delete the Workflow, Template and Jobs that Nodeyard created"
    always_runs = True

    def __init__(self, *depends_on: StepRef) -> None:
        self.depends_on = depends_on

    def managed_objects(self, ctx: Context) -> list[tuple[Kind, Object]]:
        listed = (
            (kind, one)
            for kind in (JOB, WORKFLOW, TEMPLATE)
            for one in ctx.tinkerbell.list(kind, _labels(ctx))
        )
        return [(kind, one) for kind, one in listed if not one["metadata"].get("deletionTimestamp")]

    def check(self, ctx: Context) -> Verdict:
        return needs(
            delete_object(kind.name, objects.name_of(one)) for kind, one in self.managed_objects(ctx)
        )

    def apply(self, ctx: Context) -> None:
        for kind, found in self.managed_objects(ctx):
            if kind == WORKFLOW and objects.name_of(found) == name_for(ctx):
                ctx.save(outcome=asdict(Progress.of(found)))
            ctx.tinkerbell.delete(kind, found)


class RemoveLeftovers(RemoveObjects):
    """Deletes what earlier runs left behind for this machine."""

    name = "remove-leftovers"
    always_runs = False
