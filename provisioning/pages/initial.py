"""What a start form holds before anything is typed: an earlier run's request, then the link's own values."""

from typing import Any

from django import forms
from django.http import QueryDict

from controlplane.accounts.access import Principal, visible
from controlplane.pages.fields import LinesField
from provisioning.engine.models import Run
from provisioning.pages.offers import PARAM
from provisioning.pages.queries import family, hosts_of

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
    runs = visible(Run.objects.all(), user)
    run = runs.filter(pk=run_id).first() if run_id.isdecimal() and len(run_id) < 19 else None
    if run is None:
        return {}
    members = list(family(run).select_related("node", "hardware"))
    names = {target.pk: target.name for one in members if (target := one.hardware or one.node)}
    # A parameter that differs between nodes came from their defaults, and will again.
    initial = {
        PARAM + name: value
        for name, value in members[0].params.items()
        if all(one.params.get(name) == value for one in members)
    }
    nodes = list(names.values()) or [name for name, _ in hosts_of(run)]
    if run.only_reads and members[0].node is None:  # it was for the whole cluster
        nodes = []
    initial |= {
        "nodes": " ".join(nodes),
        "hardware": " ".join(nodes),
        "cluster": run.cluster.name if run.cluster else "",
    }
    return initial | (run.batch | {"first": names.get(run.batch["first"])} if run.batch else {})
