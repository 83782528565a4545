"""What an import would do to one item, judged before anything is written."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError

from controlplane.api.parsing import UNSTORABLE
from controlplane.errors import Refusal
from nodes.imports.reading import Entry, Unreadable
from nodes.models import Named

Item = TypeVar("Item", bound=Named)


@dataclass
class Change(Generic[Item]):
    """A new item has its fields already. Of one that exists, `fields` are those that differ."""

    item: Item
    entry: Entry
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    action: str = "keep"  # or create, update or skip


def changed(item: Item, wanted: dict[str, Any], entry: Entry) -> Change[Item]:
    is_new = item.pk is None
    fields = {name: value for name, value in wanted.items() if is_new or getattr(item, name) != value}
    if fields:
        _validate(item if is_new else copy.copy(item), fields, entry)
    return Change(item, entry, fields, "create" if is_new else "update" if fields else "keep")


def added_to(item: Named, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that take nothing away. A route on which a host key has been seen works, and stays."""
    kept = ("address", "port", "via", "host_key") if getattr(item, "host_key", "") else ()
    merged = {name: value for name, value in fields.items() if name not in kept}
    for name in merged.keys() & {"labels", "taints"}:
        own, given = getattr(item, name), merged[name]
        merged[name] = own | given if name == "labels" else [*own, *(one for one in given if one not in own)]
    return merged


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

    def put_by_name(self, entry: Entry, fields: dict[str, Any]) -> Item:
        item = self.by_name.get(entry.name) or self.model()
        return self.put(item, {"name": entry.name} | added_to(item, fields), entry)

    def find(self, name: object, line: int | None, otherwise: Callable[[], Item] | None = None) -> Item:
        if isinstance(name, str) and name in self.by_name:
            return self.by_name[name]
        if otherwise:
            return otherwise()
        raise Unreadable(
            line, f"There is no {self.model._meta.verbose_name} named {name!r:.80}.", "Add it first."
        )

    def free_name(self, stem: str) -> str:
        name = stem
        while name in self.by_name:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}-{self._numbers[stem]}"
        return name
