"""Wiping a machine: which disks a plan names, the Template and Workflow that erase them, and the record."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from controlplane.audit.events import record
from nodes.disks import Disk, DiskSelector
from nodes.hardware.models import Hardware
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict
from provisioning.errors import Failure
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import workflow
from provisioning.steps.hardware.recording import record_hardware
from provisioning.steps.hardware.templates import CreateTemplate
from provisioning.tinkerbell import reports
from provisioning.tinkerbell.templates import Action

EXTENTS = {"quick": "the partition tables and file system labels of", "full": "every byte of"}
IF_FIXED = ", unless it turns out to be removable or shared"  # the agent's facts do not say


@dataclass(frozen=True)
class Wipe:
    mode: str
    named: Sequence[str]  # disk selectors; with none, the whole machine is wiped

    def disks_of(self, hardware: Hardware) -> dict[Disk, DiskSelector]:
        """Return the disks to erase, each with the selector that the machine must match. Or raise Failure."""
        disks = hardware.known_facts.known_disks
        if not disks:
            cause = f"Nodeyard knows of no disk in {hardware}, so a plan cannot name what it would erase."
            raise Failure(cause, f"Run `inspect` on {hardware} first.")
        try:
            pairs = [*map(partial(_named, disks), self.named)] or [*_all_of(hardware)]
        except ValueError as error:
            remedy = (
                "Name each disk by its serial number or WWN. If the disks have changed, run `inspect` first."
            )
            raise Failure(
                f"Nodeyard cannot tell which disk of {hardware} to erase. {error}", remedy
            ) from None
        if not pairs:
            raise Failure(
                f"All disks of {hardware} are removable or shared.", "Name the disks to erase in `disks`."
            )
        for disk, _ in pairs:
            if disk.spared_as == "read-only":
                raise Failure(f"The disk {disk.describe(disks)} cannot be erased.", "Remove it from `disks`.")
        return {disk: selector.bound_to(disk, disks) for disk, selector in pairs}

    def problems(self, hardware: Hardware) -> Iterator[Failure]:
        try:
            self.disks_of(hardware)
        except Failure as problem:
            yield problem


def _named(disks: list[Disk], text: str) -> tuple[Disk, DiskSelector]:
    selector = DiskSelector.parse(text)
    selector = replace(selector, is_named=selector.is_named or bool(selector.device))
    return selector.choose(disks), selector


def _all_of(hardware: Hardware) -> Iterator[tuple[Disk, DiskSelector]]:
    """Yield the disks that may hold a cluster's data: the fixed disks, and those that had a system."""
    disks = hardware.known_facts.known_disks
    for disk in disks:
        identity = disk.identity(disks)
        is_system_disk = identity in hardware.system_disks and _is_stable(identity)
        if is_system_disk or not disk.spared_as:
            yield disk, replace(DiskSelector.parse(identity), is_named=is_system_disk)


class WipeTemplate(CreateTemplate):
    def __init__(self, wipe: Wipe, seconds: int, nodeyard_url: str) -> None:
        super().__init__(seconds, nodeyard_url)
        self.wipe = wipe

    def actions(self, ctx: Context) -> list[Action]:
        return [Action.of_installer("erase the disks and read them back", "erase_disks")]

    def settings(self, ctx: Context) -> dict[str, Any]:
        selectors = [asdict(one) for one in self.wipe.disks_of(ctx.hardware).values()]
        return {"mode": self.wipe.mode, "disks": selectors, "whole_machine": not self.wipe.named}


class CreateWipeWorkflow(workflow.CreateWorkflow):
    title = "Create the Workflow that erases the disks"

    def __init__(self, wipe: Wipe) -> None:
        self.wipe = wipe

    def erasures(self, ctx: Context) -> list[Change]:
        disks, mode = ctx.hardware.known_facts.known_disks, self.wipe.mode
        return [
            workflow.erasure(
                ctx,
                selector.text,
                f"{EXTENTS[mode]} the disk {disk.describe(disks)}"
                + IF_FIXED * bool(disk.rounding and not selector.is_named),
                mode,
            )
            for disk, selector in self.wipe.disks_of(ctx.hardware).items()
        ]

    def remarks(self, ctx: Context) -> str:
        disks, chosen = ctx.hardware.known_facts.known_disks, self.wipe.disks_of(ctx.hardware)
        return "".join(f"Spare the disk {disk.describe(disks)}.\n" for disk in disks if disk not in chosen)


class RecordWipe(Step):
    name = "record-wipe"
    title = "Record which disks were wiped"

    def check(self, ctx: Context) -> Verdict:
        return Done(ctx.saved["warning"]) if "warning" in ctx.saved else self.as_titled()

    def apply(self, ctx: Context) -> None:
        hardware, erased = ctx.hardware, reports.of(ctx.run).erased
        left = ", ".join(identity for identity in may_hold_data(hardware) if identity not in erased)
        warning = (
            f"Data of the cluster {hardware.data_of} may remain on these disks, "
            f"which have not been erased: {left}. To finish wiping {hardware}, name them in `disks`."
        )
        with ctx.lease.fenced():
            record(ctx.run.actor, "hardware.wipe", hardware, after={"erased": erased})
            ctx.save(warning=warning * bool(left and hardware.data_of))
            if left:
                so_far = sorted({*hardware.erased_disks, *filter(_is_stable, erased)})
                record_hardware(ctx, "erase-disks", erased_disks=so_far)
            else:
                record_hardware(
                    ctx, "clear-data", data_of="", data_of_cluster=None, system_disks=[], erased_disks=[]
                )


def may_hold_data(hardware: Hardware) -> list[str]:
    """Return the identities of the disks. Unless each system's disk is known, it may be any writable disk."""
    disks = hardware.known_facts.known_disks
    if hardware.system_disks and all(map(_is_stable, hardware.system_disks)):
        used = [selector.text for _, selector in _all_of(hardware)]
    else:
        used = [disk.identity(disks) for disk in disks if disk.spared_as != "read-only"]
    return [identity for identity in used if identity not in hardware.erased_disks]


def _is_stable(identity: str) -> bool:
    """Whether the identity means the same disk at the next boot, which a device name does not."""
    return identity.startswith(("serial=", "wwn="))
