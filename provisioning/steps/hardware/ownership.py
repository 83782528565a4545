"""Claiming and releasing machines.

The owner is read from the stack every time, because Cluster API may take a machine at any moment.
"""

from collections.abc import Sequence
from typing import Any

from nodes.hardware.models import Hardware
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.documents import dig
from provisioning.remote.kube import Object
from provisioning.remote.tinkerbell import HARDWARE
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware.recording import record_hardware
from provisioning.tinkerbell import fields


def find(ctx: Context) -> Object | None:
    return ctx.tinkerbell.get(HARDWARE, ctx.hardware.upstream_name)


def has_owner_label(ctx: Context, found: Object | None) -> bool:
    return objects.label(found, objects.OWNER_NAME) == ctx.hardware.stack.owner


def available(ctx: Context) -> Object:
    """Return the machine's Hardware object. Fail if it is missing or has another owner."""
    hardware, found = ctx.hardware, find(ctx)
    if found is None:
        raise Failure(
            f"{hardware} is not in the stack {hardware.stack}.",
            "Restore its Hardware object in the stack, or choose another machine.",
        )
    if taker := objects.other_owner(found, hardware.stack.owner):
        raise Failure(
            f"{hardware} is taken by {taker}.",
            "Have that owner release the machine, or choose another machine.",
        )
    return found


def owned(ctx: Context) -> Object:
    found = available(ctx)
    if not has_owner_label(ctx, found):
        raise Failure(
            f"Nodeyard's owner labels have been removed from {ctx.hardware}.",
            "Find out who removed them and why, then start a new run.",
        )
    return found


def find_if_owned(ctx: Context) -> Object | None:
    """Return the Hardware object if Nodeyard owns it. A missing or taken machine needs no clean-up."""
    found = find(ctx)
    is_owned = (
        found and has_owner_label(ctx, found) and not objects.other_owner(found, ctx.hardware.stack.owner)
    )
    return found if is_owned else None


def agent_id(ctx: Context) -> str:
    """Return the ID with which the machine's agent asks for a Workflow."""
    return str(dig(available(ctx), "spec", "agentID") or ctx.hardware.boot_interface["mac"])


def identified(ctx: Context) -> Object:
    """Return the Hardware object for `write`, with an agent ID and without automatic enrolment."""
    found = owned(ctx)
    fields.identify(found["spec"], found["spec"].get("agentID") or ctx.hardware.boot_interface["mac"])
    return found


def write(ctx: Context, edited: Object) -> None:
    """Write the Hardware object. If it has changed since it was read, this fails and the step is retried."""
    ctx.tinkerbell.replace(HARDWARE, edited)
    seen = fields.observed(edited, ctx.hardware.stack.owner)
    with ctx.lease.fenced():
        Hardware.objects.filter(pk=ctx.hardware.pk).update(netboot=seen["netboot"], taken_by=seen["taken_by"])


class Claim(Step):
    name = "claim"
    title = "Claim the machine"

    def check(self, ctx: Context) -> Verdict:
        if has_owner_label(ctx, available(ctx)) and ctx.hardware.claimed:
            return Done()
        says = "Label the machine {target}={new}, so that Cluster API does not take it."
        return Needed([Change("claim-machine", objects.OWNER_NAME, new=ctx.hardware.stack.owner, says=says)])

    def apply(self, ctx: Context) -> None:
        ctx.remember(was_claimed=ctx.hardware.claimed)
        found = available(ctx)
        found["metadata"].setdefault("labels", {}).update(
            dict.fromkeys(objects.OWNER_LABELS, ctx.hardware.stack.owner)
        )
        write(ctx, found)
        record_hardware(ctx, "claim", claimed=True)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [] if saved.get("was_claimed") else [Release()]


class Release(Step):
    name = "release"
    title = "Release the machine"
    irreversible = point_of_no_return = True

    def __init__(self, *, warns_of_data: bool = False) -> None:
        self.warns_of_data = warns_of_data

    def check(self, ctx: Context) -> Verdict:
        if ctx.hardware.claimed or has_owner_label(ctx, find(ctx)):
            says = "Remove Nodeyard's owner labels from the machine, so that anyone can claim it."
            warning = (
                f"The disks of {ctx.hardware} are not erased. Until they are wiped, Nodeyard provisions the "
                "machine only for the same cluster, but it cannot stop other tools from using it."
            )
            return Needed(
                [Change("release-machine", says=says)],
                warning * bool(self.warns_of_data and ctx.hardware.data_of),
            )
        return Done()

    def apply(self, ctx: Context) -> None:
        found = find(ctx)
        if found and has_owner_label(ctx, found):
            for key in objects.OWNER_LABELS:
                found["metadata"]["labels"].pop(key, None)
            write(ctx, found)
        record_hardware(ctx, "release", claimed=False, installed_at=None)
