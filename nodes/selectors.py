"""Label selectors in Kubernetes syntax, such as `rack=a1,!retired,zone in (east, west),shelf>=3`."""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Model, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, StrIndex
from django.db.models.lookups import GreaterThan

from controlplane.errors import Refusal

Labelled = TypeVar("Labelled", bound=Model)

KEY = r"(?P<key>[A-Za-z0-9][\w./-]*)"
NUMBER = r"[0-9]{1,18}"
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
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


@dataclass(frozen=True)
class Comparison:
    key: str
    operator: str
    number: int

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key, "")
        return bool(re.fullmatch(NUMBER, value) and COMPARISONS[self.operator](int(value), self.number))


def parse(selector: str) -> list[Requirement | Comparison]:
    return [_requirement(part.strip()) for part in re.split(r",(?![^(]*\))", selector)]


def all_hold(rules: Iterable[Requirement | Comparison], labels: Mapping[str, str]) -> bool:
    return all(rule.holds(labels) for rule in rules)


def _requirement(text: str) -> Requirement | Comparison:
    if match := re.fullmatch(rf"{KEY}\s*(?P<operator>[<>]=?)\s*(?P<number>{NUMBER})", text):
        return Comparison(match["key"], match["operator"], int(match["number"]))
    for form in FORMS:
        if match := form.fullmatch(text):
            listed = match.groupdict().get("values")
            values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
            return Requirement(match["key"], values, negated=match["operator"] in ("!", "!=", "notin"))
    raise Refusal(
        f"{text!r:.80} is not valid in a label selector.",
        "Write key=value, key!=value, key, !key, key in (a,b) or key>=8, with commas between them.",
        field="selector",
    )


def matching(rows: QuerySet[Labelled], selector: str) -> QuerySet[Labelled]:
    """Filter rows by searching the JSON text of their labels, so that no row is loaded into Python.

    SQLite and PostgreSQL format a JSON object the same way. Only comparisons are made in Python.
    """

    def has(text: str) -> Q:
        return Q(GreaterThan(StrIndex(Cast("labels", TextField()), Value(text)), 0))  # LIKE may ignore case

    for rule in parse(selector):
        if isinstance(rule, Comparison):
            rows = rows.filter(
                pk__in=[pk for pk, labels in rows.values_list("pk", "labels") if rule.holds(labels)]
            )
            continue
        endings = [""] if rule.values is None else [f'"{value}"' for value in sorted(rule.values)]
        found = Q(*(has(f'"{rule.key}": {ending}') for ending in endings), _connector=Q.OR)
        rows = rows.exclude(found) if rule.negated else rows.filter(found)
    return rows
