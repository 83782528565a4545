"""etcd snapshots. A row is written only once its file is in the storage and has been read back."""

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

    revision = models.BigIntegerField(help_text="It holds at least this revision.")
    etcd_version = models.CharField(max_length=32)
    size = models.BigIntegerField(help_text="Of etcd's own snapshot file, in bytes.")
    sha256 = models.CharField(max_length=64, help_text="Of that file.")
    key = EncryptedTextField(help_text="Its own key, so that a rotation need not rewrite the file.")

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def of_clusters(ids: list[int]) -> models.Q:
        return models.Q(cluster__in=ids)
