"""Parses YAML and JSON within size limits. Scalars stay strings, so a MAC is never read as a number."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from controlplane.storable import UNSTORABLE
from nodes.imports.limits import ValueCounter, too_large
from nodes.imports.parsed_file import InvalidInput

MAX_DEPTH = 50
JSON_STRING = r""""(?:[^"\\]++|\\.)*+"?"""
# A value with its key, if it has one, up to the next comma or opening bracket outside a string.
JSON_VALUE = re.compile(rf"""(?:\s*+({JSON_STRING})\s*+:)?(?:{JSON_STRING}|[^",\[{{]++)*+([,\[{{]?)""")
NULLS = ("", "~", "null", "Null", "NULL")
BARE = re.compile(r"-?(0|[1-9]\d{0,18})(\.\d{1,20})?|true|false|True|False")
PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Map(dict[str, Any]):
    """A dict that knows the line of each YAML key. It uses slots, since a file may have very many maps."""

    __slots__ = ("line", "lines")

    def __init__(self, *items: Any, **named: Any) -> None:
        super().__init__(*items, **named)
        self.line: int | None = None
        self.lines: dict[str, int] | None = None  # only if some keys are on other lines than the map

    def line_of(self, key: str) -> int | None:
        return self.lines.get(key, self.line) if self.lines else self.line


class Bare(str):
    """A number or a boolean that was written without quotes."""


