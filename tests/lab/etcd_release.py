"""Debian's etcd, packed as upstream releases it."""

import gzip
import hashlib
from pathlib import Path

from .images import tar_bytes
from .rootfs import rootfs
from .settings import LAB_DIR
from .system import build_once

ETCD_VERSION = "3.5.16"  # Debian 13's
PROGRAMS = ("etcd", "etcdctl", "etcdutl")


def etcd_release() -> Path:
    """A folder with the archive and its SHA256SUMS."""

    def fill(folder: Path) -> None:
        stem = f"etcd-v{ETCD_VERSION}-linux-amd64"
        members = {f"{stem}/{name}": (rootfs() / "usr/bin" / name).read_bytes() for name in PROGRAMS}
        archive = gzip.compress(tar_bytes(members), compresslevel=1, mtime=0)
        (folder / f"{stem}.tar.gz").write_bytes(archive)
        (folder / "SHA256SUMS").write_text(f"{hashlib.sha256(archive).hexdigest()}  {stem}.tar.gz\n")

    return build_once(LAB_DIR / f"etcd-{ETCD_VERSION}-{rootfs().name}", fill)
