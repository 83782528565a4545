"""What a start form holds before anything is typed: an earlier run's request, then the link's own values."""

from typing import Any

from django import forms
from django.http import QueryDict

from controlplane.accounts.access import Principal, visible
from controlplane.audit.models import AuditEvent
from controlplane.pages.fields import LinesField
from provisioning.engine.models import Run
from provisioning.pages.offers import PARAM
from provisioning.pages.queries import family

CONFIRM = f"{PARAM}confirm"  # worth something only if the person typed it


def values_for(fields: dict[str, forms.Field], query: QueryDict, user: Principal) -> dict[str, Any]:
    values = _as_asked_before(query.get("like", ""), user)
    for name in query.keys() & fields.keys():
        if name in ("nodes", "hardware", "cluster") or name.startswith(PARAM):
            texts = [text.replace("\0", "") for text in query.getlist(name)]  # PostgreSQL cannot look for it
            values[name] = _linked(name, fields[name], texts)
    values.pop(CONFIRM, None)
    return values


def _linked(name: str, field: forms.Field, texts: list[str]) -> object:
    if isinstance(field, forms.BooleanField):
        return field.to_python(texts[-1])
    if isinstance(field, LinesField):
        return "\n".join(texts)
    return " ".join(texts) if name in ("nodes", "hardware") else field.bound_data(texts[-1], None)


def _as_asked_before(run_id: str, user: Principal) -> dict[str, Any]:
    """Only what was typed. A run's own parameters also hold the node's values of then, which may be old."""
    runs = visible(Run.objects.all(), user)
    run = runs.filter(pk=run_id).first() if run_id.isdecimal() and len(run_id) < 19 else None
    if run is None:
        return {}
    asked = _request_of(run)
    params, overrides = asked.pop("params", {}), asked.get("overrides", {})
    if run.parent_id:  # for this one node of its batch
        params |= overrides.get(run.subject, {})
        names = [run.subject] if run.target_id else []
        asked = {"nodes": names, "hardware": names}
    members = list(family(run).select_related("node", "hardware"))
    renamed = {one.subject: target.name for one in members if (target := one.hardware or one.node)}
    typed = asked.get("hardware") or asked.get("nodes", [])
    if run.hardware_id and typed:  # the form takes machines, not their nodes' names
        typed = list(renamed)
    names_now = " ".join(renamed.get(name, name) for name in typed)
    cluster = run.cluster.name if run.cluster else ""
    return (
        {name: value for name, value in asked.items() if name not in ("start_at", "defer_until")}
        | {PARAM + name: value for name, value in params.items()}
        | {"nodes": names_now, "hardware": names_now, "cluster": cluster}
    )


def _request_of(run: Run) -> dict[str, Any]:
    """As the audit has it. For a run from a plan, that is the plan's request."""
    origin = run.from_plan or run
    events = AuditEvent.objects.filter(target_type="run", target_id=origin.parent_id or origin.pk)
    return events.filter(action__in=("run.plan", "run.start")).values_list("after", flat=True).first() or {}
