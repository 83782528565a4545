"""The models for drift findings, for baselines, and for what Nodeyard has set."""

from django.db import models
from django.db.models import Q

from controlplane.encryption import EncryptedDictField
from nodes.models import Cluster, Node
from nodes.models.clusters import BelongsToCluster
from provisioning.engine.models import Run


class Drift(BelongsToCluster):
    """A finding: one way in which a node or a cluster differed from its desired state at the last check."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="drift")
    node = models.ForeignKey(Node, models.CASCADE, null=True, related_name="drift")
    aspect = models.CharField(max_length=32)
    title = models.CharField(max_length=200)
    diff = models.TextField(help_text="What `repair` would change, or why it cannot fix the difference.")
    digest = models.CharField(
        max_length=32,
        blank=True,
        help_text="The digest of the changes. Empty if an older release stored only the diff.",
    )
    steps = models.JSONField(default=list, help_text="The names of the steps that found a difference.")
    accepted = models.BooleanField(
        default=False, help_text="An accepted difference is not reported again until it changes."
    )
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
    """The desired contents of a node's kubelet files, without the YurtHub flags, and of its manifests.

    They are encrypted, because flags may contain secrets.
    """

    node = models.OneToOneField(Node, models.CASCADE, related_name="+")
    files = EncryptedDictField(default=dict)
    manifests = EncryptedDictField(
        default=dict, help_text="The static pod manifests of a control-plane node, once they have been read."
    )

    def __str__(self) -> str:
        return f"the kubelet's files of {self.node}"


class Applied(models.Model):
    """What Nodeyard has set on a node. Only these are removed when the inventory no longer has them."""

    node = models.OneToOneField(Node, models.CASCADE, related_name="+")
    labels = models.JSONField(default=dict)
    taints = models.JSONField(default=list)
    kubelet_flags = models.JSONField(default=list, help_text="Only their names.")

    def __str__(self) -> str:
        return f"the applied settings of {self.node}"


class ReplacedFlag(models.Model):
    """What a control plane's flag was before Nodeyard set it, so that it can go back to that."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+")
    program = models.CharField(max_length=32)
    name = models.CharField(max_length=100)
    values = models.JSONField(default=list, help_text="The values in the manifest. Empty if it had none.")
    was_stored = models.BooleanField(default=False, help_text="Whether kubeadm-config had these values too.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cluster", "program", "name"], name="flag_replaced_once")
        ]

    def __str__(self) -> str:
        return f"--{self.name} of {self.program}"
