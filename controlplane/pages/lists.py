"""Lists keep their filters, their order and their page in the URL."""

from collections.abc import Mapping
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import F, QuerySet
from django.http import HttpRequest
from django_filters import FilterSet

from controlplane.accounts.access import visible

PAGE_SIZE = 50
MAX_PICKED = 1000


def page_of(request: HttpRequest, rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def listing(request: HttpRequest, filters: type[FilterSet], rows: QuerySet[Any]) -> dict[str, Any]:
    """Of those rows that the user may see. `filters.sorts` has the field behind each column that sorts."""
    chosen, sorts = (
        filters(request.GET, visible(rows, request.user), request=request),
        getattr(filters, "sorts", {}),
    )
    found = _sorted(chosen.qs, sorts, request.GET.get("sort", "")) if chosen.is_valid() else rows.none()
    return {
        "filters": chosen.form,
        "rows": found,
        "page": page_of(request, found),
        "is_filtered": chosen.form.has_changed(),
        "sorts": sorts,
    }


def _sorted(rows: QuerySet[Any], sorts: Mapping[str, str], asked: str) -> QuerySet[Any]:
    if (name := asked.removeprefix("-")) not in sorts:
        return rows
    field = F(sorts[name])
    first = field.asc(nulls_last=True) if name == asked else field.desc(nulls_last=True)
    return rows.order_by(first, *rows.query.order_by)


def picked(request: HttpRequest, rows: QuerySet[Any], parameter: str) -> QuerySet[Any]:
    """The rows that were ticked: by name, or by id if they have none."""
    values = request.GET.getlist(parameter)[:MAX_PICKED]
    if hasattr(rows.model, "name"):
        found = rows.filter(name__in=[one for one in values if one.isprintable()])
    else:
        found = rows.filter(
            pk__in=[one for one in values if one.isascii() and one.isdecimal() and len(one) < 19]
        )
    return visible(found, request.user)
