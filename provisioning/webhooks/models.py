"""Incoming webhooks (triggers and their deliveries) and outgoing ones (subscriptions and notifications)."""

import secrets
from datetime import datetime

from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from controlplane.encryption import EncryptedTextField
from nodes import validators
from nodes.models import Cluster, Credential, JumpHost
from nodes.named import Named
from provisioning.engine.models import Run


class SecretHolder(Named):
    secret = EncryptedTextField(editable=False)
    former_secret = EncryptedTextField(blank=True, editable=False)
    former_secret_until = models.DateTimeField(null=True, blank=True, editable=False)
    enabled = models.BooleanField(default=True)

    class Meta:
        abstract = True

    @property
    def overlap_ends_at(self) -> datetime | None:
        until = self.former_secret_until
        return until if until and until > timezone.now() else None

    @property
    def secrets(self) -> list[str]:
        return [self.secret, *([self.former_secret] if self.overlap_ends_at else [])]


class Format(models.TextChoices):
    CLOUD_INIT = "cloud-init", "cloud-init's phone_home"
    STANDARD = "standard-webhooks", "Standard Webhooks"
    NETBOX = "netbox", "NetBox"
    JSON = "json", "JSON with a bearer token"


class Trigger(SecretHolder):
    format = models.CharField(max_length=32, choices=Format)
    workflow = models.CharField(
        max_length=64, default="join", help_text="The only workflow that this trigger can start."
    )
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True)
    credential = models.ForeignKey(Credential, models.PROTECT)
    networks = models.JSONField(
        default=list,
        validators=[validators.validate_networks],
        help_text=(
            "The networks, in CIDR notation, that a machine's address must be in. "
            "The trigger never uses its credential on other addresses."
        ),
    )
    params = models.JSONField(default=dict, blank=True, help_text="The workflow's parameters.")
    via = models.ForeignKey(
        JumpHost,
        models.PROTECT,
        null=True,
        blank=True,
        help_text="The jump host through which the trigger's machines are reached.",
    )
    port = models.PositiveIntegerField(
        "SSH port", default=22, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )

    @staticmethod
    def of_clusters(ids: list[int]) -> models.Q:
        return models.Q(cluster__in=ids)


class Verdict(models.TextChoices):
    ACCEPTED = "accepted"
    REPEAT = "repeat"  # a duplicate of an accepted delivery, which started nothing new
    IGNORED = "ignored"  # an event that requires no action
    REFUSED = "refused"  # authenticated, but the request was rejected
    UNVERIFIED = "unverified"  # not authenticated, so the body is not stored


class Delivery(models.Model):
    received_at = models.DateTimeField(auto_now_add=True)
    source = models.CharField(max_length=200)
    trigger = models.ForeignKey(Trigger, models.SET_NULL, null=True, related_name="deliveries")
    token = models.ForeignKey("CallToken", models.SET_NULL, null=True, related_name="deliveries")
    format = models.CharField(max_length=32, blank=True)
    key = models.CharField(
        max_length=64, blank=True, help_text="The idempotency key, used to detect repeated deliveries."
    )
    digest = models.CharField(max_length=64, blank=True)
    body = EncryptedTextField(blank=True)
    address = models.CharField(
        max_length=64, blank=True, help_text="The `address` query parameter of the request."
    )

    verdict = models.CharField(max_length=16, choices=Verdict)
    status = models.PositiveSmallIntegerField()
    subject = models.CharField(max_length=320, blank=True)
    detail = models.TextField(blank=True)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="deliveries")
    original = models.ForeignKey(
        "self", models.SET_NULL, null=True, help_text="The delivery that this one repeats or replays."
    )
    replayed_by = models.CharField(max_length=200, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["trigger", "key"]),
            models.Index(fields=["received_at"], condition=Q(verdict="unverified"), name="recent_failures"),
        ]

    def __str__(self) -> str:
        return f"delivery {self.pk}"

    @property
    def became_a_plan(self) -> bool:
        return bool(self.run and self.run.plan)

    @property
    def can_be_replayed(self) -> bool:
        return self.trigger_id is not None and self.verdict not in (Verdict.UNVERIFIED, Verdict.REPEAT)

    @staticmethod
    def of_clusters(ids: list[int]) -> models.Q:
        return models.Q(trigger__cluster__in=ids)


class CallToken(models.Model):
    """A single-use token for an installed machine's callback or for a trigger. Only its digest is stored."""

    digest = models.CharField(max_length=64, unique=True)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="call_tokens")
    trigger = models.ForeignKey(Trigger, models.CASCADE, null=True, related_name="tokens")
    name = models.CharField(
        max_length=320, blank=True, help_text="If set, the caller cannot choose another node name."
    )
    address = models.CharField(
        max_length=45, blank=True, help_text="If set, the caller cannot choose another address."
    )
    expires_at = models.DateTimeField()
    host_key = models.TextField(
        blank=True, help_text="The SSH host key that the machine sent in its callback."
    )

    def __str__(self) -> str:
        return f"call token {self.pk}"


class Event(models.TextChoices):
    RUN_FINISHED = "run.finished"
    RUN_FAILED = "run.failed"
    DRIFT_FOUND = "drift.found"
    NODE_DOWN = "node.down"
    NODE_UP = "node.up"
    POOL_DOWN = "pool.down"
    POOL_UP = "pool.up"
    SCHEDULE_MISSED = "schedule.missed"
    CERTIFICATE_EXPIRING = "certificate.expiring"


def all_events() -> list[str]:
    return list(Event.values)


def validate_events(events: object) -> None:
    if not isinstance(events, list) or not all(event in Event.values for event in events):
        raise ValidationError(f"Events must be a list of names from: {', '.join(Event.values)}.")


class Subscription(SecretHolder):
    url = EncryptedTextField(
        "URL",
        validators=[MaxLengthValidator(2000)],
        help_text=(
            "Where notifications are sent. It is stored as a secret, because a Slack webhook URL is one."
        ),
    )
    host = models.CharField(max_length=300, editable=False)
    format = models.CharField(
        max_length=32,
        choices=[("standard-webhooks", "Standard Webhooks"), ("slack", "Slack")],
        default="standard-webhooks",
    )
    events = models.JSONField(
        default=all_events,
        validators=[validate_events],
        help_text=f"The events to send. Choose from {', '.join(Event.values)}.",
    )
    cluster = models.ForeignKey(
        Cluster,
        models.PROTECT,
        null=True,
        blank=True,
        help_text="Send only this cluster's events. Leave empty for all clusters.",
    )
    allow_local = models.BooleanField(
        "allow a loopback or link-local target",
        default=False,
        help_text=(
            "These addresses are blocked by default, because they can reach a cloud's metadata service."
        ),
    )


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


class Notification(models.Model):
    """One event for one subscription. Sending is retried until it succeeds or runs out of attempts."""

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="notifications")
    message_id = models.CharField(max_length=40, default=new_message_id)
    event = models.CharField(max_length=32)
    summary = models.TextField()
    data = models.JSONField(encoder=DjangoJSONEncoder)
    created_at = models.DateTimeField(auto_now_add=True)
    due_at = models.DateTimeField(
        null=True,
        db_index=True,
        help_text=(
            "When the next attempt is due. Empty once the notification is delivered or has failed for good."
        ),
    )
    attempts = models.PositiveIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.message_id

    @property
    def state(self) -> str:
        return "succeeded" if self.sent_at else "waiting" if self.due_at else "failed"
