"""The UEFI firmware's boot entries, as chapter 3 of the UEFI specification defines them."""

import platform
import struct
from collections.abc import Iterable
from itertools import count
from pathlib import Path, PurePosixPath

from provisioning.installer.partitions import SECTOR, Partition

TITLE = "Nodeyard"
GLOBAL = "8be4df61-93ca-11d2-aa0d-00e098032b8c"
ATTRIBUTES = struct.pack("<I", 7)  # non-volatile, and visible at boot and at run time
ACTIVE = 1


def firmware() -> str:
    return "UEFI" if Path("/sys/firmware/efi").exists() else "BIOS"


def loader_in(efi_partition: Path) -> PurePosixPath | None:
    """Prefer the distribution's own shim, which also works with Secure Boot, to the fallback loader."""
    architecture = "aa64" if platform.machine() == "aarch64" else "x64"
    files = sorted(
        PurePosixPath("/", path.relative_to(efi_partition)) for path in efi_partition.glob("*/*/*")
    )
    own = [path for path in files if path.parent.name.lower() != "boot"]
    for name, paths in (("shim", own), ("grub", own), ("boot", files)):
        if found := [path for path in paths if path.name.lower() == f"{name}{architecture}.efi"]:
            return found[0]
    return None


class BootEntries:
    def __init__(self, variables: Path) -> None:
        """`variables` is where efivarfs is mounted."""
        self._variables = variables

    def add_first(self, partition: Partition, loader: PurePosixPath) -> None:
        self.remove([partition])
        number = next(number for number in count() if number not in self._entries())
        self._path(f"Boot{number:04X}").write_bytes(ATTRIBUTES + _load_option(partition, loader))
        self._set_order([number, *(other for other in self._order() if other != number)])

    def remove(self, partitions: Iterable[Partition]) -> None:
        """Remove the entries that boot from one of these partitions."""
        endings = [_signature(one) for one in partitions if any(one.signature)]
        stale = {
            n: path for n, path in self._entries().items() if any(one in path.read_bytes() for one in endings)
        }
        if stale:
            self._set_order([number for number in self._order() if number not in stale])
        for path in stale.values():
            path.unlink()

    def _entries(self) -> dict[int, Path]:
        return {
            int(path.name[4:8], 16): path for path in self._variables.glob(f"Boot{'[0-9A-F]' * 4}-{GLOBAL}")
        }

    def _order(self) -> list[int]:
        path = self._path("BootOrder")
        return (
            [number for (number,) in struct.iter_unpack("<H", path.read_bytes()[4:])] if path.exists() else []
        )

    def _set_order(self, numbers: list[int]) -> None:
        self._path("BootOrder").write_bytes(ATTRIBUTES + struct.pack(f"<{len(numbers)}H", *numbers))

    def _path(self, name: str) -> Path:
        return self._variables / f"{name}-{GLOBAL}"


def _signature(partition: Partition) -> bytes:
    table = 2 if len(partition.signature) == 16 else 1  # GPT or MBR
    return struct.pack("<16sBB", partition.signature, table, table)


def _load_option(partition: Partition, loader: PurePosixPath) -> bytes:
    place = struct.pack("<IQQ", partition.number, partition.start // SECTOR, partition.size // SECTOR)
    file = _utf16(str(loader).replace("/", "\\"))
    nodes = ((4, 1, place + _signature(partition)), (4, 4, file), (0x7F, 0xFF, b""))  # disk, file, end
    path = b"".join(struct.pack("<BBH", kind, subtype, 4 + len(data)) + data for kind, subtype, data in nodes)
    return struct.pack("<IH", ACTIVE, len(path)) + _utf16(TITLE) + path


def _utf16(text: str) -> bytes:
    return f"{text}\0".encode("utf-16-le")
