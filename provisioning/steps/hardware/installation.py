"""What an installation puts on a machine: the disk, the image, the network and a template's variables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError

from nodes.disks import DiskSelector
from nodes.hardware import addresses
from nodes.hardware.models import Hardware
from provisioning.errors import Failure, Transient
from provisioning.installer import images
from provisioning.steps.base.context import Context
from provisioning.steps.hardware import ownership
from provisioning.tinkerbell import disk_images, network

VARIABLES = (
    *("device_1", "disk", "root_partition", "root_filesystem", "image_url", "image_checksum", "compressed"),
    *("metadata_url", "timeout"),
)


def validate_variables(variables: Mapping[str, str]) -> None:
    """Reject variables that could change which machine or disk is erased, since the plan decides that."""
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,62}", name) or not value.isprintable():
            raise ValidationError(
                f"The variable {name!r:.80} is invalid. Its name must be at most 63 letters, digits and "
                "underscores, and must not start with a digit. Its value must be one line of text."
            )
        if name in VARIABLES or re.fullmatch(r"device_\d+", name) or addresses.mac(value):
            raise ValidationError(
                f"The variable {name} is set by Nodeyard, or its value is a MAC address. Remove the variable."
            )


def partition(disk: str, number: int) -> str:
    """Return the device of a partition.

    Templates cannot rely on formatPartition for this: in older Tinkerbell releases, it returns the whole
    disk if it does not recognize the disk's name.
    """
    separator = "-part" if disk.startswith("/dev/disk/") else "p" if disk[-1:].isdigit() else ""
    return disk and f"{disk}{separator}{number}"


def install_disk(hardware: Hardware, chosen: str) -> tuple[DiskSelector, str]:
    """Return the selector that the machine must match, and a description of that disk. Or raise Failure."""
    disks = hardware.known_facts.known_disks
    choose = "Choose one in the `disk` parameter, by its serial number, WWN or size."
    try:
        selector = hardware.disk_selector(chosen)
        if selector is None:
            listed = "; ".join(disk.describe(disks) for disk in disks)
            cause = (
                f"No install disk has been chosen for {hardware}."
                + bool(disks) * f" Its disks are: {listed}."
            )
            raise Failure(
                cause, choose if disks else "Set its `install_disk`, or add a disk such as /dev/sda."
            )
        if disks and not selector.device.startswith("/dev/disk/"):  # only the machine can follow udev's links
            disk = selector.choose(disks)
            return selector.bound_to(disk, disks), disk.describe(disks)
    except ValueError as error:
        cause = f"Nodeyard cannot tell which disk of {hardware} to install on. {error}"
        raise Failure(cause, f"{choose} If the machine's disks have changed, run `inspect` first.") from None
    if not (selector.is_named or selector.device):
        cause = (
            f"The disks of {hardware} are not known yet, so a plan cannot say which one is {selector.text}."
        )
        raise Failure(
            cause, f"Run `inspect` on {hardware} first, or name the disk by its serial number or WWN."
        )
    return selector, selector.text


@dataclass(frozen=True, eq=False)
class Installation:
    template: str  # its name in the stack; empty for the built-in one
    variables: Mapping[str, str]
    disk: str
    bond_mode: str
    image_url: str
    checksum: str
    metadata_url: str
    root_partition: int
    root_filesystem: str
    seconds: int

    def problems(self, hardware: Hardware) -> Iterator[Failure]:
        """Yield what keeps this installation from the machine, as far as the inventory shows it."""
        if not hardware.boot_interface:
            return
        if self.template:
            if self.disk or self.bond_mode or hardware.install_disk or hardware.bond_mode:
                yield Failure(
                    f"Only the built-in template can set up a bond, or find the install disk of {hardware}.",
                    "Use the built-in template. Or remove the bond and the install disk, and put the device "
                    "for your template first in the machine's `disks`.",
                )
            return
        if hardware.is_mirrored and not hardware.instance_id:
            yield Failure(
                f"{hardware} has no instance ID, which cloud-init needs.",
                "Set spec.metadata.instance.id on its Hardware object in the stack. "
                "By convention, it is the MAC address.",
            )
        try:
            install_disk(hardware, self.disk)
            self.network(hardware)
        except Failure as problem:
            yield problem

    def network(self, hardware: Hardware) -> dict[str, Any]:
        return network.configuration(hardware, self.bond_mode or hardware.bond_mode)

    def image(self, ctx: Context) -> images.Image | str:
        """Return the image, or why the worker cannot read it. Call this through `ctx.once`."""
        if ctx.hardware.stack.via_id:  # the same address may be another server at the worker's site
            return f"The machines of {ctx.hardware.stack} are behind a jump host."
        ctx.lease.before_wait()
        try:
            return disk_images.examine(self.image_url, settings.NODEYARD_HOME / "artifacts" / "disk-images")
        except Transient as problem:
            return problem.cause

    def checksum_to_verify(self, ctx: Context) -> str:
        """Without a checksum, the machine must at least get the same file that the worker has read."""
        image = "" if self.checksum else ctx.once(self.image)
        return self.checksum if isinstance(image, str) else f"sha256:{image.checksums['sha256']}"

    def template_variables(self, ctx: Context) -> dict[str, str]:
        """Return the variables that a team's template is rendered with."""
        disk = next(iter(ctx.hardware.disks), "")
        return {
            "device_1": ownership.agent_id(ctx),
            "disk": disk,
            "root_partition": partition(disk, self.root_partition),
            "root_filesystem": self.root_filesystem,
            "image_url": self.image_url,
            "image_checksum": self.checksum,
            "compressed": str(images.is_compressed(self.image_url)).lower(),
            "metadata_url": self.metadata_url,
            "timeout": str(self.seconds),
            **self.variables,
        }
