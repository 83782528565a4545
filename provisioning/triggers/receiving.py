"""Handling an incoming webhook. The delivery is stored in the same transaction as the run that it starts."""

import base64
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controlplane import storable
from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role, digest
from controlplane.audit.events import record
from controlplane.errors import Conflict, Forbidden, NotFound, Refusal, TooManyRequests, Unauthenticated
from controlplane.write_lock import take_write_lock
from provisioning.engine import lifecycle
from provisioning.triggers import bursts, formats, triggering
from provisioning.triggers.formats import Call, Machine
from provisioning.webhooks.models import CallToken, Delivery, Format, Trigger, Verdict

FAILURE_SECONDS = 60
FAILURES_PER_SOURCE = 20
FAILURES_IN_TOTAL = 500
# When only the body identifies a repeat, the same machine must still be able to send it again later.
REPEAT_WINDOW = timedelta(hours=24)


def handle_trigger_request(name: str, call: Call, caller: Actor) -> Delivery:
    """Handle a request to a trigger. A rejected request is stored as a delivery, then Refusal is raised."""
    trigger = Trigger.objects.filter(name=name).first()
    try:
        if trigger is None:
            raise Unauthenticated("There is no such trigger.", "Check the URL.")
        formats.verify(trigger.format, call, trigger.secrets)
    except Unauthenticated as refusal:
        raise record_unverified(refusal, caller, trigger) from None
    if trigger.format in (Format.STANDARD, Format.NETBOX):
        call = replace(call, address="")  # the signature does not cover the URL
    sender_key = formats.idempotency_key(trigger.format, call)
    delivery = _delivery(
        call, caller, trigger=trigger, format=trigger.format, key=digest(sender_key or call.digest)
    )
    if accepted := bursts.accept_if_new(trigger, bursts.Arrival(delivery, call, _actor(delivery, caller))):
        return accepted
    earlier = trigger.deliveries.filter(key=delivery.key)
    # Every NetBox event has a different body, so an identical body is a repeat however old it is.
    if not sender_key and trigger.format != Format.NETBOX:
        earlier = earlier.filter(received_at__gt=timezone.now() - REPEAT_WINDOW)
    return _handle_once(delivery, call, caller, Trigger.objects.filter(pk=trigger.pk), earlier)


def with_token(call: Call, caller: Actor) -> Delivery:
    rows = CallToken.objects.filter(digest=digest(call.secret))
    token = rows.first()
    if token is None or token.expires_at <= timezone.now():
        refusal = Unauthenticated(
            "This token is unknown or has expired.", "Ask a Nodeyard admin for a new single-use URL."
        )
        raise record_unverified(refusal, caller, token.trigger if token else None)
    refusals = token.deliveries.filter(verdict=Verdict.REFUSED, received_at__gt=_rate_window_start())
    is_repeat = token.deliveries.filter(verdict=Verdict.ACCEPTED, digest=call.digest).exists()
    if not is_repeat and refusals.count() >= FAILURES_PER_SOURCE:
        raise _too_many()
    kind = Format.JSON if call.body.lstrip().startswith(b"{") else Format.CLOUD_INIT
    if token.trigger and token.trigger.format == Format.CLOUD_INIT:
        kind = Format.CLOUD_INIT
    delivery = _delivery(call, caller, trigger=token.trigger, token=token, format=kind, run=token.run)
    return _handle_once(delivery, call, caller, rows, token.deliveries.all())


def record_unverified(refusal: Refusal, caller: Actor, trigger: Trigger | None = None) -> Refusal:
    """Store an unauthenticated request unless it exceeds the rate limit, and return the error to raise.

    The limit never affects authenticated requests.
    """
    failures = Delivery.objects.filter(verdict=Verdict.UNVERIFIED, received_at__gt=_rate_window_start())
    sources = list(failures.values_list("source", flat=True)[:FAILURES_IN_TOTAL])
    if len(sources) >= FAILURES_IN_TOTAL or sources.count(caller.source) >= FAILURES_PER_SOURCE:
        return _too_many()
    Delivery.objects.create(
        source=caller.source,
        trigger=trigger,
        verdict=Verdict.UNVERIFIED,
        status=refusal.status,
        detail=str(refusal),
    )
    return refusal


def _rate_window_start() -> datetime:
    return timezone.now() - timedelta(seconds=FAILURE_SECONDS)


def _too_many() -> TooManyRequests:
    return TooManyRequests(
        "Too many requests have been rejected.",
        f"Correct the request, then wait {FAILURE_SECONDS} s before sending it again.",
    )


