"""Commands, files, locks and waiting on this machine."""

import fcntl
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class LabError(Exception):
    """The lab, or a command on one of its hosts, failed."""


def run(
    *argv: object,
    check: bool = True,
    input: str | bytes | None = None,
    timeout: float | None = None,
    label: str | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a command with its output captured. `label` names it in an error."""
    words = [str(word) for word in argv]
    label = label or shlex.join(words)
    data = input.encode() if isinstance(input, str) else input or b""
    try:
        result = subprocess.run(words, input=data, capture_output=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired as error:
        raise LabError(f"{label}\nran for over {timeout} s{_tails(error.stdout, error.stderr)}") from None
    if check and result.returncode:
        raise LabError(f"{label}\nexited with {result.returncode}{_tails(result.stdout, result.stderr)}")
    return result


def _tails(stdout: bytes | None, stderr: bytes | None) -> str:
    streams = {"stdout": stdout, "stderr": stderr}
    return "".join(
        f"\n{name}: {data[-4000:].decode(errors='replace').strip()}" for name, data in streams.items() if data
    )


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # a link inside a host's tree would be followed onto this machine
    path.write_text(text)
    path.chmod(mode)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes. The kernel frees the lock of one that dies."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def try_lock(path: Path) -> int | None:
    """Lock a file or folder until the returned descriptor is closed; None if it is locked or gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: Path) -> bool:
    descriptor = try_lock(path)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None and path.exists()


def build_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Make a folder unless it exists. It appears whole or not at all, however many processes ask."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.with_name(f"{folder.name}.lock")):
            if not folder.exists():
                partial = folder.with_name(f"{folder.name}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def wait_until(probe: Callable[[], T | None], what: str, timeout: float = 120, interval: float = 0.25) -> T:
    """Poll until `probe` returns something true, and return that."""
    began = time.monotonic()
    while not (result := probe()):
        if (waited := time.monotonic() - began) > timeout:
            raise LabError(f"Waited {timeout} s in vain for {what}.")
        # Many probes start kubectl, which takes the processor from what they wait for.
        time.sleep(min(interval + waited / 10, 6 * interval))
    return result
