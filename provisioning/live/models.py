from django.db import models
from django.utils import timezone

from nodes.models import Cluster, Node


class Watch(models.Model):
    """Which worker watches a cluster's Nodes, and when the cluster last confirmed what it knows."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="+")
    holder = models.TextField(blank=True)
    held_until = models.DateTimeField(null=True)
    current_at = models.DateTimeField(default=timezone.now)
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"the watch on {self.cluster}"


class Outage(models.Model):
    """A node that is NotReady, or that is Ready again without subscribers having been told."""

    node = models.OneToOneField(Node, models.CASCADE, related_name="+")
    began_at = models.DateTimeField()
    is_announced = models.BooleanField(default=False)
    pool = models.CharField(max_length=63, blank=True)  # set if it was announced as that whole pool's outage
    ended_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"the outage of {self.node}"
