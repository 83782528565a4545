"""A machine's disks, and selectors that choose a disk, such as `serial=S3Z9NB0K` or `type=nvme,size<1TB`.

The installer program includes this module, so it uses only the standard library.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

UNITS = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30, "tib": 2**40}
SIZE_TOLERANCE = 0.03  # a disk is never exactly the size on its label
TYPES = {"nvme": "NVMe", "ssd": "SSD", "hdd": "HDD"}
DEVICE = r"/dev(/\w[\w.:+-]*)+"
PLACEHOLDERS = re.compile(r"(?i)|unknown|none|n/a|not.specified|default.string|to.be.filled.*|[0 ._-]+")
EXAMPLES = "serial=S3Z9NB0K, wwn=0x5002538e40a1b2c3, size=480GB, type=nvme,size<1TB or /dev/sda"


def plain_serial(text: str) -> str:
    """Spell a serial number as udev does. The result is empty for a maker's placeholder."""
    serial = re.sub(r"[^A-Za-z0-9#+.:=@_-]", "_", "_".join(text.replace("\0", " ").split()))[:100]
    return "" if PLACEHOLDERS.fullmatch(serial) else serial


def plain_wwn(text: str) -> str:
    """Return a WWN's digits. udev, the kernel and a disk's label each add another prefix."""
    match = re.fullmatch(r"(?:wwn-)?(?:0x|naa\.|eui\.|uuid\.)?([0-9a-f-]{16,40})", text.strip().lower())
    return match[1] if match and match[1].strip("0-") else ""


def size_in_words(size: int) -> str:
    unit = "TB" if size >= 0.9995 * 10**12 else "GB" if size >= 0.9995 * 10**9 else "MB"
    return f"{size / UNITS[unit.lower()]:.3g} {unit}"


@dataclass(frozen=True)
class Disk:
    name: str  # such as sda; it can change at every boot
    size: int
    rounding: int = 0  # the disk may be this many bytes smaller, because Tinkerbell's agent rounds up
    type: str = "hdd"
    model: str = ""
    serial: str = ""
    wwn: str = ""
    spared_as: str = ""  # removable, shared or read-only; only the installer program can tell

    @property
    def device(self) -> str:
        return f"/dev/{self.name}"

    @property
    def size_in_words(self) -> str:
        return "up to " * bool(self.rounding) + size_in_words(self.size)

    @property
    def type_in_words(self) -> str:
        return TYPES[self.type]

    def identity(self, among: Sequence["Disk"]) -> str:
        """Return the selector for this disk. A serial number or WWN that two disks share is no identity."""
        for key in ("serial", "wwn"):
            value = getattr(self, key)
            if value and sum(getattr(other, key) == value for other in among) == 1:
                return f"{key}={value}"
        return self.device

    def describe(self, among: Sequence["Disk"]) -> str:
        details = (self.size_in_words, self.type_in_words, self.model, self.spared_as)
        return f"{self.identity(among)} ({', '.join(filter(None, details))})"


def without_second_paths(disks: Sequence[Disk]) -> list[Disk]:
    """List a disk once, even if several devices lead to it. Such a disk is in shared storage."""
    paths: dict[object, list[Disk]] = {}
    for disk in disks:
        paths.setdefault(
            (disk.wwn, disk.serial, disk.size) if disk.wwn and disk.serial else disk.name, []
        ).append(disk)
    return [
        replace(first, spared_as=first.spared_as or "shared") if others else first
        for first, *others in paths.values()
    ]


@dataclass(frozen=True)
class DiskSelector:
    text: str
    serial: str = ""
    wwn: str = ""
    device: str = ""
    type: str = ""
    smallest: int = 0
    largest: int = 2**63
    is_named: bool = False  # a user gave the disk's identity, so it is not spared

    @classmethod
    def parse(cls, text: str) -> "DiskSelector":
        """Raise ValueError if the text is not a disk selector."""
        terms = [_term(part.strip()) for part in text.split(",")]
        fields = {key: value for term in terms for key, value in term.items()}
        if len(fields) < sum(map(len, terms)):
            raise ValueError(
                f"{text!r:.80} has the same condition twice. Give each disk as a separate value."
            )
        return cls(text.strip(), **fields, is_named=bool(fields.keys() & {"serial", "wwn"}))

    def matches(self, disk: Disk) -> bool:
        return (
            self.serial.lower() in ("", disk.serial.lower())
            and self.wwn in ("", disk.wwn)
            and self.device in ("", disk.device)
            and self.type in ("", disk.type)
            and self.smallest <= disk.size
            and disk.size - disk.rounding <= self.largest
        )

    def choose(self, disks: Sequence[Disk], *, sparing: bool = True) -> Disk:
        """Return the only disk that matches, or raise ValueError.

        A removable or shared disk counts only if it is named, or if the machine has no other kind.
        """
        spares = sparing and not self.is_named and not all(disk.spared_as for disk in disks)
        found = [disk for disk in disks if self.matches(disk)]
        usable = [disk for disk in found if not (spares and disk.spared_as)]
        if len(usable) == 1:
            return usable[0]
        listed = "; ".join(disk.describe(disks) for disk in usable or found or disks) or "none"
        if usable:
            raise ValueError(f"{len(usable)} disks match {self.text}: {listed}.")
        if found:
            raise ValueError(
                f"{self.text} matches only a disk that must be named by its serial number or WWN: {listed}."
            )
        raise ValueError(f"No disk matches {self.text}. The machine's disks are: {listed}.")

    def bound_to(self, disk: Disk, among: Sequence[Disk]) -> "DiskSelector":
        """Return a selector for the same disk at a later boot: its identity, and its size as a check."""
        bound = DiskSelector.parse(disk.identity(among))
        if bound.device:  # without an identity, whatever else is known must match too
            bound = replace(bound, serial=disk.serial, wwn=disk.wwn)
        smallest, largest = max(self.smallest, disk.size - disk.rounding), min(self.largest, disk.size)
        return replace(bound, smallest=smallest, largest=largest, is_named=self.is_named)


def _term(text: str) -> dict[str, Any]:
    if re.fullmatch(DEVICE, text, re.ASCII):
        return {"device": text}
    if size := re.fullmatch(r"size *(<=|>=|=|<|>) *([0-9]{1,7}(?:\.[0-9]{1,3})?) *([mgt]i?b)", text.lower()):
        amount = float(size[2]) * UNITS[size[3]]
        low, high = int(amount * (1 - SIZE_TOLERANCE)), int(amount * (1 + SIZE_TOLERANCE))
        bounds = {"=": (low, high), ">=": (low, 0), ">": (high, 0), "<=": (0, high), "<": (0, low)}[size[1]]
        if amount:
            return {key: value for key, value in zip(("smallest", "largest"), bounds, strict=True) if value}
    key, _, given = (part.strip() for part in text.partition("="))
    values = {
        "serial": plain_serial(given),
        "wwn": plain_wwn(given),
        "type": given.lower() * (given.lower() in TYPES),
    }
    if value := values.get(key.lower()):
        return {key.lower(): value}
    raise ValueError(f"{text!r:.80} does not select a disk. Write it like {EXAMPLES}.")
