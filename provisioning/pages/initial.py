"""The initial values of a workflow's form: an earlier run's request, overridden by the URL's query."""

from typing import Any

from django import forms
from django.http import QueryDict

from controlplane.accounts.access import Principal, visible
from controlplane.audit.models import AuditEvent
from controlplane.pages.fields import LinesField
from provisioning.engine.children import runs_with_steps
from provisioning.engine.models import Run
from provisioning.pages.offers import PARAM

CONFIRM = f"{PARAM}confirm"  # never filled in, because the user must type a confirmation


def values_for(fields: dict[str, forms.Field], query: QueryDict, user: Principal) -> dict[str, Any]:
    values = _from_earlier_run(query.get("like", ""), user)
    for name in query.keys() & fields.keys():
        if name in ("nodes", "hardware", "cluster") or name.startswith(PARAM):
            texts = [text.replace("\0", "") for text in query.getlist(name)]  # PostgreSQL rejects NUL
            values[name] = _from_query(name, fields[name], texts)
    values.pop(CONFIRM, None)
    return values


def _from_query(name: str, field: forms.Field, texts: list[str]) -> object:
    if isinstance(field, forms.BooleanField):
        return field.to_python(texts[-1])
    if isinstance(field, LinesField):
        return "\n".join(texts)
    return " ".join(texts) if name in ("nodes", "hardware") else field.bound_data(texts[-1], None)


def _from_earlier_run(run_id: str, user: Principal) -> dict[str, Any]:
    """Return only the values that were entered for an earlier run.

    `run.params` is not used, because it includes the node's values at that time, which may be out of date.
    """
    runs = visible(Run.objects.all(), user)
    run = runs.filter(pk=run_id).first() if run_id.isdecimal() and len(run_id) < 19 else None
    if run is None:
        return {}
    requested = _request_of(run)
    params, overrides = requested.pop("params", {}), requested.get("overrides", {})
    if run.parent_id:  # repeat only this node of the batch
        params |= overrides.get(run.subject, {})
        names = [run.subject] if run.target_id else []
        requested = {"nodes": names, "hardware": names}
    members = list(runs_with_steps(run).select_related("node", "hardware"))
    renamed = {one.subject: target.name for one in members if (target := one.hardware or one.node)}
    typed = requested.get("hardware") or requested.get("nodes", [])
    if run.hardware_id and typed:  # the form takes machine names, not node names
        typed = list(renamed)
    current_names = " ".join(renamed.get(name, name) for name in typed)
    cluster = run.cluster.name if run.cluster else ""
    return (
        {name: value for name, value in requested.items() if name not in ("start_at", "defer_until")}
        | {PARAM + name: value for name, value in params.items()}
        | {"nodes": current_names, "hardware": current_names, "cluster": cluster}
    )


def _request_of(run: Run) -> dict[str, Any]:
    """Return a run's request from the audit log. For a run started from a plan, return the plan's request."""
    origin = run.from_plan or run
    events = AuditEvent.objects.filter(target_type="run", target_id=origin.parent_id or origin.pk)
    return events.filter(action__in=("run.plan", "run.start")).values_list("after", flat=True).first() or {}
