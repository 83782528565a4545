"""The system calls that Python's standard library lacks."""

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MS_RDONLY = 1
RB_AUTOBOOT = 0x01234567


@contextmanager
def mounted(source: Path | str, file_system: str, *, read_only: bool = True) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp())
    flags = ctypes.c_ulong(MS_RDONLY * read_only)
    _call("mount", os.fsencode(source), bytes(folder), file_system.encode(), flags, None)
    try:
        yield folder
    finally:
        _call("umount", bytes(folder))
        folder.rmdir()


def reboot() -> None:
    """Reboot at once. In a container, this works only in the host's PID namespace."""
    os.sync()
    _call("reboot", RB_AUTOBOOT)


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
