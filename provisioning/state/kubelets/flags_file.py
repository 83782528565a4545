"""Reading and editing single flags in kubeadm-flags.env. The rest of the file stays byte for byte."""

import re
from collections.abc import Mapping

from provisioning.remote.facts import parse_flags
from provisioning.state.kubelets.redirect_flags import (
    ARGUMENTS,
    has_redirect,
    with_redirect,
    without_redirect,
)


def _assignment(text: str) -> re.Match[str] | None:
    return next(reversed(list(ARGUMENTS.finditer(text))), None)


def is_editable(text: str) -> bool:
    return _assignment(text) is not None


def read(text: str) -> dict[str, str]:
    found = _assignment(without_redirect(text))
    return parse_flags(found[0].partition('"')[2].split()) if found else {}


def edited(text: str, flags: Mapping[str, str | None]) -> str:
    """Set flags, and remove those whose value is None. YurtHub's flags stay last, where OpenYurt has them."""
    plain = without_redirect(text)
    if not flags or (found := _assignment(plain)) is None:
        return text
    start, _, words = found[0].partition('"')
    for name, value in flags.items():
        words = re.sub(rf"(?:^|\s+)--{re.escape(name)}(?:=\S*|\s+[^\s-]\S*)?(?=\s|$)", "", words).lstrip()
        words += "" if value is None else f"{' ' * bool(words)}--{name}={value}"
    result = f'{plain[: found.start()]}{start}"{words}{plain[found.end() :]}'
    return with_redirect(result) if has_redirect(text) else result
