"""What an import would do to one item, validated before anything is written."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError

from controlplane.errors import Refusal
from controlplane.storable import UNSTORABLE
from nodes.imports.parsed_file import Entry, InvalidInput, ParsedFile
from nodes.models import Named
from nodes.ssh_keys import fingerprint
from nodes.validators import parse_taint

Item = TypeVar("Item", bound=Named)
ROUTE = ("address", "port", "via", "host_key")


@dataclass
class Change(Generic[Item]):
    """A planned change to one item.

    For an existing item, `fields` has only the values that differ. A new item already has its fields set.
    """

    item: Item
    entry: Entry
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    action: str = "keep"  # or create, update or skip
    before: dict[str, Any] = field(default_factory=dict, repr=False)  # the old value of each of `fields`
    refused: dict[str, Any] = field(default_factory=dict, repr=False)  # values that are not imported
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


def merged_with(item: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields, merged with the item's existing labels and taints that the file does not mention."""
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


class FieldGuard:
    """Drops the values that an import must not change on an item, and warns where the file differs."""

    def __init__(self, item: Named, fields: dict[str, Any], entry: Entry, parsed: ParsedFile) -> None:
        self.item, self.fields, self._entry, self._parsed = item, dict(fields), entry, parsed
        self.refused: dict[str, Any] = {}

    @property
    def wanted(self) -> dict[str, Any]:
        return self.fields if self._parsed.is_exact else merged_with(self.item, self.fields)

    def keep(self, name: str, current: Any, why: str, remedy: str) -> None:
        given = self.fields.pop(name, current)
        if str(given or "") == str(current or ""):
            return
        self.refused[name] = given
        own, other = (_shown(name, value) for value in (current, given))
        if self._parsed.is_exact:
            cause = f"The {name.replace('_', ' ')} of {self.item} cannot change from {own} to {other}"
            cause += f", because {why}."
            self._parsed.fail_at(self._entry, name, cause, remedy)
            return
        cause = (
            f"{self.item} keeps its {name.replace('_', ' ')} ({own}) instead of the file's value "
            f"({other}), because {why}."
        )
        self._parsed.warn(self._entry.line, cause, remedy)

    def keep_pinned_route(self) -> None:
        """Keep the SSH route of a host whose key is pinned, unless the file has the same key.

        A pinned key shows that the current address, port and jump host work.
        """
        pinned = getattr(self.item, "host_key", "")
        if not self.fields.get("host_key"):
            self.fields.pop("host_key", None)
        for name in ROUTE if pinned and self.fields.get("host_key") != pinned else ():
            why = "its host key is pinned and the file does not contain that key"
            self.keep(
                name, getattr(self.item, name), why, f"To change the value, edit {self.item} on its page."
            )


def _shown(name: str, value: Any) -> str:
    if name == "host_key":
        return fingerprint(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value or ""))[:120] or "none"


def _validate(item: Named, fields: dict[str, Any], entry: Entry) -> None:
    """Validate fields without querying the database. Relations and unique names are checked elsewhere."""
    for name, value in fields.items():
        setattr(item, name, value)
        if isinstance(value, str) and ("\ufffd" in value or UNSTORABLE.search(value)):
            raise InvalidInput(
                entry.line, f"The {name} contains an invalid character.", "Save the file as UTF-8."
            )
    needed = {*fields, *(() if item.pk else ("name", "address", "username", "data", "text"))}
    try:
        item.clean_fields(
            [one.name for one in item._meta.fields if one.is_relation or one.name not in needed]
        )
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        cause = f"{entry.name!r:.80} has an invalid value for `{name}`."
        cause = cause if entry.name else "This entry has no name."
        raise InvalidInput(entry.line, cause, " ".join(messages), field=name) from None


@contextmanager
def errors_at_line(entry: Entry, field: str = "") -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise InvalidInput(
            entry.line, f"{entry.name:.80}: {refusal.cause}", refusal.remedy, field=field
        ) from None


class Registry(Generic[Item]):
    """The existing items of one model by name, together with the items that the import adds."""

    def __init__(self, model: type[Item], items: Iterator[Item]) -> None:
        self.model, self.by_name = model, {item.name: item for item in items}
        self.changes: list[Change[Item]] = []
        self._entries: dict[str, Entry] = {}
        self._numbers: dict[str, int] = {}

    def put(self, item: Item, wanted: dict[str, Any], entry: Entry) -> Item:
        name = wanted.get("name", item.name)
        if first := self._entries.get(name):
            file = first.place_of("")[0]
            where = (f"line {first.line}" if first.line else "another entry") + f" of {file}" * bool(file)
            raise InvalidInput(
                entry.line, f"{entry.name!r:.80} is a duplicate of {where}.", "Remove one of the two entries."
            )
        self.changes.append(changed(item, wanted, entry))
        self.by_name[name], self._entries[name] = item, entry
        return item

    def put_guarded(self, guard: FieldGuard, entry: Entry) -> Any:
        item: Any = guard.item
        self.put(item, guard.wanted, entry)
        self.changes[-1].refused = guard.refused
        return item

    def find(self, name: object, line: int | None, field: str = "") -> Item:
        if isinstance(name, str) and name in self.by_name:
            return self.by_name[name]
        raise InvalidInput(
            line,
            f"There is no {self.model._meta.verbose_name} named {name!r:.80}.",
            "Check the name, or add it to the inventory first.",
            field=field,
        )

    def free_name(self, stem: str) -> str:
        name = stem
        while name in self.by_name:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}-{self._numbers[stem]}"
        return name
