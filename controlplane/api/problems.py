"""Turns every API error into an RFC 9457 problem document that names the field and the remedy."""

import json
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import Http404, JsonResponse
from rest_framework.exceptions import NotFound, Throttled, ValidationError
from rest_framework.views import exception_handler

from controlplane.audit import refusals
from controlplane.errors import Refusal, TooLarge

REMEDIES = {
    401: "Send the header `Authorization: Bearer TOKEN`. Create a token on the API tokens page, "
    "or on the server with `nodeyard token USER`.",
    404: "Check that the name or ID exists and that you have a role for it. /api/v1/schema/ lists all URLs.",
    405: "See /api/v1/schema/ for the methods that this URL accepts.",
    415: "Send `Content-Type: application/json`. For imports/ and applies/, send a multipart form.",
    429: "Wait for the number of seconds in the Retry-After header, then try again.",
}
DEFAULT_REMEDY = "Correct the request and send it again."
MAX_ERRORS = 20
MAX_TEXT = 1000  # characters per string; a message may quote a long value from the request


def problem(status: int, cause: str, remedy: str = "", field: str = "", **details: object) -> JsonResponse:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": cause,
        "field": field or None,
        "remedy": remedy or REMEDIES.get(status, DEFAULT_REMEDY),
    }
    return JsonResponse(
        _shortened(document | details), status=status, content_type="application/problem+json"
    )


def _shortened(value: object) -> object:
    if isinstance(value, str):
        return value if len(value) <= MAX_TEXT else f"{value[: MAX_TEXT - 1]}…"
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in value.items()}
    return [_shortened(inner) for inner in value] if isinstance(value, list) else value


def as_problem(error: Exception, context: dict[str, Any]) -> JsonResponse | None:
    response = _problem_for(error, context)
    # The throttle audits its own refusals, and only the first in each minute.
    if response and context.get("request") and not isinstance(error, Throttled):
        refusals.record(context["request"], response.status_code, json.loads(response.content)["detail"])
    return response


def _problem_for(error: Exception, context: dict[str, Any]) -> JsonResponse | None:
    if isinstance(error, RequestDataTooBig):
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        error = TooLarge(f"The request body is larger than {limit} bytes.", "Split it into smaller requests.")
    if isinstance(error, Refusal):
        return problem(error.status, error.cause, error.remedy, error.field, **error.details)
    if isinstance(error, ValidationError):
        errors = [{"field": field, "detail": detail} for field, detail in _flatten(error.detail)]
        return problem(
            400,
            errors[0]["detail"],
            field=errors[0]["field"],
            errors=errors[:MAX_ERRORS],
            error_count=len(errors),
        )
    if isinstance(error, Http404):
        # The same text for a missing item and for one that the user may not see.
        error = NotFound("The requested item was not found.")
    stock = exception_handler(error, context)
    if stock is None:
        return None
    response = problem(stock.status_code, str(stock.data["detail"]))
    for header in ("WWW-Authenticate", "Retry-After"):
        if header in stock:
            response[header] = stock[header]
    return response


def _flatten(detail: object, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _flatten(inner, path if key == "non_field_errors" else f"{path}.{key}".lstrip("."))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _flatten(inner, path)
    else:
        yield path, str(detail)
