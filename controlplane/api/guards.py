"""The checks on every API request: the user's role, the token's rate limit, and which rows are visible."""

import time
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db.models import QuerySet
from rest_framework.exceptions import Throttled
from rest_framework.filters import BaseFilterBackend
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from controlplane.accounts.access import visible
from controlplane.accounts.actor import Actor, authorize, authorize_anywhere, read_only_token
from controlplane.accounts.models import ApiToken, Role
from controlplane.audit import refusals


class HasRequiredRole(IsAuthenticated):
    """Rejects a request before its body is read. The action that the view calls makes the final check.

    A view may set `read_role` and `write_role`. It sets `per_cluster` if a role in one cluster can be enough
    to write. A `write_role` of viewer marks a request that may only ask for a plan.
    """

    def has_permission(self, request: Request, view: Any) -> bool:
        if not super().has_permission(request, view):
            return False
        actor, role = Actor.of(request), getattr(view, "write_role", Role.ADMIN)
        if request.method in SAFE_METHODS:
            authorize(replace(actor, read_only=False), getattr(view, "read_role", Role.NONE))
        elif actor.read_only and role != Role.VIEWER:
            raise read_only_token()
        elif hasattr(view, (request.method or "").lower()):  # an unsupported method gets a 405 instead
            check = authorize_anywhere if getattr(view, "per_cluster", False) else authorize
            check(actor, role)
        return True


class TokenRateThrottle(BaseThrottle):
    """Limits each token's requests per minute. It counts in process memory, to avoid database writes."""

    def allow_request(self, request: Request, view: Any) -> bool:
        limit, token = settings.NODEYARD_TOKEN_RATE, request.auth
        if not (limit and isinstance(token, ApiToken)):
            return True
        minute, second = divmod(int(time.time()), 60)
        cache.add(key := f"rate:{token.digest}:{minute}", 0, timeout=120)
        count = cache.incr(key)
        cause = f"This API token has reached its limit of {limit} requests per minute (NODEYARD_TOKEN_RATE)."
        if count == limit + 1:
            refusals.record(request, 429, cause)
        if count > limit:
            raise Throttled(60 - second, cause)
        return True


class VisibleRowsFilter(BaseFilterBackend):
    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: Any) -> QuerySet[Any]:
        return visible(queryset, request.user)
