"""The environment and the command line that systemd gives a unit at its next start."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from provisioning.remote.facts import Unit, words_of

ASSIGNMENT = re.compile(
    r"""(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\[\s\S])*)"|'([^']*)')?((?:[^\n\\]|\\[\s\S])*)"""
)
IN_UNIT = ""  # the source of a value that the unit or one of its drop-ins sets


class Sourced(NamedTuple):
    value: str
    source: str  # the path of the environment file that sets the value, or IN_UNIT


def parse_environment_file(text: str) -> dict[str, str]:
    def unescaped(part: str) -> str:
        return re.sub(r"""\\(["\\$`])""", r"\1", part.replace("\\\n", ""))

    return {
        name: unescaped(double) + single + unescaped(rest).rstrip()
        for name, double, single, rest in ASSIGNMENT.findall(text)
    }


def environment_in(drop_ins: Mapping[str, str]) -> tuple[str, ...]:
    """Return the NAME=VALUE settings of a unit's drop-ins, in the order in which systemd applies them."""
    lines = (re.findall(r"(?m)^\s*Environment\s*=(.*)", drop_ins[path]) for path in sorted(drop_ins))
    return tuple(word for of_file in lines for line in of_file for word in words_of(line))


def environment_of(unit: Unit, files: Mapping[str, str]) -> dict[str, Sourced]:
    """Environment files override the unit's own settings, and a later file overrides an earlier file."""
    own = (setting.partition("=") for setting in unit.environment)
    found = {name: Sourced(value, IN_UNIT) for name, _, value in own}
    for path in unit.environment_files:
        assigned = parse_environment_file(files[path]) if path in files else {}
        found |= {name: Sourced(value, path) for name, value in assigned.items()}
    return found


def command_of(unit: Unit, environment: Mapping[str, Sourced]) -> list[Sourced]:
    """Return the command's words. `$NAME` can become several words, and `${NAME}` stays in its word."""

    def lookup(name: str) -> Sourced:
        return environment.get(name, Sourced("", IN_UNIT))

    words = []
    for word in unit.command:
        if re.fullmatch(r"\$\w+", word):
            text, source = lookup(word[1:])
            words += [Sourced(one, source) for one in words_of(text)]
        else:
            words.append(Sourced(re.sub(r"\$\{(\w+)\}", lambda used: lookup(used[1]).value, word), IN_UNIT))
    return words
