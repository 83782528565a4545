"""The record of an etcd snapshot. A row is saved only after its file has been stored and read back."""

from django.db import models

from controlplane.encryption import EncryptedTextField
from nodes.models import Cluster
from provisioning.engine.models import Run


class Reason(models.TextChoices):
    REQUESTED = "requested"
    SCHEDULED = "scheduled"
    BEFORE_CHANGE = "before-change"


class Snapshot(models.Model):
    name = models.CharField(max_length=160, unique=True)
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="snapshots")
    reason = models.CharField(max_length=16, choices=Reason)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="snapshots")
    created_at = models.DateTimeField(auto_now_add=True)

    revision = models.BigIntegerField(help_text="The snapshot contains at least this etcd revision.")
    etcd_version = models.CharField(max_length=32)
    size = models.BigIntegerField(help_text="The size of the unencrypted etcd snapshot, in bytes.")
    sha256 = models.CharField(max_length=64, help_text="The SHA-256 of the unencrypted etcd snapshot.")
    opened_at = models.DateTimeField(
        null=True, help_text="When the snapshot's database was opened and found to be whole. Null if never."
    )
    object_count = models.BigIntegerField(
        null=True, help_text="The number of Kubernetes objects in the snapshot, once it has been opened."
    )
    key = EncryptedTextField(
        help_text=(
            "The key of this snapshot's file, stored here so that key rotation need not rewrite the file."
        )
    )

    def __str__(self) -> str:
        return self.name

    @classmethod
    def good(cls) -> models.QuerySet["Snapshot"]:
        """Return the snapshots that are known to open, the latest first."""
        return cls.objects.exclude(opened_at=None).defer("key").order_by("-created_at")

    @staticmethod
    def of_clusters(ids: list[int]) -> models.Q:
        return models.Q(cluster__in=ids)
