"""Lists and opens the machine's disks. Everything is read from sysfs, so this works without udev."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from nodes.disks import Disk, plain_serial, plain_wwn, without_second_paths
from provisioning.installer import partitions

SYS_BLOCK = Path("/sys/block")
BLKFLSBUF = 0x1261
NOT_DISKS = re.compile(r"sr\d+|fd\d+|mmcblk\d+(boot\d|rpmb)")
OVER_A_NETWORK = re.compile(r"/(rport-[^/]+|session\d+|nvme-fabrics)/")  # Fibre Channel, iSCSI, NVMe-oF
# GFS2, OCFS2 with each of its block sizes, and VMFS. Other machines may be using such a disk.
CLUSTER_FILE_SYSTEMS = (
    (65536, b"\x01\x16\x19\x70"),
    *((offset, b"OCFSV2") for offset in (1024, 2048, 4096, 8192)),
    (1024 * 1024, b"\x0d\xd0\x01\xc0"),
)


def disks(sys_block: Path = SYS_BLOCK) -> list[Disk]:
    return without_second_paths([_disk(folder) for folder in sorted(sys_block.iterdir()) if _is_disk(folder)])


def sector_size(disk: Disk) -> int:
    return int(_text(SYS_BLOCK / disk.name / "queue/logical_block_size"))


def partition_device(disk: Disk, number: int) -> Path | None:
    files = (SYS_BLOCK / disk.name).glob("*/partition")
    return next((Path("/dev", file.parent.name) for file in files if _text(file) == str(number)), None)


def partitions_of(device: str) -> list[partitions.Partition]:
    with opened(device) as file:
        return partitions.read(file.read(partitions.HEAD))


@contextmanager
def opened(device: str, *, to_write: bool = False) -> Iterator[FileIO]:
    """Open a disk without cached blocks. It cannot be opened to write while it is mounted or in an array."""
    flags = os.O_RDWR | os.O_EXCL if to_write else os.O_RDONLY
    with FileIO(os.open(device, flags), "r+" if to_write else "r") as file:
        fcntl.ioctl(file, BLKFLSBUF)
        yield file


def _is_disk(folder: Path) -> bool:
    is_hardware = (folder / "device").exists() and not NOT_DISKS.fullmatch(folder.name)
    return is_hardware and _text(folder / "size") != "0" and _text(folder / "hidden") != "1"


def _disk(folder: Path) -> Disk:
    is_solid = _text(folder / "queue/rotational") == "0"
    return Disk(
        name=folder.name,
        size=int(_text(folder / "size")) * 512,
        type="nvme" if folder.name.startswith("nvme") else "ssd" if is_solid else "hdd",
        model=_text(folder / "device/model"),
        serial=_serial(folder),
        wwn=plain_wwn(_text(folder / "wwid") or _text(folder / "device/wwid")),
        spared_as=_why_spared(folder),
    )


def _serial(folder: Path) -> str:
    """Each kind of disk has its serial number elsewhere: virtio, NVMe and MMC, SCSI and ATA, then USB."""
    usb = next((parent for parent in folder.resolve().parents if (parent / "idVendor").exists()), folder)
    texts = (
        _text(folder / "serial"),
        _text(folder / "device/serial"),
        _text(usb / "serial"),
        _text(folder / "device/vpd_pg80", header=4),
    )
    return next(filter(None, map(plain_serial, texts)), "")


def _why_spared(folder: Path) -> str:
    route = str(folder.resolve())
    if _text(folder / "ro") == "1":
        return "read-only"
    if _text(folder / "removable") == "1" or re.search(r"/usb\d+/", route):
        return "removable"
    transports = {_text(file) for file in folder.glob("device/nvme*/transport")} - {"pcie"}
    is_remote = bool(OVER_A_NETWORK.search(route) or transports)
    return "shared" if is_remote or _has_cluster_file_system(f"/dev/{folder.name}") else ""


def _has_cluster_file_system(device: str) -> bool:
    with suppress(OSError):  # a broken disk must not hide the others
        starts = [0, *(one.start for one in partitions_of(device))]
        with opened(device) as file:
            return any(
                os.pread(file.fileno(), len(magic), start + offset) == magic
                for start in starts
                for offset, magic in CLUSTER_FILE_SYSTEMS
            )
    return False


def _text(path: Path, header: int = 0) -> str:
    with suppress(OSError):
        return path.read_bytes()[header:].decode(errors="replace").strip()
    return ""
