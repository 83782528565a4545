"""What goes wrong outside a form: a page for people, a problem document for scripts."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.api.problems import problem
from controlplane.errors import Forbidden, Refusal

View = Callable[..., HttpResponse]


def needs(role: Role) -> Callable[[View], View]:
    """Spare a user a form whose action would refuse them."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponse:
            try:
                authorize(Actor.of(request), role)
            except Forbidden as refusal:
                return refused(request, refusal, "Not allowed")
            return view(request, **arguments)

        return guarded

    return decorate


def refused(request: HttpRequest, refusal: Refusal, title: str) -> HttpResponse:
    return _answer(request, refusal.status, title, refusal.cause, refusal.remedy)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    remedy = "Check its size and its Host header, and send it again."
    return _answer(request, 400, "Bad request", "This request cannot be read.", remedy)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _answer(request, 403, "Not allowed", "You may not do this.", "Ask an admin.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    remedy = "" if _is_api(request) else "It may have been renamed or deleted."
    return _answer(request, 404, "Not found", "There is nothing at this address.", remedy)


def server_error(request: HttpRequest) -> HttpResponse:
    remedy = f"Look for request {request.META.get('nodeyard.request_id', '')} in the server's log."
    return _answer(request, 500, "Server error", "Nodeyard failed while answering.", remedy)


def _is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def _answer(request: HttpRequest, status: int, title: str, cause: str, remedy: str) -> HttpResponse:
    if _is_api(request):
        return problem(status, cause, remedy)
    # Without the request, so that the page needs no database.
    context = {"status": status, "title": title, "cause": cause, "remedy": remedy}
    return HttpResponse(render_to_string("error.html", context), status=status)
