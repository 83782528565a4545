"""Installing an operating system: the choice of disk and image, the built-in Template, and its Workflow."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import yaml
from django.conf import settings
from django.core.exceptions import ValidationError

from nodes.disks import DiskSelector
from nodes.hardware import addresses
from nodes.hardware.models import Hardware
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict, unless
from provisioning.errors import Failure, Transient
from provisioning.installer import images
from provisioning.installer.install import DISK_LINK, ROOT_LINK
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import ownership, workflow
from provisioning.steps.hardware.templates import CreateTemplate
from provisioning.tinkerbell import disk_images, network
from provisioning.tinkerbell.templates import IMAGE2DISK, WRITEFILE, Action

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


class CheckImage(Step):
    name = "check-image"
    title = "Check the disk image's format and checksum"
    makes_changes = False
    repeats_on_resume = True

    def __init__(self, installation: Installation) -> None:
        self.installation = installation

    def check(self, ctx: Context) -> Verdict:
        wanted, image = self.installation, ctx.once(self.installation.image)
        if isinstance(image, str):
            verified = (
                "format and checksum" if wanted.checksum else "format, but there is no `image_checksum`"
            )
            return Done(
                f"Nodeyard has not read the image. {image} "
                f"Before it touches a disk, the machine verifies the {verified}."
            )
        problems = list(image.problems(wanted.checksum, wanted.root_partition, wanted.root_filesystem))
        if cause := image.why_not_bootable("UEFI" if ctx.hardware.uefi else "BIOS"):
            problems.append(
                Failure(cause, f"Use another image, or correct the `uefi` setting of {ctx.hardware}.")
            )
        checksum = "matches its checksum" if wanted.checksum else "has no `image_checksum` to compare with"
        return unless(problems, Done(report=f"The image is a complete raw disk image, and {checksum}.\n"))


class InstallTemplate(CreateTemplate):
    def __init__(self, installation: Installation, nodeyard_url: str) -> None:
        super().__init__(installation.seconds, nodeyard_url)
        self.installation = installation

    def actions(self, ctx: Context) -> list[Action]:
        wanted = self.installation
        copy = {"DEST_DISK": str(DISK_LINK), "IMG_URL": wanted.image_url}
        copy["COMPRESSED"] = str(images.is_compressed(wanted.image_url)).lower()
        cloud_init = {
            "datasource_list": ["Ec2"],
            "datasource": {"Ec2": {"metadata_urls": [wanted.metadata_url], "strict_id": False}},
            "network": wanted.network(ctx.hardware),
        }
        return [
            Action.of_installer("find the install disk", "find_disk"),
            Action.of_installer("verify the image", "verify_image"),
            Action.of_installer("erase the old partitions", "clear_disk"),
            Action("write the image", IMAGE2DISK, {"environment": copy}),
            Action.of_installer("read the image back", "read_back"),
            self._write("configure cloud-init and the network", "cloud.cfg.d/10_tinkerbell.cfg", cloud_init),
            self._write("enable cloud-init", "ds-identify.cfg", {"datasource": "Ec2"}),
            Action.of_installer("add the boot entry", "add_boot_entry"),
            Action.of_installer("reboot", "reboot", pid="host"),
        ]

    def _write(self, name: str, path: str, content: Mapping[str, Any]) -> Action:
        place = {
            "DEST_DISK": str(ROOT_LINK),
            "FS_TYPE": self.installation.root_filesystem,
            "DEST_PATH": f"/etc/cloud/{path}",
        }
        owner = {"UID": "0", "GID": "0", "MODE": "0600", "DIRMODE": "0755"}
        return Action(name, WRITEFILE, {"environment": place | owner | {"CONTENTS": _as_yaml(content)}})

    def settings(self, ctx: Context) -> dict[str, Any]:
        wanted = self.installation
        return {
            "disk": asdict(install_disk(ctx.hardware, wanted.disk)[0]),
            "image_url": wanted.image_url,
            "checksum": wanted.checksum_to_verify(ctx),
            "root_partition": wanted.root_partition,
            "root_filesystem": wanted.root_filesystem,
        }

    def warning(self, ctx: Context) -> str:
        return network.doubt(ctx.hardware)

    def details(self, ctx: Context) -> list[Change]:
        wanted = self.installation
        checksum, configuration = wanted.checksum_to_verify(ctx), _as_yaml(wanted.network(ctx.hardware))
        says = "Write the image {target}" + ", which must have {new}" * bool(checksum)
        return [
            Change("write-image", wanted.image_url, new=checksum, says=says),
            Change("configure-network", new=configuration, says="Configure the machine's network:\n{new}"),
        ]


def _as_yaml(content: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(content), sort_keys=False)


class CreateInstallWorkflow(workflow.CreateWorkflow):
    title = "Create the Workflow that erases the disk and installs the machine"

    def __init__(self, installation: Installation) -> None:
        self.installation, self.template = installation, installation.template

    def variables(self, ctx: Context) -> dict[str, str]:
        return self.installation.template_variables(ctx) if self.template else super().variables(ctx)

    def erasures(self, ctx: Context) -> list[Change]:
        if self.template:
            disk = next(iter(ctx.hardware.disks), "the disks that the template chooses")
            return [workflow.erasure(ctx, disk, disk)]
        selector, description = install_disk(ctx.hardware, self.installation.disk)
        return [workflow.erasure(ctx, selector.text, f"the disk {description}")]
