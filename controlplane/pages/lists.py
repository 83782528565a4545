"""Filters, sorts and paginates lists. All three settings are kept in the URL."""

import re
from collections.abc import Mapping
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import Exists, F, OrderBy, OuterRef, Q, QuerySet
from django.db.models.constants import LOOKUP_SEP
from django.http import HttpRequest
from django.utils.functional import cached_property
from django_filters import FilterSet

from controlplane.accounts.access import visible
from controlplane.sqlite import search

PAGE_SIZE = 50
MAX_PICKED = 1000
COUNTED_AHEAD = 1000 - PAGE_SIZE


class _KeysFirstPaginator(Paginator):
    """Sorts and offsets only primary keys, and loads whole rows and their joins for just one page."""

    def __init__(self, rows: QuerySet[Any]) -> None:
        super().__init__(rows, PAGE_SIZE)
        self.rows = rows

    def page(self, number: int | str) -> Page[Any]:
        end = (number := self.validate_number(number)) * PAGE_SIZE
        keys = self.rows_to_sort(end).values("pk")[end - PAGE_SIZE : min(end, self.count)]
        return Page(self.rows.filter(pk__in=keys), number, self)

    def rows_to_sort(self, count: int) -> QuerySet[Any]:
        """Return rows that include the first `count` of the list."""
        return self.rows


class _CappedCountPaginator(_KeysFirstPaginator):
    """Stops counting a fixed distance past the requested page, because a history can be millions of rows."""

    def __init__(self, rows: QuerySet[Any], requested: str) -> None:
        super().__init__(rows)
        self.count_limit = (
            int(requested) if re.fullmatch("[0-9]{1,9}", requested) else 1
        ) * PAGE_SIZE + COUNTED_AHEAD

    @cached_property
    def count(self) -> int:
        # Without an order, a search collects every match of an index before it applies the limit.
        return self.rows.order_by("-pk").values("pk")[: self.count_limit + 1].count()

    def rows_to_sort(self, count: int) -> QuerySet[Any]:
        """No index serves a sort by a related row's column, so leave out related rows that come too late."""
        first: Any = self.rows.query.order_by[0]
        field = "" if isinstance(first, str) else first.expression.name
        if LOOKUP_SEP not in field or self.count <= self.count_limit:
            return self.rows
        relation, _, column = field.partition(LOOKUP_SEP)
        related = self.rows.model._meta.get_field(relation).related_model.objects
        with_enough_rows = related.filter(
            Exists(self.rows.filter(Q((relation, OuterRef("pk"))))[count - 1 :])
        )
        order = OrderBy(F(column), descending=first.descending)
        if (last := with_enough_rows.order_by(order).values_list(column, flat=True).first()) is None:
            return self.rows
        up_to_last = related.filter(Q((f"{column}__{'gte' if first.descending else 'lte'}", last)))
        return self.rows.filter(Q((f"{relation}__in", up_to_last)))

    @property
    def at_least(self) -> str:
        return f"over {self.count_limit}" if self.count > self.count_limit else ""


def page_of(request: HttpRequest, rows: QuerySet[Any], *, is_history: bool = False) -> Page[Any]:
    requested = request.GET.get("page", "")
    return (_CappedCountPaginator(rows, requested) if is_history else _KeysFirstPaginator(rows)).get_page(
        requested
    )


def containing(rows: QuerySet[Any], columns: str, text: str) -> QuerySet[Any]:
    """Search a history for text in any of the columns, whose names are separated by spaces."""
    in_any = Q(*((f"{name}__icontains", text) for name in columns.split()), _connector=Q.OR)
    return rows.filter(search.candidates(rows.model._meta.db_table, columns.split(), text), in_any)


def listing(request: HttpRequest, filters: type[FilterSet], rows: QuerySet[Any]) -> dict[str, Any]:
    """Return the template context for a list of the rows that the user may see.

    `filters.sorts` maps each sortable column to its model field.
    """
    chosen = filters(request.GET, visible(rows, request.user), request=request)
    sorts = getattr(filters, "sorts", {})
    found = _sorted(chosen.qs, sorts, request.GET.get("sort", "")) if chosen.is_valid() else rows.none()
    return {
        "filters": chosen.form,
        "rows": found,
        "page": page_of(request, found, is_history=getattr(filters, "is_history", False)),
        "is_filtered": chosen.form.has_changed(),
        "sorts": sorts,
    }


def _sorted(rows: QuerySet[Any], sorts: Mapping[str, str], requested: str) -> QuerySet[Any]:
    if (name := requested.removeprefix("-")) not in sorts:
        return rows
    if sorts[name] in _never_null(rows):  # without NULLS LAST, one index serves both directions
        ascending = rows.order_by(sorts[name], *rows.query.order_by)
        return ascending if name == requested else ascending.reverse()
    field = F(sorts[name])
    first = field.asc(nulls_last=True) if name == requested else field.desc(nulls_last=True)
    return rows.order_by(first, *rows.query.order_by)


def _never_null(rows: QuerySet[Any]) -> set[str]:
    return {field.name for field in rows.model._meta.fields if not field.null}


def selected_rows(request: HttpRequest, rows: QuerySet[Any], parameter: str) -> QuerySet[Any]:
    """Return the rows that the user selected. They are matched by name, or by ID if they have no name."""
    values = request.GET.getlist(parameter)[:MAX_PICKED]
    if hasattr(rows.model, "name"):
        found = rows.filter(name__in=[one for one in values if one.isprintable()])
    else:
        found = rows.filter(
            pk__in=[one for one in values if one.isascii() and one.isdecimal() and len(one) < 19]
        )
    return visible(found, request.user)
