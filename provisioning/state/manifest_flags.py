"""Editing the flags in a static pod manifest as kubeadm writes it. Every other line stays as it is."""

import json
import re
from collections.abc import Mapping, Sequence

FLAG = re.compile(r"""( *- +)(["']?)--([\w-]+)=(.*?)\2[ \t]*\n""")


def values_of(manifest: str, name: str) -> list[str]:
    """Return each value of a flag. A flag such as --service-account-issuer can be repeated."""
    return [
        found[4] for found in map(FLAG.fullmatch, manifest.splitlines(True)) if found and found[3] == name
    ]


def edited(manifest: str, flags: Mapping[str, Sequence[str]]) -> str:
    """Give each flag these values. A new flag goes to its place in the alphabet, as kubeadm would put it."""
    lines = manifest.splitlines(keepends=True)
    for name, values in flags.items():
        found = {number: match for number, line in enumerate(lines) if (match := FLAG.fullmatch(line))}
        if not found:
            break
        own = [number for number, match in found.items() if match[3] == name]
        later = (number for number, match in found.items() if match[3] > name)
        place, dash = own[0] if own else next(later, max(found) + 1), found[min(found)][1]
        rest = [line for number, line in enumerate(lines) if number >= place and number not in own]
        lines = [*lines[:place], *(f"{dash}{_scalar(f'--{name}={value}')}\n" for value in values), *rest]
    return "".join(lines)


def _scalar(word: str) -> str:
    return json.dumps(word) if re.search(r":$|: | #", word) else word
