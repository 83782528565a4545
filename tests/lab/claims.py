"""Shares host numbers and the bridge between processes.

A number is taken while its folder exists. The owner holds a lock on that folder, so a folder that
nobody has locked belongs to a dead process, unless it is marked as kept.
"""

import fcntl
import itertools
import os
from contextlib import AbstractContextManager

from . import network
from .host import Host
from .settings import HOSTS_DIR, LAB_DIR
from .system import LabError, is_locked, locked, try_lock

BRIDGE_USERS = LAB_DIR / "bridge.lock"
KEPT = "kept"
# In turn rather than lowest first: a cluster that tests share may still list a removed host as a Node.
_numbers = itertools.cycle(network.HOST_NUMBERS)


def _registry() -> AbstractContextManager[None]:
    HOSTS_DIR.mkdir(parents=True, exist_ok=True)
    return locked(LAB_DIR / "hosts.lock")


def taken_numbers() -> list[int]:
    return sorted(int(home.name.removeprefix("node")) for home in HOSTS_DIR.glob("node*"))


def claim(kind: type[Host] = Host) -> Host:
    """Take the next free number for this process."""
    with _registry():
        for number in itertools.islice(_numbers, len(network.HOST_NUMBERS)):
            home = Host(number).home
            if not home.exists():
                home.mkdir()
                return kind(number, try_lock(home))
    raise LabError("Every host number is taken; `python -m tests.lab down` frees those of kept hosts.")


def keep(host: Host) -> None:
    """Let a host outlive this process."""
    (host.home / KEPT).touch()


def take_over(number: int) -> Host | None:
    """Become the owner of a host; None if a live process owns it, or if there is no such host."""
    with _registry():
        descriptor = try_lock(Host(number).home)
    return None if descriptor is None else Host(number, descriptor)


def reap() -> None:
    """Remove the hosts of dead processes."""
    with _registry():
        orphans = [
            Host(number, descriptor)
            for number in taken_numbers()
            if not (Host(number).home / KEPT).exists()
            and (descriptor := try_lock(Host(number).home)) is not None
        ]
    for host in orphans:
        host.remove()


def hold_bridge() -> int:
    """Make the bridge if need be. It stays at least until `release_bridge` gets the returned descriptor."""
    with _registry():
        network.add_bridge()
        descriptor = os.open(BRIDGE_USERS, os.O_RDONLY | os.O_CREAT, 0o644)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        return descriptor


def release_bridge(descriptor: int) -> None:
    with _registry():
        os.close(descriptor)
        if not taken_numbers() and not is_locked(BRIDGE_USERS):
            network.remove_bridge()
