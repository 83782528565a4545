"""Ansible's INI syntax."""

import ast
import re
import shlex
import warnings
from contextlib import suppress
from typing import Any

from nodes.imports.formats.ansible_groups import Inventory, Variables, is_read
from nodes.imports.limits import ValueCounter
from nodes.imports.reading import Reading, Unreadable

SECTION = re.compile(r"\[([^\s:\[\]]+)(?::([a-z]+))?\]\s*(?:[#;].*)?")
MAX_LINE = 16 * 1024


def parse(text: str, reading: Reading) -> Inventory:
    inventory, group, part = Inventory(), "all", "hosts"
    counter = ValueCounter("each line, variable and entry of a list or map")
    counter.add(sum(map(text.count, "\n=,")), collections=sum(map(text.count, "[{(")))
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line[0] in "#;":
            continue
        with reading:
            if len(line) > MAX_LINE:
                raise Unreadable(number, f"The line is longer than {MAX_LINE} characters.", "Shorten it.")
            if section := SECTION.fullmatch(line):
                group, part = section[1], section[2] or "hosts"
                inventory.group(group, number)
                if part not in ("hosts", "vars", "children"):
                    raise Unreadable(number, f"A group has no section {part!r:.40}.", "Use vars or children.")
            elif part == "hosts":
                pattern, *words = _words(line, number)
                inventory.add_hosts(pattern, group, _variables(words, number, reading), number)
            elif part == "vars":
                inventory.groups[group].variables |= _variables([_without_comment(line)], number, reading)
            elif part == "children":
                inventory.group(_child(line, number), number, parent=group)
    return inventory


def _words(line: str, number: int) -> list[str]:
    if not any(character in line for character in "\"'\\#"):
        words = line.split()  # shlex is fifty times slower
    else:
        try:
            words = shlex.split(line, comments=True)
        except ValueError:
            raise Unreadable(number, "A quote is not closed.", "Close it.") from None
    if words and "=" in words[0] and not re.search("[,;]", words[0].partition("=")[0]):
        raise Unreadable(number, "A variable stands where a host should.", "Put it under [GROUP:vars].")
    if not words or re.search("[,;]", words[0]):
        remedy = "If this is a table, give it a header with a `name` or an `address` column."
        raise Unreadable(number, "This is not a host of an Ansible inventory.", remedy)
    return words


def _without_comment(line: str) -> str:
    """Ansible keeps one after a bare value. Only a password or a quoted value can really hold it."""
    return line if re.search(r"^[^=]*pass|[\"']", line) else re.split(r"\s[#;]", line, maxsplit=1)[0]


def _child(line: str, number: int) -> str:
    child, *rest = line.partition("#")[0].split()
    if rest:
        raise Unreadable(number, "This is not the name of one group.", "Put each child on a line of its own.")
    return child


def _variables(words: list[str], number: int, reading: Reading) -> Variables:
    """No message shows a word, which may be half of a password."""
    found: Variables = {}
    for name, equals, value in (one.partition("=") for one in words):
        if not equals:
            remedy = (
                "Write key=value, with a value that has spaces in quotes. Begin a comment or a title with #."
            )
            raise Unreadable(number, "Something here is not a variable.", remedy)
        if is_read(name.strip(), number, reading):
            found[name.strip()] = _value(value.strip()), number
    return found


def _value(text: str) -> Any:
    """Ansible reads it as a Python literal if it is one. A number stays as it was written."""
    if text[:1] in tuple("\"'[{"):
        with (
            suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            value = ast.literal_eval(text)
            str(value).encode()  # not a number of endless digits, nor half of a character
            return value
    return text
