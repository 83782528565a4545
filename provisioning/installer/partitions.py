"""Reads the partition table at the start of a disk or of a disk image."""

import struct
import uuid
from dataclasses import dataclass

HEAD = 1024 * 1024  # enough of a disk's start for its partition table
SECTOR = 512
EFI_SYSTEM = (uuid.UUID("c12a7328-f81f-11d2-ba4b-00a0c93ec93b").bytes_le, b"\xef")


@dataclass(frozen=True)
class Partition:
    number: int
    start: int  # in bytes, like the size
    size: int
    kind: bytes
    signature: bytes  # the partition's GUID, or the four bytes that identify a disk with an MBR

    @property
    def is_efi_system(self) -> bool:
        return self.kind in EFI_SYSTEM


def read(head: bytes) -> list[Partition]:
    """Return the partitions of a GPT, or the primary ones of an MBR. Anything else has none."""
    if head[510:512] != b"\x55\xaa":
        return []
    head = head.ljust(HEAD, b"\0")
    sector = next((size for size in (SECTOR, 4096) if head.startswith(b"EFI PART", size)), 0)
    return _of_gpt(head, sector) if sector else _of_mbr(head)


def has_boot_code(head: bytes) -> bool:
    """Return whether a BIOS would find a boot loader."""
    return any(head[:440])


def _of_gpt(head: bytes, sector: int) -> list[Partition]:
    first_sector, count, length = struct.unpack_from("<QII", head, sector + 72)
    offsets = (first_sector * sector + index * length for index in range(min(count, 128)))
    entries = (struct.unpack_from("<16s16sQQ", head, at) for at in offsets if at + 48 <= len(head))
    return [
        Partition(number, first * sector, (last - first + 1) * sector, kind, guid)
        for number, (kind, guid, first, last) in enumerate(entries, 1)
        if any(kind)
    ]


def _of_mbr(head: bytes) -> list[Partition]:
    return [
        Partition(number, first * SECTOR, count * SECTOR, kind, head[440:444])
        for number, (kind, first, count) in enumerate(struct.iter_unpack("<4x1s3xII", head[446:510]), 1)
        if any(kind)
    ]
