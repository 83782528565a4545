"""Prints the client's output. Control characters are removed, so a host's text cannot affect the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def echo(text: str = "", *, to_stderr: bool = False, end: str = "\n") -> None:
    print(CONTROL_CHARACTERS.sub("", text), end=end, file=sys.stderr if to_stderr else sys.stdout, flush=True)


def as_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def shown(value: Any) -> str:
    if value in (None, "", [], {}):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{key}={shown(inner)}" for key, inner in value.items())
    return ", ".join(map(shown, value)) if isinstance(value, list) else " ".join(str(value).split())


def table(columns: Sequence[str], items: Iterable[dict[str, Any]]) -> None:
    rows = [
        [name.upper() for name in columns],
        *([shown(one.get(name)) for name in columns] for one in items),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo("  ".join(map(str.ljust, row, widths)).rstrip())


def properties(item: dict[str, Any], indent: str = "") -> None:
    """Print a field on each line. Maps and lists get a line for each entry."""
    width = max(map(len, item))
    for name, value in item.items():
        if _is_nested(value):
            echo(f"{indent}{name}")
            for part in value if isinstance(value, list) else [value]:
                properties(part, f"{indent}  ")
                if isinstance(value, list) and part is not value[-1]:
                    echo()
            continue
        for number, line in enumerate(_lines(value)):
            echo(f"{indent}{'' if number else name:{width}}  {line}")


def _is_nested(value: Any) -> bool:
    if isinstance(value, dict):
        return not all(isinstance(one, str) for one in value.values())
    return isinstance(value, list) and bool(value) and all(isinstance(one, dict) and one for one in value)


def _lines(value: Any) -> list[str]:
    if isinstance(value, str) and (count := value.count("-----BEGIN CERTIFICATE-----")):
        return [f"{count} certificate{'s' * (count > 1)} (--json prints the text)"]
    if isinstance(value, dict) and value:
        return [f"{key}={' '.join(inner.split())}" for key, inner in value.items()]
    return [shown(one) for one in value] if isinstance(value, list) and value else [shown(value)]
