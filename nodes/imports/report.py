"""Formats an import plan for the API and the Import page. The report contains no secrets."""

from dataclasses import asdict
from typing import Any

from controlplane.audit.events import auditable
from nodes.hardware.models import Hardware
from nodes.imports.changes import Change
from nodes.imports.parsed_file import Problem
from nodes.imports.planning import Plan
from nodes.models import SshEndpoint

DEFAULTS_SHOWN = ("port", "role", "mode")


def of(plan: Plan, most: int | None = None) -> dict[str, Any]:
    """Build the report. `most` limits the number of rows for each kind and action."""
    parsed = plan.parsed
    unanswered = [
        _problem(Problem(one.line, one.text, one.how_to_answer)) | {"is_question": True}
        for one in parsed.questions
        if one.is_open
    ]
    report: dict[str, Any] = {
        "format": parsed.format or None,
        "encoding": parsed.encoding or None,
        "changed": plan.changed and not parsed.has_errors,
        "digest": plan.digest,
        "problems": unanswered + [_problem(one) | {"is_question": False} for one in parsed.problems],
        "questions": [asdict(one) | {"text": one.text} for one in parsed.questions],
    }
    limits = {credential.name: list(map(str, clusters)) for credential, clusters in plan.limits}
    for kind, changes in plan.changes.items():
        report[kind] = [_row(change, kind) for change in (_first(changes, most) if most else changes)]
        for row in report[kind] if kind == "credentials" else ():
            row["values"] |= {"clusters": limits[row["name"]]} if row["name"] in limits else {}
    return report


def _problem(problem: Problem) -> dict[str, Any]:
    return {name: getattr(problem, name) for name in ("line", "cause", "remedy", "is_warning")}


def _first(changes: list[Change[Any]], most: int) -> list[Change[Any]]:
    """Take up to `most` changes per action, the easily missed ones first, so new hosts cannot hide them."""
    groups: dict[str, list[Change[Any]]] = {
        key: [] for key in ("refused", "update", "skip", "create", "keep")
    }
    for change in changes:
        groups["refused" if change.refused else change.action].append(change)
    return [change for group in groups.values() for change in group[:most]]


def _values_of_new(change: Change[Any]) -> dict[str, Any]:
    item = change.item
    defaults = {name: getattr(item, name) for name in DEFAULTS_SHOWN if hasattr(item, name)}
    values = auditable(item, change.fields | defaults)
    return {
        name: value for name, value in values.items() if name != "name" and value not in ("", None, [], {})
    }


def _row(change: Change[Any], kind: str) -> dict[str, Any]:
    item, given = change.item, change.fields
    row = {
        "name": item.name,
        "action": change.action,
        "line": change.entry.line,
        "values": _values_of_new(change) if change.action == "create" else {},
        "before": auditable(item, change.before),
        "changes": auditable(item, given) if change.action == "update" else {},
        "refused": change.refused,
        "reason": change.skip_reason or None,
    }

    def value(name: str) -> Any:
        return given[name] if name in given else getattr(item, name)

    if isinstance(item, SshEndpoint):
        via, credential = value("via"), given.get("credential")
        row |= {"address": value("address") or None, "port": value("port"), "via": via and via.name}
        row["credential"] = credential and credential.name
    if kind == "nodes":
        cluster = value("cluster")
        roles = change.entry.roles or (() if change.action == "skip" else (value("role"),))
        row |= {"roles": list(roles), "cluster": cluster and cluster.name}
    if isinstance(item, Hardware):
        interface: dict[str, str] = next(iter(value("interfaces")), {})
        row |= {"mac": interface.get("mac"), "ip": interface.get("ip"), "bmc": value("bmc_address") or None}
    return row
