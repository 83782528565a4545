"""Every change to triggers and subscriptions. A secret is made here, and shown only when it is new."""

from datetime import timedelta
from typing import Any, TypeVar

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role, digest
from controlplane.audit.events import record
from controlplane.errors import Conflict, Refusal
from controlplane.installation import public_url
from controlplane.writing import begin_change
from nodes import actions
from provisioning.errors import Failure
from provisioning.remote import outbound
from provisioning.webhooks import announcements, tokens, triggering
from provisioning.webhooks.models import Format, Notification, Subscription, Trigger
from provisioning.workflows import WORKFLOWS

Item = TypeVar("Item", Trigger, Subscription)
OVERLAP_SECONDS = 86400
MAX_SECONDS = 30 * 86400

delete = actions.delete


def create(model: type[Item], fields: dict[str, Any], *, actor: Actor) -> Item:
    return update(model(), fields, actor=actor)


@transaction.atomic
def update(item: Item, fields: dict[str, Any], *, actor: Actor) -> Item:
    authorize(actor, Role.ADMIN)
    fields = dict(fields)
    begin_change(item, fields)
    if not item.pk:
        fields["secret"] = _new_secret(item, fields.get("format", ""))
    if isinstance(item, Subscription):
        fields["url"] = fields.get("url", item.url).strip()
        fields["host"] = _host_of(fields["url"], allow_local=fields.get("allow_local", item.allow_local))
    elif item.pk and fields.get("format", item.format) != item.format:
        raise Conflict("A trigger's format cannot be changed.", "Add another trigger.", field="format")
    actions.write(item, fields, actor=actor)
    if isinstance(item, Trigger):
        _check_what_it_starts(item)
    return item


def _new_secret(item: Trigger | Subscription, kind: str) -> str:
    signs = isinstance(item, Subscription) or kind == Format.STANDARD
    return tokens.new_signing_secret() if signs else tokens.new_secret()


def _host_of(url: str, *, allow_local: bool) -> str:
    try:
        return outbound.Target.of(url, allow_local=allow_local).host
    except Failure as problem:
        raise Refusal(problem.cause, problem.remedy, field="url") from None


def startable() -> list[str]:
    return sorted(name for name, workflow in WORKFLOWS.items() if workflow.takes in ("each", "hardware"))


def _check_what_it_starts(trigger: Trigger) -> None:
    if trigger.workflow not in startable():
        cause = f"A trigger cannot start {trigger.workflow!r:.80}."
        raise Refusal(cause, f"Use one of: {', '.join(startable())}.", field="workflow")
    workflow = WORKFLOWS[trigger.workflow]
    if trigger.cluster is None and workflow.needs_cluster:
        raise Refusal(f"{workflow.name} needs a cluster.", "Name one.", field="cluster")
    if getattr(workflow.parse(trigger.params), "confirm", ""):
        raise Refusal("A confirmation is typed by a person.", "Leave it out.", field="params.confirm")


def url_of(trigger: Trigger, secret: str = "") -> str:
    """cloud-init can send no header, so its secret is part of the URL."""
    last = f"{secret or 'SECRET'}/" if trigger.format == Format.CLOUD_INIT else ""
    return f"{public_url()}/hooks/{trigger.name}/{last}"


@transaction.atomic
def rotate(item: Item, *, overlap_seconds: int = OVERLAP_SECONDS, actor: Actor) -> None:
    """The secret that it had stays good for the overlap. An older one ends now."""
    authorize(actor, Role.ADMIN)
    begin_change(item)
    fields = {
        "secret": _new_secret(item, item.format),
        "former_secret": item.secret if overlap_seconds else "",
        "former_secret_until": timezone.now() + timedelta(seconds=overlap_seconds),
    }
    actions.write(item, fields, actor=actor, verb="rotate")


@transaction.atomic
def issue_token(
    trigger: Trigger, *, name: str = "", address: str = "", seconds: int = 86400, actor: Actor
) -> str:
    """A URL for one call, for user data or an installer in which the trigger's secret should not lie."""
    authorize(actor, Role.ADMIN)
    begin_change(trigger)
    if trigger.format not in (Format.CLOUD_INIT, Format.JSON):
        raise Conflict(f"Calls to {trigger} are signed.", "Use a trigger of the format cloud-init or json.")
    secret = tokens.new_secret()
    bound = {
        "name": name,
        "address": address and triggering.allowed_address(trigger, address),
        "expires_at": timezone.now() + timedelta(seconds=seconds),
    }
    trigger.tokens.create(digest=digest(secret), **bound)
    record(actor, "trigger.issue-token", trigger, after=bound)
    return tokens.url(secret)


@transaction.atomic
def send_test(subscription: Subscription, *, actor: Actor) -> Notification:
    authorize(actor, Role.ADMIN)
    begin_change(subscription)
    if not subscription.enabled:
        raise Conflict(f"{subscription} is switched off.", "Switch it on first.")
    record(actor, "subscription.test", subscription)
    return announcements.queue(subscription, "test", f"{actor.name} is trying out {subscription}.", {})
