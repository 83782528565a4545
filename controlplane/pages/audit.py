import re
from datetime import UTC, date, datetime, time
from typing import Any

import django_filters as filters
from django import forms
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from controlplane.accounts.access import visible
from controlplane.audit.export import as_json_lines
from controlplane.audit.models import AuditEvent
from controlplane.pages import spreadsheets
from controlplane.pages.lists import containing, listing, selected_rows

RECENT = 10
COLUMNS = {
    name: name for name in ("time", "actor", "source", "request_id", "action", "target", "before", "after")
}


def _since(events: QuerySet[AuditEvent], _: str, day: date) -> QuerySet[AuditEvent]:
    return events.filter(time__gte=datetime.combine(day, time.min, UTC))  # `time__date` cannot use the index


def _about(events: QuerySet[AuditEvent], _: str, item: str) -> QuerySet[AuditEvent]:
    named = re.fullmatch(r"([a-z]+):([0-9]{1,18})", item)
    return events.filter(AuditEvent.about(named[1], int(named[2]))) if named else events.none()


class EventFilters(filters.FilterSet):
    sorts = {"time": "id", "actor": "actor", "source": "source", "action": "action", "target": "target"}
    is_history = True

    target = filters.CharFilter(label="Target", method=containing)
    actor = filters.CharFilter(label="Who", method=containing)
    action = filters.CharFilter(label="Action", method=containing)
    since = filters.DateFilter(method=_since, label="Since", widget=forms.DateInput({"type": "date"}))
    request_id = filters.CharFilter(widget=forms.HiddenInput)
    about = filters.CharFilter(method=_about, widget=forms.HiddenInput)
    target_type = filters.CharFilter(widget=forms.HiddenInput)
    target_id = filters.NumberFilter(widget=forms.HiddenInput, min_value=0, max_value=2**62, decimal_places=0)


def history_of(item: Model, user: Any) -> dict[str, object]:
    """Return the context for `audit/history.html`: the most recent audit events of one item."""
    kind = item._meta.model_name or ""
    recent = visible(_newest_first(), user).filter(AuditEvent.about(kind, item.pk))[:RECENT]
    return {"events": recent, "about": f"{kind}:{item.pk}"}


@require_safe
def events(request: HttpRequest) -> HttpResponseBase:
    context = listing(request, EventFilters, _newest_first())
    rows = context["rows"]
    if request.GET.get("format") == "jsonl":
        return as_json_lines(selected_rows(request, rows, "audit") if "audit" in request.GET else rows)
    if spreadsheets.is_wanted(request):
        return spreadsheets.export(request, "audit", rows, COLUMNS)
    return render(request, "audit/list.html", context)


def _newest_first() -> QuerySet[AuditEvent]:
    return AuditEvent.objects.order_by("-id")
