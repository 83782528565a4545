"""What the workflows share that netboot a machine to run one of Nodeyard's own Templates."""

import ipaddress
from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import urlsplit

from django.conf import settings
from pydantic import Field

from controlplane.errors import Refusal
from nodes import validators
from nodes.hardware.models import Hardware
from provisioning.engine.models import Run
from provisioning.engine.step import Step
from provisioning.engine.step_lists import after, only_if, until
from provisioning.errors import Failure
from provisioning.remote.tinkerbell_objects import Progress
from provisioning.steps.hardware import boot, ownership, power, preflight, progress, workflow
from provisioning.steps.hardware.inspection import RecordFacts
from provisioning.steps.hardware.templates import CreateTemplate
from provisioning.workflows.base.params import checked_by

BootTimeout = Annotated[
    int, Field(ge=5, le=10800, description="How long to wait for the machine to netboot, in seconds.")
]
WipeTimeout = Annotated[
    int,
    Field(
        ge=5,
        le=14 * 86400,
        description="The time limit for erasing the disks and reading them back, in seconds. "
        "The default is 4 days, which a full wipe of a large hard disk may need.",
    ),
]
DiskText = Annotated[str, Field(max_length=300), checked_by(validators.validate_disk_selector)]
WIPE_SECONDS = 4 * 86400


def refuse(problems: Iterable[Failure]) -> None:
    for problem in problems:
        raise Refusal(problem.cause, problem.remedy, field="hardware")


def callback_url() -> str:
    host = urlsplit(settings.NODEYARD_URL).hostname or "localhost"
    if host == "localhost" or (validators.is_ip(host) and ipaddress.ip_address(host).is_loopback):
        raise Refusal(
            "NODEYARD_URL is unset or a loopback address, so the machine could not call Nodeyard back.",
            "Set NODEYARD_URL on the server to an address that the machine can reach.",
        )
    return str(settings.NODEYARD_URL)


def is_free(hardware: Hardware) -> bool:
    """Return whether a selector may choose the machine for a netboot, if no node has its address."""
    is_held = hardware.claimed or hardware.taken_by or hardware.bmc_problem or hardware.push_problem
    return not (is_held or any(preflight.netboot_problems(hardware)) or hardware.has_unfinished_workflow)


def outcome_of(run: Run) -> Progress | None:
    """Return how far the Workflow of a stopped run had come. A run never creates a second Workflow."""
    outputs: Any = (
        run.steps.filter(name=workflow.RemoveObjects.name).values_list("outputs", flat=True).first()
    )
    return workflow.last_progress(outputs or {})


def has_lost_its_workflow(run: Run) -> bool:
    outcome = outcome_of(run)
    return outcome is not None and not outcome.has_succeeded


def starting(
    template: CreateTemplate, create: workflow.CreateWorkflow, boot_timeout: int, *, uses_bmc: bool = True
) -> list[Step[Any]]:
    """Return the steps from a claimed machine to the start of its Workflow's first action."""
    return [
        workflow.RemoveEarlierWorkflows(),
        *until(create, [template, boot.AllowNetboot()]),
        *until(create, only_if(uses_bmc, power.OffBeforeNetboot("power-off-to-netboot"))),
        *until(create, [power.Netboot() if uses_bmc else power.NetbootByHand()]),
        create,
        *after(create, [progress.Rendered(), progress.AgentStarted(boot_timeout)]),
    ]


def finishing(create: workflow.CreateWorkflow, seconds: int, *recording: Step[Any]) -> list[Step[Any]]:
    return after(create, [progress.Finished(seconds), RecordFacts(), *recording])


def from_claim_to_power_off(
    template: CreateTemplate, create: workflow.CreateWorkflow, boot_timeout: int, *recording: Step[Any]
) -> list[Step[Any]]:
    """Return the steps that run a Template on a machine that is not in use."""
    switch_off = power.OffBeforeRelease()
    return [
        ownership.Claim(),
        *starting(template, create, boot_timeout),
        *after(ownership.Claim, [boot.NetbootOff()]),
        *finishing(create, template.seconds, *recording),
        *after(create, [switch_off]),
        *after(ownership.Claim, [workflow.RemoveObjects(create, switch_off)]),
    ]
