"""Reports errors outside forms: as an HTML page for browsers, and as a problem document for the API."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string

from controlplane import disk
from controlplane.accounts.actor import Actor, authorize, authorize_anywhere
from controlplane.accounts.models import Role
from controlplane.api.problems import problem
from controlplane.audit import refusals
from controlplane.errors import Forbidden, Refusal

View = Callable[..., HttpResponseBase]


def requires_role(role: Role, *, per_cluster: bool = False) -> Callable[[View], View]:
    """Require a role for a view, so that a user does not fill in a form that they cannot submit.

    With `per_cluster`, having the role in any one cluster is enough.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            try:
                (authorize_anywhere if per_cluster else authorize)(Actor.of(request), role)
                return view(request, **arguments)
            except Forbidden as refusal:
                return refused(request, refusal, "Not allowed")

        return guarded

    return decorate


def refused(request: HttpRequest, refusal: Refusal, title: str) -> HttpResponse:
    refusals.record(request, refusal.status, refusal.cause)
    return _error_response(request, refusal.status, title, refusal.cause, refusal.remedy)


@contextmanager
def flash_refusal(request: HttpRequest) -> Iterator[None]:
    """Show a Refusal as an error message on the next page. Use this for a button that has no form fields."""
    try:
        yield
    except Refusal as refusal:
        refusals.record(request, refusal.status, refusal.cause)
        messages.error(request, str(refusal))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    remedy = "Check the size of the request and its Host header, and send it again."
    return _error_response(request, 400, "Bad request", "Nodeyard cannot process this request.", remedy)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = "You do not have permission for this action."
    return _error_response(request, 403, "Not allowed", cause, "Ask an admin for the required role.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    remedy = "" if _is_api(request) else "The item may have been renamed or deleted."
    return _error_response(request, 404, "Not found", "Nothing was found at this URL.", remedy)


def server_error(request: HttpRequest) -> HttpResponse:
    if full := disk.problem_causing(sys.exception()):
        return _error_response(request, 503, "Cannot write to the disk", full.cause, full.remedy)
    remedy = f"Look for request {request.META.get('nodeyard.request_id', '')} in the server's log."
    if isinstance(sys.exception(), OperationalError):
        cause = "The database is unreachable or busy."
        remedy = f"Try again. If the error remains, /readyz names the cause. {remedy}"
        return _error_response(request, 503, "Database unavailable", cause, remedy)
    return _error_response(request, 500, "Server error", "Nodeyard had an internal error.", remedy)


def _is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith(("/api/", "/hooks/", "/call/"))


def _error_response(request: HttpRequest, status: int, title: str, cause: str, remedy: str) -> HttpResponse:
    if _is_api(request):
        return problem(status, cause, remedy)
    # Rendered without the request, so that the page works when the database is down.
    context = {"status": status, "title": title, "cause": cause, "remedy": remedy}
    return HttpResponse(render_to_string("error.html", context), status=status)
