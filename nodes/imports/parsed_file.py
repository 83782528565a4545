"""The parsed content of a file in any format, with the problems found in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nodes.imports.limits import ValueCounter, count_hosts
from nodes.imports.mapping import CHOICES, SHEET, Mapping, Question
from nodes.imports.roles import word

MAX_PROBLEMS = 50  # applies separately to errors and to warnings
MAX_QUESTIONS = 200  # applies separately to open questions and to automatically answered ones
MAX_IGNORED = 100  # names of each kind


@dataclass(frozen=True)
class Problem:
    line: int | None
    cause: str
    remedy: str
    is_warning: bool = False
    file: str = ""  # only for a fleet file, which may have several parts
    field: str = ""


class InvalidInput(Exception):
    """An error in the imported file, with its line and a remedy."""

    def __init__(self, line: int | None, cause: str, remedy: str, *, field: str = "") -> None:
        self.problem = Problem(line, cause, remedy, field=field)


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
    """One item in a file. `fields` has only the model fields that the file sets, with relations by name."""

    name: str
    line: int | None
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    roles: tuple[str, ...] = ()
    login: Login = Login()
    hops: tuple[Hop, ...] = ()  # jump hosts, in connection order
    has_address: bool = True  # if false, a new node uses its name as its address
    lacks_role: bool = False  # true only if other hosts in the file have a role
    skip_reason: str = ""
    # Only in Nodeyard's own format:
    sources: Sequence[tuple[str, Any]] = ()  # the file and the map of the item, and then of its groups
    directives: dict[str, Any] | None = None  # what is meant for `apply`, and not stored

    def place_of(self, name: str) -> tuple[str, int | None]:
        """Return the file and the line that give a field its value."""
        places = ((file, source.line_of(name)) for file, source in self.sources if name in source)
        return next(places, (self.sources[0][0] if self.sources else "", self.line))


@dataclass
class ParsedFile:
    mapping: Mapping = field(default_factory=Mapping)
    format: str = ""
    encoding: str = ""
    clusters: list[Entry] = field(default_factory=list)
    credentials: list[Entry] = field(default_factory=list)
    jump_hosts: list[Entry] = field(default_factory=list)
    nodes: list[Entry] = field(default_factory=list)
    hardware: list[Entry] = field(default_factory=list)
    templates: list[Entry] = field(default_factory=list)
    scripts: list[Entry] = field(default_factory=list)
    groups: list[Entry] = field(default_factory=list)
    name: str = ""  # of a fleet file
    is_exact: bool = False  # the file's values replace the inventory's, and none may be left out
    file: str = ""  # the file that is being read
    has_errors: bool = False
    _questions: dict[tuple[str, str], Question] = field(default_factory=dict)
    _question_counts: Counter[bool] = field(default_factory=Counter)  # by whether they are open
    _errors: list[Problem] = field(default_factory=list)
    _warnings: dict[str, Problem] = field(default_factory=dict)
    _unlisted: Counter[bool] = field(default_factory=Counter)  # by whether they are warnings
    _ignored: dict[tuple[str, str], dict[str, int | None]] = field(default_factory=dict)
    _values: ValueCounter = field(default_factory=lambda: ValueCounter("each field and label of each host"))

    def add(self, entries: list[Entry], entry: Entry) -> None:
        """Add an entry and check the limits.

        A group's labels count once per host, since each node stores them.
        """
        entries.append(entry)
        count_hosts(len(self.nodes) + len(self.hardware))
        self._values.add(sum(map(_size_of, entry.fields.values())))

    def fail(self, line: int | None, cause: str, remedy: str, *, field: str = "") -> None:
        self.has_errors = True
        if len(self._errors) < MAX_PROBLEMS:
            self._errors.append(Problem(line, cause, remedy, file=self.file, field=field))
        else:
            self._unlisted[False] += 1

    def fail_at(self, entry: Entry, name: str, cause: str, remedy: str) -> None:
        self.file, line = entry.place_of(name)
        self.fail(line, cause, remedy, field=name)

    @contextmanager
    def about(self, entry: Entry) -> Iterator[None]:
        """Like `with parsed`, and a problem with one of the entry's fields gets the place of that field."""
        self.file = entry.place_of("")[0]
        try:
            yield
        except InvalidInput as error:
            found = error.problem
            if found.field:
                self.fail_at(entry, found.field, found.cause, found.remedy)
            else:
                self.fail(found.line, found.cause, found.remedy)

    def warn(self, line: int | None, cause: str, remedy: str) -> None:
        if cause in self._warnings or len(self._warnings) < MAX_PROBLEMS:
            self._warnings.setdefault(cause, Problem(line, cause, remedy, True, self.file))
        else:
            self._unlisted[True] += 1

    def ignore(self, kind: str, name: str, line: int | None, remedy: str) -> None:
        """Record a column, variable or key that is in the file but is not imported."""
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
                cause = (
                    f"The mapping has an answer for the {kind.removesuffix('s')} {name!r:.80}, which "
                    "is not in the file."
                )
                self.warn(None, cause, "Check its spelling.")

    @property
    def questions(self) -> list[Question]:
        return list(self._questions.values())

    @property
    def problems(self) -> list[Problem]:
        """The errors, then the warnings. Open questions also stop an import, but are not included."""
        found = [*self._errors, *self._warnings.values()]
        for (kind, remedy), names in self._ignored.items():
            listed = ", ".join(list(names)[:MAX_IGNORED]) + (" and more" if len(names) > MAX_IGNORED else "")
            cause = f"These {kind} are not imported: {listed}."
            found.append(Problem(next(iter(names.values())), cause, remedy, is_warning=True))
        found.sort(key=lambda one: (one.is_warning, one.file, one.line or 0))
        for is_warning, count in sorted(self._unlisted.items()):
            cause = f"{count:,} more {'warnings' if is_warning else 'errors'} are not listed."
            found.append(
                Problem(None, cause, "Correct the problems above, and preview the file again.", is_warning)
            )
        return found

    def __enter__(self) -> None:
        """Record an InvalidInput raised in the block as a problem, so that the rest of the file is read."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, InvalidInput):
            self.fail(
                error.problem.line, error.problem.cause, error.problem.remedy, field=error.problem.field
            )
        return isinstance(error, InvalidInput)


def _key(kind: str, name: str) -> tuple[str, str]:
    return kind, word(name) if kind == "roles" else name


def _size_of(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(_size_of, value)) if isinstance(value, list) else 1


def port_of(text: str, line: int | None) -> int:
    digits = text.strip().removesuffix(".0")  # as a spreadsheet may write it
    if not (digits.isascii() and digits.isdecimal() and len(digits) <= 5 and 0 < int(digits) < 65536):
        raise InvalidInput(line, f"{text!r:.40} is not a valid port.", "Use a number from 1 to 65535.")
    return int(digits)
