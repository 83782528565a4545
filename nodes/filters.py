"""The filters on a node's live state, which the pages and the API share."""

from typing import Any

import django_filters as filters
from django.db.models import Q, QuerySet

READINESS = {"true": Q(ready=True), "false": Q(ready=False), "unknown": ~Q(ready_error="")}


class LiveStateFilters(filters.FilterSet):
    ready = filters.ChoiceFilter(
        label="Readiness",
        method="by_readiness",
        choices=[("true", "Ready"), ("false", "Not ready"), ("unknown", "Unknown")],
        empty_label="Any",
    )
    cordoned = filters.ChoiceFilter(
        label="Cordoned", method="by_cordon", choices=[("true", "Yes"), ("false", "No")], empty_label="Any"
    )
    kubelet_version = filters.CharFilter(label="Kubelet version")

    def by_readiness(self, rows: QuerySet[Any], _: str, choice: str) -> QuerySet[Any]:
        return rows.filter(READINESS[choice])

    def by_cordon(self, rows: QuerySet[Any], _: str, choice: str) -> QuerySet[Any]:
        return rows.filter(cordoned=choice == "true")
