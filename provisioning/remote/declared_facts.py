"""Which facts are read from every host. Each topic declares the facts that its steps ask about.

One script reads them all in one round trip. A path that the script does not read would always look absent, so
asking about an undeclared fact raises instead.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

FILES: list[str] = []
CERTIFICATES: list[str] = []
PATHS: list[str] = []
PROGRAMS: list[str] = []
UNITS: list[str] = []

# The script finds these by itself: the kubelet's drop-ins, and files in k3s's data folder, wherever that is.
DISCOVERED_FILES = (
    "*/kubelet.service.d/*",
    *("*/agent/server-ca.crt", "*/agent/client-kubelet.crt", "*/agent/pod-manifests/yurt*hub.yaml"),
)
DISCOVERED_PATHS = ("*/agent", "*/agent/images/*")


class UndeclaredFact(Exception):
    """A mistake in a step, not a problem of the host."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(
            f"No topic reads {name!r} from hosts. Call declare({kind}=[...]) where the step is defined."
        )


def declare(
    *,
    files: Iterable[str] = (),
    certificates: Iterable[str] = (),
    paths: Iterable[str] = (),
    programs: Iterable[str] = (),
    units: Iterable[str] = (),
) -> None:
    """Call this when a module is imported. Paths may contain `*`, but no spaces.

    `files` are read whole, and `certificates` without their private keys. Of `paths`, only the existence and
    the modification time are read.
    """
    given = (
        (FILES, files),
        (CERTIFICATES, certificates),
        (PATHS, paths),
        (PROGRAMS, programs),
        (UNITS, units),
    )
    for declared, names in given:
        declared += [name for name in dict.fromkeys(names) if name not in declared]


def is_declared_file(path: str) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in (*FILES, *CERTIFICATES, *DISCOVERED_FILES))


@cache
def require_file(path: str) -> None:
    if not is_declared_file(path):
        raise UndeclaredFact("files", path)


@cache
def require_path(path: str) -> None:
    patterns = (*PATHS, *FILES, *CERTIFICATES, *DISCOVERED_FILES, *DISCOVERED_PATHS)
    if not any(fnmatchcase(path, pattern) for pattern in patterns):
        raise UndeclaredFact("paths", path)


class HostFiles(dict[str, str]):
    """The contents of the declared files that exist, by path."""

    def get(self, path: str, default: Any = None, /) -> Any:
        if path not in self:
            require_file(path)
        return super().get(path, default)


class HostPrograms(dict[str, str]):
    """The paths of the declared programs that are installed, by name."""

    def __contains__(self, name: object) -> bool:
        if name not in PROGRAMS:
            raise UndeclaredFact("programs", str(name))
        return super().__contains__(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401
