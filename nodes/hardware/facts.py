"""What a machine has reported about itself. Its agent is not authenticated, so this is only a claim."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from nodes.disks import PLACEHOLDERS, TYPES, Disk, plain_serial, plain_wwn, without_second_paths
from nodes.hardware import addresses

PREFIX = "facts/"  # of the keys with which selectors use facts
KEYS = (
    *("cpus", "gpus", "memory-gb", "maker", "model", "serial", "firmware"),
    *("disks", "nvme-disks", "ssd-disks", "hdd-disks", "largest-disk-gb"),
)
MAX_DISKS = 256
VIRTUAL_INTERFACES = re.compile(r"lo|(docker|veth|br-|dummy|bond|tun|sit|ip6|gre|erspan).*|.*\.\d+")
AGENT_UNITS = ("B", "KB", "MB", "GB", "TB", "PB")  # all of them are binary


def _clean(text: str) -> str:
    text = " ".join("".join(filter(str.isprintable, text)).split())[:100]
    return "" if PLACEHOLDERS.fullmatch(text) else text


Text = Annotated[str, AfterValidator(_clean)]
Amount = Annotated[int, Field(ge=0, lt=2**62)]


class DiskFacts(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,31}$")
    size: Amount
    rounding: Amount = 0
    type: Literal["nvme", "ssd", "hdd"] = "hdd"
    model: Text = ""
    serial: Annotated[str, AfterValidator(plain_serial)] = ""
    wwn: Annotated[str, AfterValidator(plain_wwn)] = ""
    spared_as: Literal["", "removable", "shared", "read-only"] = ""


class InterfaceFacts(BaseModel):
    name: Text = ""
    mac: Annotated[str, AfterValidator(addresses.mac)] = ""
    speed: Annotated[Text, AfterValidator(lambda text: "" if text.startswith("-") else text)] = (
        ""  # -1 is unknown
    )


class Facts(BaseModel):
    """A value that is empty or None is unknown."""

    maker: str = ""
    model: str = ""
    serial: str = ""
    firmware: Literal["", "UEFI", "BIOS"] = ""
    cpus: Amount | None = None
    cpu_model: str = ""
    memory: Amount | None = None  # in bytes
    gpus: list[str] | None = None
    interfaces: list[InterfaceFacts] = []
    disks: list[DiskFacts] | None = None

    @property
    def known_disks(self) -> list[Disk]:
        return without_second_paths([Disk(**one.model_dump()) for one in self.disks or ()])

    @property
    def memory_gb(self) -> int | None:
        return self.memory and round(self.memory / 2**30)

    def as_labels(self) -> dict[str, str]:
        """Return the facts that selectors can use. Removable and shared disks are not counted."""
        values: dict[str, object] = {"cpus": self.cpus, "memory-gb": self.memory_gb}
        values |= {name: getattr(self, name) for name in ("maker", "model", "serial", "firmware")}
        if self.gpus is not None:
            values["gpus"] = len(self.gpus)
        if self.disks is not None:
            fixed = [disk for disk in self.known_disks if not disk.spared_as]
            values["disks"] = len(fixed)
            values |= {f"{kind}-disks": sum(disk.type == kind for disk in fixed) for kind in TYPES}
            if all(disk.rounding < 2**40 for disk in fixed):  # the agent reports 1.2 TB as 2TB
                values["largest-disk-gb"] = round(max((disk.size for disk in fixed), default=0) / 10**9)
        return {
            PREFIX + key: re.sub(r"[^A-Za-z0-9_.]+", "-", str(value)).strip("-._")
            for key, value in values.items()
            if value not in (None, "")
        }


def of_agent(attributes: str) -> Facts | None:
    """Read the JSON that Tinkerbell's agent reports. Return None if it is anything else."""
    try:
        return _Attributes.model_validate_json(attributes).as_facts()
    except ValidationError:
        return None


class _Part(BaseModel, alias_generator=to_camel):
    """Any part of the agent's attributes. Each part has only a few of these fields."""

    name: Text = ""
    vendor: Text = ""
    model: Text = ""
    product: Text = ""
    serial: Text = ""
    serial_number: Text = ""
    wwn: Text = ""
    size: Text = ""
    total: Text = ""
    controller_type: Text = ""
    drive_type: Text = ""


class _Cpu(BaseModel, alias_generator=to_camel):
    total_threads: Amount | None = None
    processors: list[_Part] = []


class _Attributes(BaseModel, alias_generator=to_camel):
    cpu: _Cpu = _Cpu()
    memory: _Part = _Part()
    block_devices: list[_Part] = Field([], max_length=MAX_DISKS)
    network_interfaces: list[InterfaceFacts] = Field([], max_length=1024)
    gpu_devices: list[_Part] = Field([], max_length=64)
    chassis: _Part = _Part()
    baseboard: _Part = _Part()
    product: _Part = _Part()

    def as_facts(self) -> Facts:
        drives = (one for one in self.block_devices if one.drive_type not in ("ODD", "FDD"))
        return Facts(
            maker=self.product.vendor or self.baseboard.vendor,
            model=self.product.name or self.baseboard.product,
            serial=self.product.serial_number or self.chassis.serial or self.baseboard.serial_number,
            cpus=self.cpu.total_threads or None,
            cpu_model=next((one.model for one in self.cpu.processors), ""),
            memory=_size(self.memory.total)[0] or None,
            gpus=[f"{one.vendor} {one.product}".strip() for one in self.gpu_devices],
            interfaces=[
                one
                for one in self.network_interfaces
                if one.mac and not VIRTUAL_INTERFACES.fullmatch(one.name)
            ],
            disks=[_disk(one) for one in drives if _size(one.size)[0]],
        )


def _disk(found: _Part) -> DiskFacts:
    size, unit = _size(found.size)
    is_nvme, is_solid = found.controller_type.lower() == "nvme", found.drive_type.lower() == "ssd"
    return DiskFacts(
        name=found.name,
        size=size,
        rounding=unit,
        type="nvme" if is_nvme else "ssd" if is_solid else "hdd",
        model=found.model,
        serial=found.serial_number,
        wwn=found.wwn,
    )


def _size(text: str) -> tuple[int, int]:
    """Return the bytes in a size such as 448GB, and in the unit that the agent has rounded it up to."""
    match = re.fullmatch(rf"([0-9]{{1,4}})({'|'.join(AGENT_UNITS)})", text)
    unit = 1024 ** AGENT_UNITS.index(match[2]) if match else 0
    return int(match[1]) * unit if match else 0, unit
