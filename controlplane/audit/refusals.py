"""Refusals in the audit. Those of strangers are also what sign-in is throttled by, across all processes."""

from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone

from controlplane.accounts.actor import STRANGER, Actor
from controlplane.accounts.models import User
from controlplane.audit.events import record_on
from controlplane.audit.models import AuditEvent
from controlplane.errors import TooMany

AUDITED = (401, 403, 409, 429)  # not bad input, which is nobody's business and may hold a secret
SIGN_IN_REFUSED, REFUSED = "user.sign-in-refused", "request.refused"
WINDOW = timedelta(minutes=10)
PER_SOURCE = 10


def note(request: HttpRequest, status: int, cause: str) -> None:
    """Call it outside the transaction that the refusal has ended."""
    if status not in AUDITED:
        return
    is_known = isinstance(request.user, User)
    if is_known or not _has_had_enough(request, REFUSED):
        actor = Actor.of(request) if is_known else Actor.stranger(request)
        asked = f"{request.method} {request.path}"
        record_on(
            actor, REFUSED, "request", _printable(asked), {"status": status, "cause": _printable(cause)}
        )


def note_sign_in(request: HttpRequest, way: str, cause: str) -> None:
    """Without the path, which holds the link."""
    record_on(Actor.stranger(request), SIGN_IN_REFUSED, "sign-in", way, {"cause": _printable(cause)})


def throttle_sign_in(request: HttpRequest) -> None:
    if _has_had_enough(request, SIGN_IN_REFUSED):
        remedy = f"Wait {WINDOW.seconds // 60} minutes."
        raise TooMany("Too many sign-ins from your address have failed.", remedy)


def _has_had_enough(request: HttpRequest, action: str) -> bool:
    same = AuditEvent.objects.filter(actor=STRANGER, action=action, source=Actor.stranger(request).source)
    oldest = same.order_by("-id").values_list("time", flat=True)[PER_SOURCE - 1 : PER_SOURCE]
    return any(time > timezone.now() - WINDOW for time in oldest)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:400]
