"""Webhooks in (triggers and their deliveries) and out (subscriptions and their notifications)."""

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
    workflow = models.CharField(max_length=64, default="join", help_text="The only one that it can start.")
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True)
    credential = models.ForeignKey(Credential, models.PROTECT)
    networks = models.JSONField(
        default=list,
        validators=[validators.validate_networks],
        help_text="The only addresses at which a caller can aim the credential, as CIDRs.",
    )
    params = models.JSONField(default=dict, blank=True, help_text="The workflow's parameters.")
    via = models.ForeignKey(
        JumpHost, models.PROTECT, null=True, blank=True, help_text="The jump host in front of its machines."
    )
    port = models.PositiveIntegerField(
        "SSH port", default=22, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )

    @staticmethod
    def of_clusters(ids: list[int]) -> models.Q:
        return models.Q(cluster__in=ids)


class Verdict(models.TextChoices):
    ACCEPTED = "accepted"
    REPEAT = "repeat"  # of an accepted one, whose answer it got
    IGNORED = "ignored"  # an event that asks for nothing
    REFUSED = "refused"  # from someone who has the secret
    UNVERIFIED = "unverified"  # its body is not kept


class Delivery(models.Model):
    received_at = models.DateTimeField(auto_now_add=True)
    source = models.CharField(max_length=200)
    trigger = models.ForeignKey(Trigger, models.SET_NULL, null=True, related_name="deliveries")
    token = models.ForeignKey("CallToken", models.SET_NULL, null=True, related_name="deliveries")
    format = models.CharField(max_length=32, blank=True)
    key = models.CharField(max_length=64, blank=True, help_text="What a repeat of it would have too.")
    digest = models.CharField(max_length=64, blank=True)
    body = EncryptedTextField(blank=True)
    address = models.CharField(max_length=64, blank=True, help_text="As its URL gave it.")

    verdict = models.CharField(max_length=16, choices=Verdict)
    status = models.PositiveSmallIntegerField()
    subject = models.CharField(max_length=320, blank=True)
    detail = models.TextField(blank=True)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="deliveries")
    original = models.ForeignKey("self", models.SET_NULL, null=True, help_text="That it repeats or replays.")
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
    """Good for one call: that of a run's machine, or one to a trigger. Only its digest is stored."""

    digest = models.CharField(max_length=64, unique=True)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="call_tokens")
    trigger = models.ForeignKey(Trigger, models.CASCADE, null=True, related_name="tokens")
    name = models.CharField(max_length=320, blank=True, help_text="If set, the caller cannot choose it.")
    address = models.CharField(max_length=45, blank=True, help_text="Likewise.")
    expires_at = models.DateTimeField()
    host_key = models.TextField(blank=True, help_text="As a run's machine named it.")

    def __str__(self) -> str:
        return f"call token {self.pk}"


class Event(models.TextChoices):
    RUN_FINISHED = "run.finished"
    RUN_FAILED = "run.failed"
    DRIFT_FOUND = "drift.found"
    SCHEDULE_MISSED = "schedule.missed"
    CERTIFICATE_EXPIRING = "certificate.expiring"


def all_events() -> list[str]:
    return list(Event.values)


def validate_events(events: object) -> None:
    if not isinstance(events, list) or not all(event in Event.values for event in events):
        raise ValidationError(f"Give a list of some of: {', '.join(Event.values)}.")


class Subscription(SecretHolder):
    url = EncryptedTextField(
        "URL", validators=[MaxLengthValidator(2000)], help_text="Kept secret, as Slack's must be."
    )
    host = models.CharField(max_length=300, editable=False)
    format = models.CharField(
        max_length=32,
        choices=[("standard-webhooks", "Standard Webhooks"), ("slack", "Slack")],
        default="standard-webhooks",
    )
    events = models.JSONField(
        default=all_events, validators=[validate_events], help_text=f"Some of {', '.join(Event.values)}."
    )
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, help_text="By default all.")
    allow_local = models.BooleanField(
        "allow a loopback or link-local target",
        default=False,
        help_text="Such a one may be a cloud's metadata service.",
    )


def new_message_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


class Notification(models.Model):
    """One event for one subscription. It is stored with the event, and sent until it is taken."""

    subscription = models.ForeignKey(Subscription, models.CASCADE, related_name="notifications")
    message_id = models.CharField(max_length=40, default=new_message_id)
    event = models.CharField(max_length=32)
    summary = models.TextField()
    data = models.JSONField(encoder=DjangoJSONEncoder)
    created_at = models.DateTimeField(auto_now_add=True)
    due_at = models.DateTimeField(null=True, db_index=True, help_text="Empty once it is sent or given up.")
    attempts = models.PositiveIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.message_id

    @property
    def state(self) -> str:
        return "succeeded" if self.sent_at else "waiting" if self.due_at else "failed"
