"""The webhook URLs that machines and provisioning systems call, with a secret instead of a user's token."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from controlplane.accounts.actor import Actor
from controlplane.api.problems import problem
from controlplane.errors import Refusal, TooLarge, TooManyRequests
from provisioning.tinkerbell import reports
from provisioning.triggers import receiving
from provisioning.triggers.formats import Call
from provisioning.webhooks.models import Delivery, Trigger, Verdict


@csrf_exempt
@login_not_required
def receive(request: HttpRequest, name: str = "", secret: str = "") -> HttpResponse:
    if request.method != "POST":
        response = problem(
            405,
            "A webhook request must use POST.",
            "Send a POST to the exact URL, because a redirect turns a POST into a GET.",
        )
        response["Allow"] = "POST"
        return response
    meta = request.META
    caller = Actor("", meta.get("REMOTE_ADDR", ""), meta.get("nodeyard.request_id", ""))
    try:
        call = _call(request, name, secret, caller)
        delivery = (
            receiving.handle_trigger_request(name, call, caller)
            if name
            else receiving.with_token(call, caller)
        )
    except Refusal as refusal:
        response = problem(refusal.status, refusal.cause, refusal.remedy, refusal.field, **refusal.details)
        if isinstance(refusal, TooManyRequests):
            response["Retry-After"] = str(receiving.FAILURE_SECONDS)
        return response
    return JsonResponse(_response_body(delivery), status=delivery.status)


@csrf_exempt
@login_not_required
def receive_report(request: HttpRequest, secret: str) -> HttpResponse:
    """Only Nodeyard's installer program calls this, so it is not part of the documented API."""
    try:
        reports.receive(secret, request.body if request.method == "POST" else b"")
    except Refusal as refusal:
        return problem(refusal.status, refusal.cause, refusal.remedy)
    return HttpResponse(status=204)


def _response_body(delivery: Delivery) -> dict[str, object]:
    first = delivery.original_id if delivery.verdict == Verdict.REPEAT else delivery.pk
    answer = {
        "delivery": first,
        "verdict": delivery.verdict,
        "name": delivery.subject,
        "run": delivery.run_id,
        "plan": delivery.became_a_plan,
    }
    if delivery.verdict == Verdict.IGNORED:
        return answer | {"detail": f"Nothing was started. {delivery.detail}", "ignored": delivery.detail}
    if delivery.verdict == Verdict.REPEAT:
        detail = f"This request repeats delivery {first}, so nothing new was started."
    elif delivery.token and delivery.token.run_id:
        detail = f"Run {delivery.run_id} received the callback and continues."
    else:
        detail = delivery.detail or f"Run {delivery.run_id} was started."
    return answer | {"detail": detail}


def _call(request: HttpRequest, name: str, secret: str, caller: Actor) -> Call:
    try:
        body = request.body
    except RequestDataTooBig:
        refusal = TooLarge(
            f"The request body is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE} bytes.",
            "Send a smaller body.",
        )
        raise receiving.record_unverified(
            refusal, caller, Trigger.objects.filter(name=name).first()
        ) from None
    headers = {key.lower(): value for key, value in request.headers.items()}
    address = "".join(filter(str.isprintable, request.GET.get("address", "")))[:64]
    return Call(body, headers, secret, address, caller.source)


# The trailing slash is optional, because a redirect would break cloud-init's POST.
urlpatterns = [
    re_path(r"^hooks/(?P<name>[A-Za-z0-9._-]+)(?:/(?P<secret>[\w-]+))?/?$", receive, name="hook"),
    re_path(r"^call/(?P<secret>[\w-]+)/?$", receive, name="call"),
    re_path(r"^call/(?P<secret>[\w-]+)/report/$", receive_report, name="installer-report"),
]
