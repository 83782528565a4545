"""Reading the keys of a fleet file that are not fields of the inventory, such as `join` and `create`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from controlplane.errors import Refusal
from nodes.imports.documents import typed
from nodes.imports.parsed_file import Entry, InvalidInput


def value(entry: Entry | None, name: str) -> Any:
    return typed((entry.directives or {}).get(name)) if entry else None


def has(entry: Entry | None, name: str) -> bool:
    return bool(entry and name in (entry.directives or {}))


def is_on(entry: Entry, name: str) -> bool:
    found = value(entry, name)
    if not isinstance(found, bool | None):
        raise InvalidInput(
            entry.line, f"`{name}` is neither true nor false.", "Write one of them.", field=name
        )
    return found is not False


def mapping(entry: Entry | None, name: str) -> dict[str, Any]:
    found = value(entry, name) or {}
    if not isinstance(found, dict):
        raise InvalidInput(
            None, f"`{name}` is not a map of keys and values.", "Check its indentation.", field=name
        )
    return found


@contextmanager
def refusals_at(name: str) -> Iterator[None]:
    """Turn a workflow's refusal into a problem with this key of the file."""
    try:
        yield
    except Refusal as refusal:
        raise InvalidInput(None, refusal.cause, refusal.remedy, field=name) from None
