"""Label selectors, in Kubernetes' spelling: `rack=a1,!retired,zone in (east, west)`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from controlplane.errors import Refusal

KEY = r"(?P<key>[A-Za-z0-9][\w./-]*)"
FORMS = (
    re.compile(rf"(?P<operator>!?)\s*{KEY}"),
    re.compile(rf"{KEY}\s*(?P<operator>==|!=|=)\s*(?P<values>[\w.-]*)"),
    re.compile(rf"{KEY}\s+(?P<operator>in|notin)\s*\((?P<values>[\w.,\s-]+)\)"),
)


@dataclass(frozen=True)
class Requirement:
    key: str
    values: frozenset[str] | None  # None accepts any value
    negated: bool = False

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


def parse(selector: str) -> list[Requirement]:
    return [_requirement(part.strip()) for part in re.split(r",(?![^(]*\))", selector)]


def _requirement(text: str) -> Requirement:
    for form in FORMS:
        if match := form.fullmatch(text):
            listed = match.groupdict().get("values")
            values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
            return Requirement(match["key"], values, negated=match["operator"] in ("!", "!=", "notin"))
    raise Refusal(
        f"{text!r:.80} is not part of a label selector.",
        "Write key=value, key!=value, key, !key or key in (a,b), with commas between them.",
        field="selector",
    )
