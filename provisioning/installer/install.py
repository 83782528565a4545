"""The actions that surround Tinkerbell's image2disk and writefile when an operating system is installed."""

import fcntl
import hashlib
import json
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from http.client import HTTPException
from pathlib import Path

from nodes.disks import Disk, DiskSelector, size_in_words
from provisioning.errors import Failure
from provisioning.installer import boot_entries, devices, erasing, images, linux, partitions
from provisioning.installer.machine import Machine, find, remove_boot_entries

# Every action has the host's /dev. The links give Tinkerbell's actions a name that is known in advance.
SHARED = Path("/dev/nodeyard")
DISK_LINK, ROOT_LINK, IMAGE_FILE = SHARED / "disk", SHARED / "root", SHARED / "image.json"
UNTOUCHED = "No disk was changed."


def find_disk(machine: Machine) -> None:
    disks = machine.report_disks()
    disk = find(DiskSelector(**machine.settings["disk"]), disks)
    if disk.spared_as == "read-only" or devices.sector_size(disk) != partitions.SECTOR:
        cause = f"The disk {disk.describe(disks)} is read-only, or does not have sectors of 512 bytes."
        raise Failure(cause, f"{UNTOUCHED} Choose another disk.")
    _link(DISK_LINK, Path(disk.device))
    machine.report(
        notes=[f"The install disk is {disk.describe(disks)}, which is {disk.device} at this boot."]
    )


def verify_image(machine: Machine) -> None:
    settings, (disk, disks) = machine.settings, _install_disk()
    try:
        image = images.examine(settings["image_url"], _download(settings["image_url"]))
        for problem in image.problems(
            settings["checksum"], settings["root_partition"], settings["root_filesystem"]
        ):
            raise problem
        _require_fit(image, disk, disks)
    except Failure as problem:
        raise Failure(problem.cause, f"{UNTOUCHED} {problem.remedy}") from None
    IMAGE_FILE.write_text(json.dumps(asdict(image)))
    machine.report(
        notes=[f"The image is a complete raw disk image, with sha256:{image.checksums['sha256']}."]
    )


def _require_fit(image: images.Image, disk: Disk, disks: list[Disk]) -> None:
    if image.size > disk.size:
        cause = f"The image needs {size_in_words(image.size)}, but the disk is {disk.describe(disks)}."
        raise Failure(cause, "Choose a larger disk or a smaller image.")
    if cause := image.why_not_bootable(boot_entries.firmware()):
        raise Failure(cause, "Use another image, or change the boot mode in the machine's firmware.")
    for other in disks:
        with suppress(OSError):
            signatures = {one.signature.hex() for one in devices.partitions_of(other.device)}
            if other != disk and signatures & set(image.signatures):
                raise Failure(
                    f"The disk {other.describe(disks)} has a copy of the same image, "
                    "and the machine could boot that copy instead.",
                    "Install on that disk. Or run `deprovision`, and then "
                    f"`wipe` with `disks` set to {other.identity(disks)}.",
                )


def clear_disk(machine: Machine) -> None:
    """The image covers only the start of the disk. Old labels behind it would confuse the new system."""
    disk, disks = _install_disk()
    machine.report(installed_on=disk.identity(disks))
    remove_boot_entries(disk)
    erasing.erase(disk.device, in_full=False)


def read_back(machine: Machine) -> None:
    (disk, _), image = _install_disk(), images.Image(**json.loads(IMAGE_FILE.read_text()))
    digest = hashlib.sha256()
    with devices.opened(disk.device) as file:
        for offset in range(0, image.size, images.BLOCK):
            digest.update(file.read(min(images.BLOCK, image.size - offset)))
    if digest.hexdigest() != image.digest:
        cause = "The disk does not contain the image that was verified."
        raise Failure(cause, "The download was cut or changed, or the disk is faulty. Check both.")
    _link(ROOT_LINK, _partition(disk, machine.settings["root_partition"]))
    with linux.mounted(ROOT_LINK, machine.settings["root_filesystem"]) as root:
        if not (root / "etc/cloud/cloud.cfg").exists():
            cause = "The image's root partition has no cloud-init, so Nodeyard could never log in."
            raise Failure(cause, "Use a cloud image, and check `root_partition`.")


def add_boot_entry(machine: Machine) -> None:
    if boot_entries.firmware() != "UEFI":
        return
    disk, _ = _install_disk()
    partition = next(one for one in devices.partitions_of(disk.device) if one.is_efi_system)
    with linux.mounted(_partition(disk, partition.number), "vfat") as folder:
        loader = boot_entries.loader_in(folder)
    if loader is None:
        cause = "The image's EFI system partition has no boot loader for this machine's architecture."
        raise Failure(cause, "Use an image for this architecture.")
    try:
        with linux.mounted("efivarfs", "efivarfs", read_only=False) as variables:
            boot_entries.BootEntries(variables).add_first(partition, loader)
        note = f"The firmware's first boot entry is now {boot_entries.TITLE}, for {loader}."
    except OSError as error:
        note = f"The firmware refused a boot entry ({error.strerror}), so it must find the disk by itself."
    machine.report(notes=[note])


def reboot(machine: Machine) -> None:
    linux.reboot()


def _install_disk() -> tuple[Disk, list[Disk]]:
    disks = devices.disks()
    return next(disk for disk in disks if disk.device == str(DISK_LINK.readlink())), disks


def _partition(disk: Disk, number: int) -> Path:
    """Return a partition's device. The kernel cannot read the new table while udev has the disk open."""
    for _ in range(30):
        if (device := devices.partition_device(disk, number)) and device.exists():
            return device
        with suppress(OSError), devices.opened(disk.device) as file:
            fcntl.ioctl(file, erasing.BLKRRPART)
        time.sleep(1)
    raise Failure(
        f"The kernel does not show partition {number} of {disk.device}.", "Read the machine's console."
    )


def _link(link: Path, device: Path) -> None:
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(device)


def _download(url: str) -> Iterator[bytes]:
    remedy = "Check that the machine can reach the image's server."
    try:
        with urllib.request.urlopen(url, timeout=120) as response:
            yield from iter(lambda: response.read(images.BLOCK), b"")
            if response.length:
                raise Failure(f"The download of {url} ended {response.length} bytes early.", remedy)
    except (OSError, HTTPException) as error:
        raise Failure(f"The machine cannot download {url}: {error}.", remedy) from None