def typed(value: Any) -> Any:
    """Return a value with its numbers and booleans, for a document that has no fixed types."""
    if isinstance(value, dict):
        return {str(key): typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [typed(inner) for inner in value]
    return json.loads(value.lower()) if isinstance(value, Bare) and BARE.fullmatch(value) else value


class Encrypted(str):
    """A value from Ansible Vault."""


def as_map(value: object, line: int | None, what: str) -> Map:
    if value is None:
        return Map()
    if not isinstance(value, Map):
        raise InvalidInput(
            line, f"{what} is not a map of keys and values.", "Check its indentation and colons."
        )
    return value


def map_at(parent: Map, *keys: str) -> Map:
    for key in keys:
        parent = as_map(parent.get(key), parent.line_of(key), f"{key!r:.80}")
    return parent


def list_at(parent: Map, key: str) -> list[Any]:
    value = parent.get(key) or []
    if not isinstance(value, list):
        raise InvalidInput(
            parent.line_of(key),
            f"{key!r:.80} is not a list.",
            "Begin each list entry with a dash.",
            field=key[:80],
        )
    return value


def maps_at(parent: Map, key: str) -> list[Map]:
    return [as_map(one, parent.line_of(key), f"An entry of {key!r:.80}") for one in list_at(parent, key)]


def text_at(parent: Map, key: str) -> str:
    value = parent.get(key) or ""
    if not isinstance(value, str):
        raise InvalidInput(
            parent.line_of(key),
            f"{key!r:.80} is not a single value.",
            "Write one value, in quotes if it contains brackets or a colon.",
            field=key[:80],
        )
    return value


def from_json(text: str) -> Any:
    counter = ValueCounter("values that are not imported")
    for found in JSON_VALUE.finditer(text):
        counter.add(collections=found[2] in ("[", "{"))
        if found[1]:
            counter.add_key(found[1])
    try:
        document = json.loads(
            text, parse_int=Bare, parse_float=Bare, parse_constant=str, object_pairs_hook=_json_map
        )
    except RecursionError:
        _too_deep()
    return _as_text(document, 1)


def _json_map(pairs: list[tuple[str, Any]]) -> Map:
    found = Map(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise InvalidInput(
                None, f"The key {key!r:.80} appears twice in one object.", "Remove one of the two."
            )
    return found


def _as_text(value: Any, depth: int) -> Any:
    """Check the depth and convert booleans to strings, in place, since a copy would double memory use."""
    if depth > MAX_DEPTH:
        _too_deep()
    if isinstance(value, dict):
        for key, inner in value.items():
            value[_as_text(key, depth)] = _as_text(inner, depth + 1)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            value[index] = _as_text(inner, depth + 1)
    elif isinstance(value, str) and UNSTORABLE.search(value):
        raise InvalidInput(
            None,
            "The file contains a NUL character or an unpaired Unicode surrogate.",
            "Remove that character.",
        )
    return Bare(json.dumps(value)) if isinstance(value, bool) else value


def _too_deep() -> None:
    too_large(f"The file is nested more than {MAX_DEPTH} levels deep.", "Reduce the nesting.")


def from_yaml(text: str) -> list[Any]:
    try:
        return _Builder(yaml.parse(text, PARSER)).documents()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # the parser reads ahead and can hit its own limit first
            _too_deep()
        line = error.problem_mark.line + 1 if error.problem_mark else None
        remedy = "Indent with spaces, and quote any value that contains a colon or a brace."
        raise InvalidInput(line, f"The file is not valid YAML: {error.problem}.", remedy) from None
    except yaml.YAMLError:
        raise InvalidInput(None, "The file contains a control character.", "Save it as plain text.") from None


@dataclass(frozen=True, slots=True)
class _Anchored:
    value: Any
    size: int
    height: int


class _Builder:
    """Builds documents from parser events, so that limits apply before anything large is in memory."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events, self.anchors = events, dict[str, _Anchored]()
        self.counter, self.deepest = ValueCounter("the values that YAML aliases expand to"), 0

    def documents(self) -> list[Any]:
        return [self._value(event, 1) for event in self.events if isinstance(event, yaml.NodeEvent)]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        size_before, deepest_before, self.deepest = self.counter.values, self.deepest, depth
        self.counter.add(collections=bool(event.anchor) or not isinstance(event, yaml.ScalarEvent))
        if depth > MAX_DEPTH:
            _too_deep()
        if isinstance(event, yaml.ScalarEvent):
            value: Any = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(one, depth + 1) for one in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._map(event, depth)
        if event.anchor:
            size = self.counter.values - size_before
            self.anchors[event.anchor] = _Anchored(value, size, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _key(self, event: Any, depth: int) -> Any:
        """Read a map's key. A plain key does not count towards the limit on values."""
        if isinstance(event, yaml.ScalarEvent) and not (event.anchor or event.tag):
            return (key := _scalar(event)) and self.counter.add_key(key)
        return self._value(event, depth)

    def _alias(self, event: Any, depth: int) -> Any:
        if (anchored := self.anchors.get(event.anchor)) is None:
            cause = (
                "A value that begins with * is a YAML alias, but no complete anchor with its "
                "name comes before it."
            )
            raise InvalidInput(
                event.start_mark.line + 1, cause, "Define the anchor first, or put the value in quotes."
            )
        self.counter.add(anchored.size)
        self.deepest = max(self.deepest, depth + anchored.height)
        if self.deepest > MAX_DEPTH:
            _too_deep()
        return anchored.value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _map(self, start: Any, depth: int) -> Map:
        found, merged = Map(), []
        found.line, lines = start.start_mark.line + 1, dict[str, int]()
        for event in self._until(yaml.MappingEndEvent):
            line, key = event.start_mark.line + 1, self._key(event, depth + 1)
            value = self._value(next(self.events), depth + 1)
            if key == "<<":
                merged += [
                    as_map(one, line, "The value of a merge key (<<)")
                    for one in (value if type(value) is list else [value])
                ]
            elif not isinstance(key, str):
                raise InvalidInput(
                    line, "A key is not a plain string.", "If a value begins with {{, put it in quotes."
                )
            elif key in found and found[key] != value:
                raise InvalidInput(
                    line, f"The key {key!r:.80} is also on line {lines[key]}.", "Remove one of the two."
                )
            else:
                found[key], lines[key] = value, line
        if any(line != found.line for line in lines.values()):
            found.lines = lines
        for other in merged:
            found.update({key: value for key, value in other.items() if key not in found})
        return found


def _scalar(event: Any) -> str | None:
    if event.tag == "!vault":
        return Encrypted(event.value)
    if event.tag and event.tag != "!unsafe" and not event.tag.startswith("tag:yaml.org"):
        raise InvalidInput(
            event.start_mark.line + 1,
            "A value begins with !, which YAML reads as a tag.",
            "Put the value in quotes.",
        )
    if event.style:
        return str(event.value)
    return None if event.value in NULLS else Bare(event.value) if BARE.fullmatch(event.value) else event.value
