"""What an import would do to one item, judged before anything is written."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError

from controlplane.errors import Refusal
from controlplane.storable import UNSTORABLE
from nodes.imports.reading import Entry, Reading, Unreadable
from nodes.models import Named
from nodes.ssh_keys import fingerprint
from nodes.validators import parse_taint

Item = TypeVar("Item", bound=Named)
ROUTE = ("address", "port", "via", "host_key")


@dataclass
class Change(Generic[Item]):
    """A new item has its fields already. Of one that exists, `fields` are those that differ."""

    item: Item
    entry: Entry
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    action: str = "keep"  # or create, update or skip
    before: dict[str, Any] = field(default_factory=dict, repr=False)  # the old value of each of `fields`
    refused: dict[str, Any] = field(default_factory=dict, repr=False)  # the file's values that are not taken
    skip_reason: str = ""


def skipped(item: Item, entry: Entry, reason: str) -> Change[Item]:
    return Change(item, entry, action="skip", skip_reason=reason)


def changed(item: Item, wanted: dict[str, Any], entry: Entry) -> Change[Item]:
    is_new = item.pk is None
    fields = {name: value for name, value in wanted.items() if is_new or getattr(item, name) != value}
    if fields:
        _validate(item if is_new else copy.copy(item), fields, entry)
    before = {} if is_new else {name: getattr(item, name) for name in fields}
    return Change(item, entry, fields, "create" if is_new else "update" if fields else "keep", before)


def added_to(item: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with the labels and taints that the item has and the file does not mention."""
    merged = dict(fields)
    if "labels" in fields:
        merged["labels"] = item.labels | fields["labels"]
    if "taints" in fields and item.taints:
        given = {_taint_key(one): one for one in fields["taints"]}
        merged["taints"] = list(({_taint_key(one): one for one in item.taints} | given).values())
    return merged


def _taint_key(text: object) -> tuple[str, str]:
    taint = parse_taint(str(text))
    return taint["key"], taint["effect"]


class Guard:
    """Keeps the values of an item that an import must not change, and says so where the file differs."""

    def __init__(self, item: Named, fields: dict[str, Any], entry: Entry, reading: Reading) -> None:
        self.item, self.fields, self._entry, self._reading = item, dict(fields), entry, reading
        self.refused: dict[str, Any] = {}

    def keep(self, name: str, current: Any, why: str, remedy: str) -> None:
        given = self.fields.pop(name, current)
        if str(given or "") == str(current or ""):
            return
        self.refused[name] = given
        own, other = (_shown(name, value) for value in (current, given))
        cause = f"{self.item} keeps its {name.replace('_', ' ')} ({own}), where the file has {other}: {why}."
        self._reading.warn(self._entry.line, cause, remedy)

    def keep_working_route(self) -> None:
        """A route on which a host key has been seen works. Only a file that has the same key can move it."""
        pinned = getattr(self.item, "host_key", "")
        if not self.fields.get("host_key"):
            self.fields.pop("host_key", None)
        for name in ROUTE if pinned and self.fields.get("host_key") != pinned else ():
            why = "its host key is pinned, and the file does not give that key"
            self.keep(name, getattr(self.item, name), why, f"Edit {self.item} on its page to change it.")


def _shown(name: str, value: Any) -> str:
    if name == "host_key":
        return fingerprint(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or ""))[:120] or "none"


def _validate(item: Named, fields: dict[str, Any], entry: Entry) -> None:
    """Without queries: what the item refers to is looked up elsewhere, and so is whether its name is free."""
    for name, value in fields.items():
        setattr(item, name, value)
        if isinstance(value, str) and ("\ufffd" in value or UNSTORABLE.search(value)):
            raise Unreadable(
                entry.line, f"The {name} has a character that cannot be read.", "Save it as UTF-8."
            )
    needed = {*fields, *(() if item.pk else ("name", "address", "username", "data"))}
    try:
        item.clean_fields(
            [one.name for one in item._meta.fields if one.is_relation or one.name not in needed]
        )
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        cause = f"The {name.replace('_', ' ')} of {entry.name!r:.80} is wrong."
        cause = cause if entry.name else "This entry has no name."
        raise Unreadable(entry.line, cause, " ".join(messages)) from None


@contextmanager
def on_its_line(entry: Entry) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Unreadable(entry.line, f"{entry.name:.80}: {refusal.cause}", refusal.remedy) from None


class Registry(Generic[Item]):
    """The items of one kind, with those that the import adds."""

    def __init__(self, model: type[Item], items: Iterator[Item]) -> None:
        self.model, self.by_name = model, {item.name: item for item in items}
        self.changes: list[Change[Item]] = []
        self._lines: dict[str, int | None] = {}
        self._numbers: dict[str, int] = {}

    def put(self, item: Item, wanted: dict[str, Any], entry: Entry) -> Item:
        name = wanted.get("name", item.name)
        if name in self._lines:
            where = f"line {self._lines[name]}" if self._lines[name] else "another entry"
            raise Unreadable(entry.line, f"{entry.name!r:.80} is the same as {where}.", "Keep one of them.")
        self.changes.append(changed(item, wanted, entry))
        self.by_name[name], self._lines[name] = item, entry.line
        return item

    def put_guarded(self, guard: Guard, entry: Entry) -> Any:
        item: Any = guard.item
        self.put(item, added_to(item, guard.fields), entry)
        self.changes[-1].refused = guard.refused
        return item

    def find(self, name: object, line: int | None) -> Item:
        if isinstance(name, str) and name in self.by_name:
            return self.by_name[name]
        raise Unreadable(
            line, f"There is no {self.model._meta.verbose_name} named {name!r:.80}.", "Add it first."
        )

    def free_name(self, stem: str) -> str:
        name = stem
        while name in self.by_name:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}-{self._numbers[stem]}"
        return name
