"""Small disk images, with partition tables that are written here as the specifications describe them."""

import struct
import uuid

MIB = 1024 * 1024
LINUX, EFI = (
    uuid.UUID("0fc63daf-8483-4772-8e79-3d69d8477de4"),
    uuid.UUID("c12a7328-f81f-11d2-ba4b-00a0c93ec93b"),
)


def gpt(*partitions, boot_code=b"\xeb\x63"):
    """Return the first MiB of a disk. Each partition is a type, a start and a size in MiB."""
    head = bytearray(boot_code.ljust(MIB, b"\0"))
    head[446:462], head[510:520] = struct.pack("<4xB3xII", 0xEE, 1, 2**32 - 1), b"\x55\xaaEFI PART"
    struct.pack_into("<QII", head, 512 + 72, 2, 128, 128)
    for index, (kind, start, size) in enumerate(partitions):
        guid = uuid.UUID(int=0xC0FFEE00 + index).bytes_le
        struct.pack_into(
            "<16s16sQQ",
            head,
            1024 + 128 * index,
            kind.bytes_le,
            guid,
            start * 2048,
            (start + size) * 2048 - 1,
        )
    return bytes(head)


def image(*, uefi=True, **options):
    """Return an image of 4 MiB whose first partition looks like ext4."""
    root = (bytes(1080) + b"\x53\xef").ljust(2 * MIB, b"r")
    return gpt((LINUX, 2, 2), *[(EFI, 1, 1)] * uefi, **options) + bytes(MIB) + root
