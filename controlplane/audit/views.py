import django_filters as filters
from django import forms
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from controlplane.audit.models import AuditEvent
from controlplane.pages.lists import listing

RECENT = 10


class EventFilters(filters.FilterSet):
    target = filters.CharFilter(label="Target", lookup_expr="icontains")
    actor = filters.CharFilter(label="Who", lookup_expr="icontains")
    action = filters.CharFilter(label="Action", lookup_expr="icontains")
    since = filters.DateFilter("time", "date__gte", label="Since", widget=forms.DateInput({"type": "date"}))
    target_type = filters.CharFilter(widget=forms.HiddenInput)
    target_id = filters.NumberFilter(widget=forms.HiddenInput, min_value=0, max_value=2**62, decimal_places=0)


def history_of(item: Model) -> dict[str, object]:
    """What `audit/history.html` shows on an item's page."""
    kind = item._meta.model_name or ""
    recent = _newest_first().filter(target_type=kind, target_id=item.pk)[:RECENT]
    return {"events": recent, "target_type": kind, "target_id": item.pk}


@require_safe
def events(request: HttpRequest) -> HttpResponse:
    return render(request, "audit/list.html", listing(request, EventFilters, _newest_first()))


def _newest_first() -> QuerySet[AuditEvent]:
    return AuditEvent.objects.order_by("-id")
