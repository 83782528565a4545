from typing import Annotated, Literal

from pydantic import Field

from nodes import validators
from provisioning.steps.hardware import installation
from provisioning.workflows.base import netbooting
from provisioning.workflows.base.on_hardware import Confirm
from provisioning.workflows.base.params import checked_by
from provisioning.workflows.join import JoinParams

Variables = Annotated[
    dict[str, Annotated[str, Field(max_length=1024)]], checked_by(installation.validate_variables)
]


class ProvisionParams(JoinParams):
    template: str = Field(
        "",
        max_length=320,
        description=(
            "The name of the Tinkerbell template that installs the machine. "
            "The default is the built-in template."
        ),
    )
    variables: Variables = Field(
        {},
        max_length=50,
        description=(
            "Additional variables for the template. They are shown as plain text, so do not include secrets."
        ),
    )
    credential: str = Field(
        "",
        max_length=320,
        description=(
            "The credential whose user and SSH key are installed on the machine. "
            "The default is the stack's credential."
        ),
    )
    image_url: Annotated[str, checked_by(validators.validate_public_url)] = Field(
        "",
        title="Image URL",
        description="The URL of a raw disk image that includes cloud-init. The default is the stack's image.",
    )
    image_checksum: Annotated[str, Field(max_length=400), checked_by(validators.validate_checksum)] = Field(
        "",
        description="The SHA-256 or SHA-512 of the image file. For the stack's image, the default is the "
        "stack's checksum.",
    )
    disk: netbooting.DiskText = Field(
        "",
        description=(
            "The disk to erase and install on, such as serial=S3Z9NB0K, wwn=0x5002538e40a1b2c3, size=480GB "
            "or type=nvme,size<1TB. The default is the machine's install disk."
        ),
    )
    bond_mode: Literal["", "active-backup", "802.3ad"] = Field(
        "",
        description="Put the machine's address on a bond of its interfaces. "
        "The default is the machine's bond mode.",
    )
    keep_data: bool = Field(
        False, description="Install even if the machine's disks still hold data of another cluster."
    )
    root_partition: int = Field(1, ge=1, le=128, description="The number of the image's root partition.")
    root_filesystem: Literal["ext4", "xfs", "btrfs"] = Field(
        "ext4", description="The file system of the image's root partition."
    )
    packages: list[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.+-]*$", max_length=100)]] = Field(
        ["containerd"],
        max_length=50,
        description=(
            "The packages that cloud-init installs before the machine sends its callback to Nodeyard."
        ),
    )
    boot_timeout: int = Field(
        1200,
        ge=5,
        le=10800,
        description=(
            "How long to wait for the netboot, in seconds. The same limit then applies to the installed "
            "system's callback, and to its SSH server."
        ),
    )
    install_timeout: int = Field(
        3600,
        ge=5,
        le=21600,
        description="The time limit for all of the template's actions together, in seconds.",
    )
    confirm: Confirm = ""
