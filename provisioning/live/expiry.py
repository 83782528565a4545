"""Turns readings into "unknown" when no watch confirms them, whether the cluster or every worker is gone."""

from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from nodes.models import JOINED, Node
from provisioning.engine.lease import after
from provisioning.live.leases import add_missing_watches
from provisioning.live.models import Watch
from provisioning.steps.base.observations import Readiness

CURRENT_SECONDS = 15
NO_WORKER = "No worker is watching the cluster. Check that `nodeyard worker` is running."
NO_RESPONSE = "The cluster has not responded to Nodeyard's watch on its Nodes."


def expire_readings() -> None:
    add_missing_watches()
    lost = Watch.objects.filter(current_at__lt=after(-CURRENT_SECONDS))
    rows = lost.annotate(is_held=Q(held_until__gt=Now())).values_list("cluster", "problem", "is_held")
    for cluster_id, problem, is_held in list(rows):
        error = (problem or NO_RESPONSE) if is_held else NO_WORKER
        is_old = Q(ready_at=None) | Q(ready_at__lt=timezone.now() - timedelta(seconds=CURRENT_SECONDS))
        # A stopped kubelet was seen on its host, so losing the cluster does not put it in doubt.
        nodes = Node.objects.filter(is_old, cluster=cluster_id, state__in=JOINED, kubelet_stopped=False)
        Readiness(error=error).store_unless_busy(nodes.exclude(ready_error=error))
