"""Erases a disk with zeros, and reads back what it has erased."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from provisioning.errors import Failure
from provisioning.installer import devices, partitions

MIB, GIB = 1024**2, 1024**3
LARGEST_SECTOR = 4096
# The ends of a disk or partition have its table or superblock, and the headers of RAID, LVM, ZFS and LUKS.
MARGIN = 16 * MIB
# Where btrfs and Ceph keep copies of their labels. Ceph would otherwise take the disk for one of its own.
LABEL_COPIES = (64 * MIB, GIB, 10 * GIB, 100 * GIB, 256 * GIB, 1000 * GIB)
BLKRRPART, BLKZEROOUT = 0x125F, 0x127F
ZEROS = bytes(4 * MIB)


def erase(device: str, *, in_full: bool) -> None:
    """Raise Failure if the disk cannot be written, or does not read back as zeros."""
    try:
        table = devices.partitions_of(device)
        with devices.opened(device, to_write=True) as file:
            size = file.seek(0, os.SEEK_END)
            # The partition table goes last, so that an interrupted wipe finds the partitions again.
            regions = sorted([range(size)] if in_full else _metadata(size, table), key=lambda one: -one.start)
            for region in regions:
                fcntl.ioctl(file, BLKZEROOUT, struct.pack("QQ", region.start, len(region)))
            os.fsync(file)
            with suppress(OSError):  # a disk without partitions refuses
                fcntl.ioctl(file, BLKRRPART)
        with devices.opened(device) as file:
            for region in regions:
                _require_zeros(device, file.fileno(), region)
    except OSError as error:
        cause = f"{device} could not be erased: {error.strerror}."
        raise Failure(cause, "Check that the disk works and is not locked, or replace it.") from None


def _metadata(size: int, table: list[partitions.Partition]) -> Iterator[range]:
    for start, end in [(0, size), *((one.start, min(one.start + one.size, size)) for one in table)]:
        regions = [(start, start + MARGIN), (end - MARGIN, end)]
        regions += [(start + offset, start + offset + MARGIN) for offset in LABEL_COPIES]
        for first, last in regions:
            if inside := range(max(first, start), min(last, end)):
                yield range(
                    inside.start - inside.start % LARGEST_SECTOR,
                    min(inside.stop + -inside.stop % LARGEST_SECTOR, size),
                )


def _require_zeros(device: str, descriptor: int, region: range) -> None:
    for offset in region[:: len(ZEROS)]:
        length = min(len(ZEROS), region.stop - offset)
        if os.pread(descriptor, length, offset) != ZEROS[:length]:
            cause = f"{device} still has data near byte {offset}, although the disk accepted the zeros."
            raise Failure(
                cause, "The disk is faulty. Replace it, and destroy it if its data is confidential."
            )
