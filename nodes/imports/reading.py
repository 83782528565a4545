"""What a file says, whatever its format, and what is wrong with it."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from controlplane.errors import TooLarge

MAX_BYTES = 20 * 1024 * 1024
MAX_HOSTS = 100_000
MAX_PROBLEMS = 100
ROLES = ("control-plane", "etcd", "worker")
ROLE_WORDS = {
    **dict.fromkeys(("kube_control_plane", "kube_master", "k3s_server", "server"), "control-plane"),
    **dict.fromkeys(("control_plane", "control_planes", "controlplane", "cp"), "control-plane"),
    **dict.fromkeys(("master", "masters"), "control-plane"),
    **dict.fromkeys(("kube_node", "k3s_agent", "agent", "agents", "node", "nodes"), "worker"),
    **dict.fromkeys(("worker", "workers"), "worker"),
    "etcd": "etcd",
}


@dataclass(frozen=True)
class Problem:
    line: int | None
    cause: str
    remedy: str
    is_warning: bool = False

    def __str__(self) -> str:
        return f"Line {self.line}: {self.cause}" if self.line else self.cause


class Unreadable(Exception):
    def __init__(self, line: int | None, cause: str, remedy: str) -> None:
        self.problem = Problem(line, cause, remedy)


@dataclass(frozen=True)
class Login:
    username: str = ""
    password: str = field(default="", repr=False)
    sudo_password: str = field(default="", repr=False)


@dataclass(frozen=True)
class Hop:
    address: str
    port: int = 22
    login: Login = Login()
    name: str = ""


@dataclass
class Entry:
    """One item. `fields` are its model's, with other items by name, and only those that the file gives."""

    name: str
    line: int | None
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    roles: tuple[str, ...] = ()
    login: Login = Login()
    hops: tuple[Hop, ...] = ()  # the one that is dialled comes first


@dataclass
class Reading:
    format: str = ""
    clusters: list[Entry] = field(default_factory=list)
    credentials: list[Entry] = field(default_factory=list)
    jump_hosts: list[Entry] = field(default_factory=list)
    nodes: list[Entry] = field(default_factory=list)
    hardware: list[Entry] = field(default_factory=list)
    templates: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    has_errors: bool = False

    def fail(self, line: int | None, cause: str, remedy: str) -> None:
        self.has_errors = True
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(line, cause, remedy))

    def warn(self, line: int | None, cause: str, remedy: str) -> None:
        is_new = len(self.problems) < MAX_PROBLEMS // 2 and all(one.cause != cause for one in self.problems)
        if is_new:
            self.problems.append(Problem(line, cause, remedy, is_warning=True))

    def __enter__(self) -> None:
        """What cannot be read inside becomes a problem, and the rest of the file is still read."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Unreadable):
            self.fail(error.problem.line, error.problem.cause, error.problem.remedy)
        return isinstance(error, Unreadable)


def word(text: str) -> str:
    """A heading or a group's name, however it is spelt."""
    return "_".join(text.lower().replace("-", " ").replace("_", " ").split())


def port_of(text: str, line: int | None) -> int:
    digits = text.strip().removesuffix(".0")  # as a spreadsheet may write it
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= 5 and 0 < int(digits) < 65536):
        raise Unreadable(line, f"{text!r:.40} is not a port.", "Give a number from 1 to 65535.")
    return int(digits)


def too_large(cause: str, remedy: str = "Split the file.") -> NoReturn:
    raise TooLarge(cause, remedy, field="file")


def count_hosts(count: int) -> None:
    if count > MAX_HOSTS:
        too_large(f"The file has more than {MAX_HOSTS:,} hosts.")
