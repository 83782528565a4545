"""What is accepted as a disk image, by the code that both the worker and the machine run."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile

import pytest

from provisioning.errors import Failure, Transient
from provisioning.installer import images
from provisioning.tinkerbell import disk_images, templates
from tests.hardware.disk_images import MIB, image
from tests.lab import Mirror
from tests.support.installation import CHECKOUT

RAW = image()
COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
    ".zst": images.zstd.compress,
}


def examine(name, content):
    return images.examine(name, (content[at : at + 70_001] for at in range(0, len(content), 70_001)))


def tar(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (entry := tarfile.TarInfo("disk.raw")).size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_whole_image_is_accepted_and_a_cut_one_is_not(suffix):
    file = COMPRESSORS[suffix](RAW)
    found = examine(f"os.raw{suffix}", file)
    assert (found.size, found.digest, found.firmwares) == (
        4 * MIB,
        hashlib.sha256(RAW).hexdigest(),
        ["UEFI", "BIOS"],
    )
    for algorithm in ("sha256", "sha512"):
        assert not list(found.problems(f"{algorithm}:{hashlib.new(algorithm, file).hexdigest()}", 1, "ext4"))
    with pytest.raises(Failure, match=r"incomplete|ends after"):
        examine(f"os.raw{suffix}", file[:-9])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("ubuntu.img", b"QFI\xfb" + RAW, "a qcow2 image"),
        ("debian.raw.xz", lzma.compress(tar(RAW)), "a tar archive"),
        ("os.raw", gzip.compress(RAW), "does not end in .gz"),
        ("os.raw.gz", RAW, "not really a .gz file"),
        ("os.raw.zst", RAW, "not really a .zst file"),
        ("os.raw", b"<html>Sign in</html>", "no partition table"),
        ("os.raw", RAW[2 * MIB :], "no partition table"),
        ("os.raw", b"", "no partition table"),
    ],
    ids=range(8),
)
def test_anything_else_is_named(name, content, cause):
    with pytest.raises(Failure, match=cause):
        examine(name, content)


def test_a_wrong_checksum_root_or_firmware_is_named():
    checksum, root = examine("os.raw", RAW).problems(f"sha256:{'0' * 64}", 2, "ext4")
    assert hashlib.sha256(RAW).hexdigest() in checksum.cause
    assert "It has ext4 on partition 1" in root.cause
    assert examine("os.raw", image(uefi=False)).firmwares == ["BIOS"]
    assert examine("os.raw", image(boot_code=b"")).firmwares == ["UEFI"]


def test_the_worker_tells_a_missing_image_from_an_unreachable_server(tmp_path):
    with Mirror() as mirror:
        mirror.add("os.raw", RAW)
        assert disk_images.examine(f"{mirror.url}/os.raw", tmp_path).size == len(RAW)
        mirror.add("os.raw", RAW + bytes(512))
        assert disk_images.examine(f"{mirror.url}/os.raw", tmp_path).size == len(RAW) + 512
        with pytest.raises(Failure, match="HTTP 404") as missing:
            disk_images.examine(f"{mirror.url}/other.raw", tmp_path)
    assert not isinstance(missing.value, Transient)
    with pytest.raises(Transient):
        disk_images.examine("http://127.0.0.1:1/os.raw", tmp_path)


def test_the_manual_names_the_pinned_container_images():
    manual = (CHECKOUT / "docs/provisioning.md").read_text()
    assert all(f"`{one}`" in manual for one in (templates.IMAGE2DISK, templates.WRITEFILE, templates.PYTHON))