def replay(original: Delivery, *, actor: Actor) -> Delivery:
    """Handle a delivery again with the trigger's current settings. A destructive workflow is only planned."""
    authorize(actor, Role.ADMIN)
    if not (original.can_be_replayed and original.body):
        raise Conflict(
            "This delivery cannot be replayed, because it is a repeat, was not authenticated, "
            "or belongs to no existing trigger.",
            "Send the request again from its source.",
        )
    call = Call(base64.b64decode(original.body), address=original.address, source=_first_source(original))
    same = {name: getattr(original, name) for name in ("trigger", "token", "format", "key")}
    delivery = _delivery(call, actor, original=original, replayed_by=actor.name, **same)
    with transaction.atomic():
        take_write_lock()
        refusal = _save_outcome(delivery, lambda: _act(delivery, call, actor))
        record(
            actor, "delivery.replay", original, after={"verdict": delivery.verdict, "run": delivery.run_id}
        )
    if refusal:
        raise refusal
    return delivery


def _first_source(delivery: Delivery) -> str:
    """Return the address that the original request came from. A replay's source is the admin's address."""
    while delivery.replayed_by and delivery.original:
        delivery = delivery.original
    return "" if delivery.replayed_by else delivery.source


def _delivery(call: Call, caller: Actor, **fields: object) -> Delivery:
    body, address = base64.b64encode(call.body).decode(), call.address
    return Delivery(source=caller.source, digest=call.digest, body=body, address=address, **fields)


def _actor(delivery: Delivery, caller: Actor) -> Actor:
    return Actor.system(f"trigger:{delivery.trigger}"[:200], caller.source, caller.request_id)


def _handle_once(
    delivery: Delivery, call: Call, caller: Actor, lock: QuerySet[Any], earlier: QuerySet[Delivery]
) -> Delivery:
    """Act on a request unless it repeats an accepted one. A refused request may be sent again."""
    actor = _actor(delivery, caller)
    with transaction.atomic():
        take_write_lock()
        if not lock.exists():
            raise NotFound("The trigger or token has just been deleted.", "Check the URL.")
        first = earlier.filter(verdict=Verdict.ACCEPTED).defer("body").order_by("pk").first()
        if first or not delivery.trigger:
            delivery.body = ""  # only a replay would need it
        refusal = _save_outcome(
            delivery, lambda: _repeat(delivery, first) if first else _act(delivery, call, actor)
        )
    if refusal:
        raise refusal
    return delivery


def _save_outcome(delivery: Delivery, decide: Callable[[], None]) -> Refusal | None:
    refusal = None
    try:
        with transaction.atomic():
            decide()
    except Refusal as error:
        refusal = error
        delivery.verdict, delivery.status, delivery.detail = Verdict.REFUSED, error.status, str(error)
    delivery.detail = storable.cleaned(delivery.detail)  # it may quote the request
    delivery.save()
    return refusal


def _repeat(delivery: Delivery, first: Delivery) -> None:
    if first.digest != delivery.digest:
        what = "token" if delivery.token else "delivery ID"
        raise Conflict(f"This {what} has already been used for a different request.", f"Use a new {what}.")
    delivery.verdict, delivery.original = Verdict.REPEAT, first
    delivery.status, delivery.subject, delivery.run_id = first.status, first.subject, first.run_id


def _act(delivery: Delivery, call: Call, actor: Actor) -> None:
    machine, token, trigger = formats.read(delivery.format, call), delivery.token, delivery.trigger
    if token:
        machine = replace(machine, name=token.name or machine.name, address=token.address or machine.address)
    delivery.subject = "".join(filter(str.isprintable, machine.name or machine.mac))[:320]
    if token and token.run:
        _pass_callback_to_run(token, machine)
        delivery.subject = token.run.subject
    elif trigger is None or not trigger.enabled:
        raise Forbidden("The trigger is disabled.", "Ask a Nodeyard admin to enable it.")
    elif reason := triggering.why_ignored(trigger, machine):
        delivery.verdict, delivery.status, delivery.detail = Verdict.IGNORED, 200, reason
        return
    else:
        run, why_planned = triggering.start(trigger, machine, actor, is_replay=bool(delivery.replayed_by))
        if token and token.name not in ("", run.subject):  # raising rolls back the new run
            raise Forbidden(
                f"This token is for {token.name}, not for {run.subject}.",
                "Ask a Nodeyard admin for a single-use URL for that machine.",
            )
        delivery.run, delivery.subject = run, run.subject
        if why_planned:
            delivery.detail = (
                f"Plan {run.pk} was created instead of a run, and a user must start it. {why_planned}"
            )
    delivery.verdict, delivery.status = Verdict.ACCEPTED, 202


def _pass_callback_to_run(token: CallToken, machine: Machine) -> None:
    if not machine.host_key:
        raise Refusal(
            "The request contains no SSH host key.", "Send the key in `host_key`.", field="host_key"
        )
    assert token.run_id
    token.host_key = machine.host_key
    token.save(update_fields=["host_key"])
    lifecycle.wake(token.run_id)
