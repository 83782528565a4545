"""Lists keep their filters and their page in the URL."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django_filters import FilterSet

PAGE_SIZE = 50


def page_of(request: HttpRequest, rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def listing(request: HttpRequest, filters: type[FilterSet], rows: QuerySet[Any]) -> dict[str, Any]:
    chosen = filters(request.GET, rows)
    page = page_of(request, chosen.qs if chosen.is_valid() else rows.none())
    return {"filters": chosen.form, "page": page, "is_filtered": chosen.form.has_changed()}
