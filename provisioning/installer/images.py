"""Verifies a disk image by reading all of it. Nodeyard does this for a plan, and the machine does it again.

Tinkerbell's image2disk only decompresses and copies. It would write a qcow2 file or half a download.
"""

import bz2
import gzip
import hashlib
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from provisioning.errors import Failure
from provisioning.installer import partitions

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = partitions.HEAD
LARGEST = 256 * 1024**3
DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
# Each format's name, with the offset and the bytes that give it away.
OTHER_FORMATS = {
    "a qcow2 image": (0, b"QFI\xfb"),
    "a VMDK image": (0, b"KDMV"),
    "a VHDX image": (0, b"vhdxfile"),
    "a tar archive": (257, b"ustar"),
    "a ZIP archive": (0, b"PK\x03\x04"),
    "an ISO image": (32769, b"CD001"),
    "compressed with gzip, but its name does not end in .gz": (0, b"\x1f\x8b"),
    "compressed with xz, but its name does not end in .xz": (0, b"\xfd7zXZ"),
    "compressed with bzip2, but its name does not end in .bz2": (0, b"BZh"),
    "compressed with zstd, but its name does not end in .zst": (0, b"\x28\xb5\x2f\xfd"),
}
FILE_SYSTEMS = {"ext4": (1080, b"\x53\xef"), "xfs": (0, b"XFSB"), "btrfs": (65600, b"_BHRfS_M")}
SUPERBLOCK = 66 * 1024  # enough of a partition's start for all of those
CONVERT = "Convert it with `qemu-img convert -O raw`, and compress the result with zstd, gzip, xz or bzip2."
UPLOAD_AGAIN = "Copy the image to its server again."


@dataclass(frozen=True)
class Image:
    checksums: dict[str, str]  # of the file as it is downloaded, by algorithm
    size: int  # after decompression, like the digest
    digest: str
    file_systems: dict[str, str]  # by partition number; empty for a partition that cannot be a root
    signatures: list[str]
    firmwares: list[str]  # those that can boot it

    def problems(self, checksum: str, root_partition: int, root_filesystem: str) -> Iterator[Failure]:
        algorithm, _, expected = checksum.partition(":")
        if checksum and self.checksums[algorithm] != expected:
            yield Failure(
                f"The image's checksum is {algorithm}:{self.checksums[algorithm]}, not {checksum}.",
                "`image_checksum` must be that of the file at `image_url`, after conversion and compression. "
                f"If it is, the file is damaged. {UPLOAD_AGAIN}",
            )
        if self.file_systems.get(str(root_partition)) != root_filesystem:
            found = ", ".join(f"{kind} on partition {n}" for n, kind in self.file_systems.items() if kind)
            yield Failure(
                f"The image has no {root_filesystem} file system on partition {root_partition}. "
                f"It has {found or 'no ext4, xfs or btrfs partition'}.",
                "Set `root_partition` and `root_filesystem` to those of the image's root file system.",
            )

    def why_not_bootable(self, firmware: str) -> str:
        lacks = "EFI system partition" if firmware == "UEFI" else "BIOS boot loader"
        return (
            "" if firmware in self.firmwares else f"The image has no {lacks}, so {firmware} cannot boot it."
        )


def is_compressed(url: str) -> bool:
    return PurePosixPath(url).suffix in DECOMPRESSORS


def examine(url: str, download: Iterable[bytes], on_block: Callable[[], None] = lambda: None) -> Image:
    """Read a whole image. Raise Failure unless it is a complete raw disk image."""
    source = _Download(download)
    blocks = _decompressed(url, source)
    head = next(blocks, b"")
    table = _partitions_of(head)
    starts = {one.number: bytearray() for one in table}
    digest, size, block = hashlib.sha256(), 0, head
    while block:
        for one in table:
            starts[one.number] += block[max(one.start - size, 0) : max(one.start + SUPERBLOCK - size, 0)]
        digest.update(block)
        size += len(block)
        if size > LARGEST:
            raise Failure(f"The image is larger than {LARGEST // 1024**3} GiB.", "Use a smaller image.")
        on_block()
        block = next(blocks, b"")
    if size < (needed := max(one.start + one.size for one in table)):
        raise Failure(f"The image ends after {size} bytes, but its partitions need {needed}.", UPLOAD_AGAIN)
    firmwares = {"UEFI": any(one.is_efi_system for one in table), "BIOS": partitions.has_boot_code(head)}
    return Image(
        checksums={one.name: one.hexdigest() for one in source.hashes},
        size=size,
        digest=digest.hexdigest(),
        file_systems={str(number): _recognized(FILE_SYSTEMS, start) for number, start in starts.items()},
        signatures=[one.signature.hex() for one in table if any(one.signature)],
        firmwares=[name for name, boots in firmwares.items() if boots],
    )


def _partitions_of(head: bytes) -> list[partitions.Partition]:
    if other := _recognized(OTHER_FORMATS, head):
        remedy = "Rename the file." if other.startswith("compressed") else CONVERT
        raise Failure(f"The image is {other}. Only a raw disk image can be installed.", remedy)
    if not (table := partitions.read(head)):
        cause = "The image has no partition table, so it is not a raw image of a whole disk."
        raise Failure(cause, "Check that `image_url` leads to the image itself, and not to a web page.")
    return table


def _recognized(formats: dict[str, tuple[int, bytes]], start: bytes | bytearray) -> str:
    return next((name for name, (offset, magic) in formats.items() if start.startswith(magic, offset)), "")


def _decompressed(url: str, source: "_Download") -> Iterator[bytes]:
    suffix = PurePosixPath(url).suffix
    file = DECOMPRESSORS.get(suffix, lambda plain: plain)(io.BufferedReader(source))
    try:
        yield from iter(lambda: file.read(BLOCK), b"")
    except EOFError:
        raise Failure("The compressed image is incomplete.", UPLOAD_AGAIN) from None
    except (OSError, lzma.LZMAError, zlib.error, zstd.ZstdError):
        raise Failure(f"The image is damaged, or is not really a {suffix} file.", UPLOAD_AGAIN) from None
    while source.read(BLOCK):  # a decompressor may leave padding unread, which the checksum includes
        pass


class _Download(io.RawIOBase):
    """A file that reads the blocks of a download, and computes its checksums."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self.hashes = hashlib.sha256(), hashlib.sha512()
        self._blocks, self._rest = iter(blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._blocks, b""))
            for one in self.hashes:
                one.update(self._rest)
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
