"""The steps of an installation: checking the image, and creating the built-in Template and the Workflow."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import yaml

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict, unless
from provisioning.errors import Failure
from provisioning.installer import images
from provisioning.installer.install import DISK_LINK, ROOT_LINK
from provisioning.steps.base.context import Context, Step
from provisioning.steps.hardware import workflow
from provisioning.steps.hardware.installation import Installation, install_disk
from provisioning.steps.hardware.recording import record_hardware
from provisioning.steps.hardware.templates import CreateTemplate
from provisioning.tinkerbell import network
from provisioning.tinkerbell.templates import IMAGE2DISK, WRITEFILE, Action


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

    def apply(self, ctx: Context) -> None:
        # Recorded first, since the machine may write to its disks however the run ends.
        unknown = [""] if self.template else []  # the built-in template reports its disk later
        if unknown or ctx.hardware.erased_disks:
            record_hardware(
                ctx, "write-disks", system_disks=ctx.hardware.system_disks + unknown, erased_disks=[]
            )
        super().apply(ctx)
