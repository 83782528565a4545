from typing import Any

from django.db import models

from controlplane.encryption import EncryptedDictField
from nodes.models import Cluster
from nodes.models.clusters import BelongsToCluster


class InstalledAddOn(BelongsToCluster):
    """A Helm release that is Nodeyard's. The row is stored before the first change to the cluster."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="installed_add_ons")
    name = models.CharField(max_length=53)
    namespace = models.CharField(max_length=63)
    preset = models.JSONField(default=dict, help_text="The pod network's entry, from `create-cluster`.")
    pins = models.JSONField(default=dict, help_text="The SHA-256 of each chart that has been installed.")
    secrets: Any = EncryptedDictField(
        default=dict, help_text="The secrets in use, which later diffs must mask."
    )
    revision = models.PositiveIntegerField(default=0, help_text="The latest that Nodeyard has begun.")

    version = models.CharField(max_length=100, blank=True, help_text="The chart's. Empty for manifests.")
    entry_digest = models.CharField(
        max_length=64, blank=True, help_text="Of the entry that was last healthy."
    )
    installed_at = models.DateTimeField(null=True, help_text="When a run last changed it and saw it healthy.")
    healthy = models.BooleanField(null=True, help_text="Null if it could not be read, or is left to others.")
    problem = models.TextField(blank=True)
    seen_at = models.DateTimeField(null=True, help_text="When its health was last read.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="add_on_once_per_cluster")]

    def __str__(self) -> str:
        return self.name
