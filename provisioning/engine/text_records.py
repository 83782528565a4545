"""Plans and accepted drift that were stored without digests, and so hold only a masked diff.

No migration can work out their digests, since that takes the host. They are searched for a change's values
instead, which does not depend on how either text is worded.
"""

import re
from collections.abc import Iterator

from provisioning.engine.changes import Change
from provisioning.engine.masking import HIDDEN, MAX_DIFF


def mentions(diff: str, change: Change) -> bool:
    if len(diff) >= MAX_DIFF:  # it was cut, and the rest is not known
        return True
    masked = [_as_pattern(line) for line in diff.splitlines() if HIDDEN.decode() in line]
    shown = str(change)
    return all(
        re.search(rf"(?<!\w){re.escape(value)}(?!\w)", diff) or any(one.fullmatch(value) for one in masked)
        for value in _lines_of([change.target, change.old, change.new])
        if value and value in shown
    )


def _as_pattern(line: str) -> re.Pattern[str]:
    parts = line.lstrip("+-").strip().split(HIDDEN.decode())
    return re.compile("-*" + ".*".join(map(re.escape, parts)))


def _lines_of(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from map(str.strip, value.splitlines())
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lines_of(item)
