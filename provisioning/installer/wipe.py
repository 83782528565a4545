"""The action that erases the disks in a plan."""

from concurrent.futures import ThreadPoolExecutor

from nodes.disks import Disk, DiskSelector
from provisioning.errors import Failure
from provisioning.installer import erasing
from provisioning.installer.machine import Machine, find, remove_boot_entries


def erase_disks(machine: Machine) -> None:
    disks, mode = machine.report_disks(), machine.settings["mode"]
    selectors = [DiskSelector(**one) for one in machine.settings["disks"]]
    chosen = choose(selectors, disks, whole_machine=machine.settings["whole_machine"])
    machine.report(notes=[f"Spared {disk.describe(disks)}." for disk in disks if disk not in chosen])
    for disk in chosen:
        remove_boot_entries(disk)

    def erase(disk: Disk) -> None:
        try:
            erasing.erase(disk.device, in_full=mode == "full")
        except Failure as problem:
            raise Failure(
                f"The disk {disk.describe(disks)} is not wiped. {problem.cause}", problem.remedy
            ) from None
        machine.report(erased={disk.identity(disks): mode})

    with ThreadPoolExecutor(len(disks) or 1) as pool:
        outcomes = [pool.submit(erase, disk) for disk in chosen]
    for outcome in outcomes:
        outcome.result()


def choose(selectors: list[DiskSelector], disks: list[Disk], *, whole_machine: bool) -> list[Disk]:
    """Find all of the planned disks before any is erased. The plan may not know that a disk is removable."""
    found = [(find(selector, disks, sparing=False), selector) for selector in selectors]
    chosen = list(dict.fromkeys(disk for disk, selector in found if selector.is_named or not disk.spared_as))
    unplanned = [disk for disk in disks if disk not in chosen and not disk.spared_as]
    if whole_machine and unplanned:
        raise Failure(
            f"The machine has a disk that the plan does not name: {unplanned[0].describe(disks)}.",
            "No disk was changed. Nodeyard now knows the machine's current disks, so make a new plan.",
        )
    if not chosen:
        cause = "All disks in the plan are removable or shared."
        raise Failure(cause, "No disk was changed. To erase such a disk, name it in `disks`.")
    return chosen
