"""What a file says, whatever its format, and what is wrong with it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nodes.imports.limits import ValueCounter, count_hosts
from nodes.imports.mapping import CHOICES, SHEET, Mapping, Question
from nodes.imports.roles import word

MAX_PROBLEMS = 50  # errors, and as many warnings
MAX_QUESTIONS = 200  # open ones, and as many that Nodeyard has answered itself
MAX_IGNORED = 100  # names of each kind


@dataclass(frozen=True)
class Problem:
    line: int | None
    cause: str
    remedy: str
    is_warning: bool = False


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
    has_address: bool = True  # if not, its name stands in for the address of a new node
    lacks_role: bool = False  # while the file's other hosts have one
    skip_reason: str = ""


@dataclass
class Reading:
    mapping: Mapping = field(default_factory=Mapping)
    format: str = ""
    encoding: str = ""
    clusters: list[Entry] = field(default_factory=list)
    credentials: list[Entry] = field(default_factory=list)
    jump_hosts: list[Entry] = field(default_factory=list)
    nodes: list[Entry] = field(default_factory=list)
    hardware: list[Entry] = field(default_factory=list)
    templates: list[Entry] = field(default_factory=list)
    has_errors: bool = False
    _questions: dict[tuple[str, str], Question] = field(default_factory=dict)
    _question_counts: Counter[bool] = field(default_factory=Counter)  # by whether they are open
    _errors: list[Problem] = field(default_factory=list)
    _warnings: dict[str, Problem] = field(default_factory=dict)
    _unlisted: Counter[bool] = field(default_factory=Counter)  # by whether they are warnings
    _ignored: dict[tuple[str, str], dict[str, int | None]] = field(default_factory=dict)
    _values: ValueCounter = field(default_factory=lambda: ValueCounter("each field and label of each host"))

    def add(self, entries: list[Entry], entry: Entry) -> None:
        """A group's labels count once for each host, since each node stores them."""
        entries.append(entry)
        count_hosts(len(self.nodes) + len(self.hardware))
        self._values.add(sum(map(_size_of, entry.fields.values())))

    def fail(self, line: int | None, cause: str, remedy: str) -> None:
        self.has_errors = True
        if len(self._errors) < MAX_PROBLEMS:
            self._errors.append(Problem(line, cause, remedy))
        else:
            self._unlisted[False] += 1

    def warn(self, line: int | None, cause: str, remedy: str) -> None:
        if cause in self._warnings or len(self._warnings) < MAX_PROBLEMS:
            self._warnings.setdefault(cause, Problem(line, cause, remedy, is_warning=True))
        else:
            self._unlisted[True] += 1

    def ignore(self, kind: str, name: str, line: int | None, remedy: str) -> None:
        """Lists a column, a variable or a key that the file has and the import does not read."""
        names = self._ignored.setdefault((kind, remedy), {})
        if len(names) <= MAX_IGNORED:
            names.setdefault(name[:80], line)

    def ask(self, question: Question) -> None:
        self.has_errors |= question.is_open
        if (key := _key(question.kind, question.name)) in self._questions:
            return
        if key in self._answered:
            self._questions[key] = question
        elif self._question_counts[question.is_open] < MAX_QUESTIONS:
            self._questions[key] = question
            self._question_counts[question.is_open] += 1

    @cached_property
    def _answered(self) -> dict[tuple[str, str], str]:
        names = {_key(kind, name): name for kind in CHOICES for name in getattr(self.mapping, kind)}
        return names | ({(SHEET, ""): self.mapping.sheet} if self.mapping.sheet else {})

    def warn_of_unused_answers(self) -> None:
        for (kind, key), name in self._answered.items():
            if (kind, key) not in self._questions:
                cause = f"The mapping names the {kind.removesuffix('s')} {name!r:.80}, which the file lacks."
                self.warn(None, cause, "Check its spelling.")

    @property
    def questions(self) -> list[Question]:
        return list(self._questions.values())

    @property
    def problems(self) -> list[Problem]:
        """Errors first. Open questions stop an import too, and are not among these."""
        found = [*self._errors, *self._warnings.values()]
        for (kind, remedy), names in self._ignored.items():
            listed = ", ".join(list(names)[:MAX_IGNORED]) + (" and more" if len(names) > MAX_IGNORED else "")
            cause = f"These {kind} are not imported: {listed}."
            found.append(Problem(next(iter(names.values())), cause, remedy, is_warning=True))
        found.sort(key=lambda one: (one.is_warning, one.line or 0))
        for is_warning, count in sorted(self._unlisted.items()):
            cause = f"{count:,} more {'warnings' if is_warning else 'errors'} are not listed."
            found.append(Problem(None, cause, "Correct those above, and preview the file again.", is_warning))
        return found

    def __enter__(self) -> None:
        """What cannot be read inside becomes a problem, and the rest of the file is still read."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, Unreadable):
            self.fail(error.problem.line, error.problem.cause, error.problem.remedy)
        return isinstance(error, Unreadable)


def _key(kind: str, name: str) -> tuple[str, str]:
    return kind, word(name) if kind == "roles" else name


def _size_of(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(_size_of, value)) if isinstance(value, list) else 1


def port_of(text: str, line: int | None) -> int:
    digits = text.strip().removesuffix(".0")  # as a spreadsheet may write it
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= 5 and 0 < int(digits) < 65536):
        raise Unreadable(line, f"{text!r:.40} is not a port.", "Give a number from 1 to 65535.")
    return int(digits)
