"""A plan as the API and the page show it. It holds no secret."""

from dataclasses import asdict
from typing import Any

from controlplane.audit.events import auditable
from nodes.hardware.models import Hardware
from nodes.imports.changes import Change
from nodes.imports.planning import Plan
from nodes.models import SshEndpoint


def of(plan: Plan, most: int | None = None) -> dict[str, Any]:
    """With `most`, only so many of each kind, those that change first."""
    problems = sorted(plan.reading.problems, key=lambda one: (one.is_warning, one.line or 0))
    report = {
        "format": plan.reading.format or None,
        "changed": plan.changed and not plan.reading.has_errors,
        "digest": plan.digest,
        "problems": list(map(asdict, problems)),
    }
    for kind, changes in plan.changes.items():
        shown = sorted(changes, key=lambda one: one.action == "keep")[:most] if most else changes
        report[kind] = [_row(change, kind) for change in shown]
    return report


def _row(change: Change[Any], kind: str) -> dict[str, Any]:
    item, given = change.item, change.fields
    row = {"name": item.name, "action": change.action, "line": change.entry.line, "changes": {}}
    if change.action == "update":
        row["changes"] = auditable(item, given)

    def value(name: str) -> Any:
        return given[name] if name in given else getattr(item, name)

    if isinstance(item, SshEndpoint):
        via, credential = value("via"), given.get("credential")
        row |= {"address": value("address") or None, "port": value("port"), "via": via and via.name}
        row["credential"] = credential and credential.name
    if kind == "nodes":
        cluster = value("cluster")
        row |= {"roles": list(change.entry.roles or [value("role")]), "cluster": cluster and cluster.name}
    if isinstance(item, Hardware):
        interface: dict[str, str] = next(iter(value("interfaces")), {})
        row |= {"mac": interface.get("mac"), "ip": interface.get("ip"), "bmc": value("bmc_address") or None}
    return row
