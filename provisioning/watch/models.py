"""What Nodeyard keeps an eye on between changes: drift, certificates, and the schedules that look."""

from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from controlplane.encryption import EncryptedDictField
from nodes.models import Cluster, Node
from provisioning.engine.models import Run, RunState

SCHEDULER = "(schedule)"  # who asks for scheduled runs; no user can have this name
GRACE = timedelta(minutes=5)  # a scheduled run that starts later than this was missed


class OfCluster(models.Model):
    class Meta:
        abstract = True

    @staticmethod
    def of_clusters(ids: list[int]) -> Q:
        return Q(cluster__in=ids)


class Drift(OfCluster):
    """One way in which a node, or the cluster as a whole, was not as desired at its last check."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="drift")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="drift")
    aspect = models.CharField(max_length=32)
    title = models.CharField(max_length=200)
    diff = models.TextField(help_text="What a repair would do, or why it cannot.")
    digest = models.CharField(
        max_length=32, blank=True, help_text="Of its changes. Empty in rows that have only a diff."
    )
    steps = models.JSONField(default=list, help_text="The names of those that are needed.")
    accepted = models.BooleanField(default=False, help_text="It is not reported again until it changes.")
    found_at = models.DateTimeField()
    seen_at = models.DateTimeField(null=True, help_text="When a check last confirmed it.")
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["node", "aspect"], name="drift_once_per_node"),
            models.UniqueConstraint(
                fields=["cluster", "aspect"], condition=Q(node=None), name="drift_once_per_cluster"
            ),
        ]

    def __str__(self) -> str:
        return self.title


class Baseline(models.Model):
    """A kubelet's files as they should be, less any redirect to YurtHub. Its flags may hold secrets."""

    node = models.OneToOneField(Node, models.CASCADE, related_name="+")
    files = EncryptedDictField(default=dict)
    manifests = EncryptedDictField(default=dict, help_text="A control plane's static pods, once seen.")

    def __str__(self) -> str:
        return f"the kubelet's files of {self.node}"


class Certificate(OfCluster):
    """Without a node, one that Nodeyard itself holds."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="certificates")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="certificates")
    name = models.CharField(max_length=300, help_text="Its path on the host.")
    subject = models.CharField(max_length=300)
    is_ca = models.BooleanField()
    expires_at = models.DateTimeField()
    due_at = models.DateTimeField(
        null=True, db_index=True, help_text="When it needs attention; empty if its expiry does no harm."
    )
    announced_at = models.DateTimeField(null=True)
    seen_at = models.DateTimeField(null=True, help_text="When it was last read from its host.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["node", "name"], name="certificate_once_per_node"),
            models.UniqueConstraint(
                fields=["cluster", "name"], condition=Q(node=None), name="certificate_once_per_cluster"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name} on {self.node}" if self.node else self.name

    @property
    def is_due(self) -> bool:
        return self.due_at is not None and self.due_at <= timezone.now()


class Schedule(OfCluster):
    """How one of a cluster's schedules stands. The cluster's settings say when it runs."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="schedules")
    workflow = models.CharField(max_length=64)
    cron = models.CharField(max_length=100)
    due_at = models.DateTimeField(db_index=True)
    last_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    missed = models.TextField(blank=True, help_text="Why its last time was not kept.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "workflow"], name="schedule_once")]

    def __str__(self) -> str:
        return f"the scheduled {self.workflow} of {self.cluster}"

    @property
    def is_overdue(self) -> bool:
        return timezone.now() - self.due_at > GRACE

    @property
    def problem(self) -> str:
        if self.is_overdue:
            return f"It was due at {self.due_at:%F %H:%M} UTC, and no worker has started it."
        if not self.missed and self.last_run and self.last_run.state == RunState.FAILED:
            return f"It failed. {self.last_run.error}"
        return self.missed
