"""What goes wrong outside a form: a page for people, a problem document for scripts."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string

from controlplane import disk
from controlplane.accounts.actor import Actor, admit, authorize
from controlplane.accounts.models import Role
from controlplane.api.problems import problem
from controlplane.audit import refusals
from controlplane.errors import Forbidden, Refusal

View = Callable[..., HttpResponseBase]


def needs(role: Role, *, per_cluster: bool = False) -> Callable[[View], View]:
    """Spare a user a form whose action would refuse them. With `per_cluster`, one cluster's role will do."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            try:
                (admit if per_cluster else authorize)(Actor.of(request), role)
                return view(request, **arguments)
            except Forbidden as refusal:
                return refused(request, refusal, "Not allowed")

        return guarded

    return decorate


def refused(request: HttpRequest, refusal: Refusal, title: str) -> HttpResponse:
    refusals.note(request, refusal.status, refusal.cause)
    return _answer(request, refusal.status, title, refusal.cause, refusal.remedy)


@contextmanager
def telling_refusal(request: HttpRequest) -> Iterator[None]:
    """For a button: the next page says why nothing happened."""
    try:
        yield
    except Refusal as refusal:
        refusals.note(request, refusal.status, refusal.cause)
        messages.error(request, str(refusal))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    remedy = "Check its size and its Host header, and send it again."
    return _answer(request, 400, "Bad request", "This request cannot be read.", remedy)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, 403, "Not allowed", "You may not do this.", "Ask an admin.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    remedy = "" if _is_api(request) else "It may have been renamed or deleted."
    return _answer(request, 404, "Not found", "There is nothing at this address.", remedy)


def server_error(request: HttpRequest) -> HttpResponse:
    if full := disk.behind(sys.exception()):
        return _answer(request, 503, "Cannot write to the disk", full.cause, full.remedy)
    remedy = f"Look for request {request.META.get('nodeyard.request_id', '')} in the server's log."
    return _answer(request, 500, "Server error", "Nodeyard failed while answering.", remedy)


def _is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith(("/api/", "/hooks/", "/call/"))


def _answer(request: HttpRequest, status: int, title: str, cause: str, remedy: str) -> HttpResponse:
    if _is_api(request):
        return problem(status, cause, remedy)
    # Without the request, so that the page needs no database.
    context = {"status": status, "title": title, "cause": cause, "remedy": remedy}
    return HttpResponse(render_to_string("error.html", context), status=status)
