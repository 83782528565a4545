"""Steps for the Template of a run: creating Nodeyard's own, or having Tinkerbell try a team's."""

import hashlib
from collections.abc import Callable
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.tinkerbell import TEMPLATE, WORKFLOW
from provisioning.remote.tinkerbell_objects import Progress
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import workflow
from provisioning.tinkerbell import reports, templates
from provisioning.tinkerbell.templates import Action
from provisioning.webhooks import tokens


class CreateTemplate(Step):
    name = "template"
    title = "Create the built-in Template in the stack"
    repeats_on_resume = True

    def __init__(self, seconds: int, nodeyard_url: str) -> None:
        self.seconds, self.nodeyard_url = seconds, nodeyard_url

    def actions(self, ctx: Context) -> list[Action]:
        raise NotImplementedError

    def settings(self, ctx: Context) -> dict[str, Any]:
        """Return the settings of the installer program."""
        return {}

    def details(self, ctx: Context) -> list[Change]:
        """Return what a plan shows of the Template besides its actions."""
        return []

    def warning(self, ctx: Context) -> str:
        return ""

    def check(self, ctx: Context) -> Verdict:
        if ctx.tinkerbell.get(TEMPLATE, workflow.name_for(ctx)):
            return Done(self.warning(ctx))
        registry = ctx.hardware.stack.action_registry
        listed = "".join(f"  {one.name}: {one.image_in(registry)}\n" for one in self.actions(ctx))
        says = "Create a Template with these actions and container images:\n{new}"
        return Needed(
            [Change("create-template", new=listed, says=says), *self.details(ctx)], self.warning(ctx)
        )

    def apply(self, ctx: Context) -> None:
        with ctx.lease.fenced():
            secret = ctx.remember(secret=tokens.new_secret())["secret"]
            reports.expect(ctx.run, secret)
        settings = self.settings(ctx) | {"report_url": reports.url(self.nodeyard_url, secret)}
        text = templates.document(
            self.actions(ctx), settings, ctx.hardware.stack.action_registry, self.seconds
        )
        metadata = workflow.metadata(ctx, workflow.name_for(ctx))
        ctx.tinkerbell.create(TEMPLATE, {"metadata": metadata, "spec": {"data": text}})


class TryTemplate(Step):
    """Creates a Workflow for an agent that does not exist, so that a bad Template costs no power cut."""

    name = "try-template"
    title = "Check that Tinkerbell can render the template"
    makes_changes = False  # it deletes its Workflow again

    def __init__(self, template: str, variables: Callable[[Context], dict[str, str]]) -> None:
        self.template, self.variables = template, variables

    def check(self, ctx: Context) -> Verdict:
        return Done() if ctx.saved.get("rendered") else self.as_titled()

    def apply(self, ctx: Context) -> None:
        name, variables = f"{workflow.name_for(ctx)}-trial", self.variables(ctx)
        nobody = f"02:{hashlib.sha256(name.encode()).digest()[:5].hex(':')}"
        found = ctx.tinkerbell.get(WORKFLOW, name)
        if found is None:
            workflow.create(ctx, name, self.template, variables | {"device_1": nobody})
        progress = Progress.of(found or {})
        if not (found and progress.state):
            raise workflow.wait_for_rendering(progress, ctx.timeout, "Then start a new run.")
        ctx.tinkerbell.delete(WORKFLOW, found)
        if objects.workers_of(found) - {nobody, variables["device_1"]}:
            raise workflow.task_for_another_machine(ctx)
        ctx.save(rendered=True)
