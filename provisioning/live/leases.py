"""Gives each cluster's watch to one worker, and hands it on when that worker stops or dies."""

import threading
from contextlib import suppress

from django.db import Error as DatabaseError
from django.db.models import Exists, OuterRef
from django.db.models.functions import Now

from controlplane.worker import stopping
from nodes.models import JOINED, Cluster, Node
from provisioning.engine.lease import WORKER_NAME, after
from provisioning.live.models import Watch
from provisioning.live.watcher import Watcher

RENEW_SECONDS = 2
LEASE_SECONDS = 7  # short enough for another worker to take over before the readings expire

_threads: dict[int, threading.Thread] = {}


def add_missing_watches() -> None:
    has_members = Exists(Node.objects.filter(cluster=OuterRef("pk"), state__in=JOINED))
    clusters = Cluster.objects.filter(has_members).exclude(endpoint="").exclude(ca_certificate="")
    if missing := list(clusters.exclude(pk__in=Watch.objects.values("cluster")).values_list("pk", flat=True)):
        Watch.objects.bulk_create([Watch(cluster_id=pk) for pk in missing], ignore_conflicts=True)


def claim(holder: str) -> list[int]:
    """Renew the holder's leases, take those that have expired, and return the held clusters' IDs."""
    held_by_others = Watch.objects.filter(held_until__gt=Now()).exclude(holder=holder)
    held = []
    for pk, cluster_id in Watch.objects.exclude(pk__in=held_by_others).values_list("pk", "cluster"):
        row = Watch.objects.filter(pk=pk)
        if (row.filter(holder=holder) | row.exclude(held_until__gt=Now())).update(
            holder=holder, held_until=after(LEASE_SECONDS)
        ):
            held.append(cluster_id)
    return held


def watch_clusters() -> None:
    """`expire_readings` adds the watches of new clusters, since it runs even without a worker."""
    if stopping.is_set():
        return
    for cluster_id in [pk for pk, thread in _threads.items() if not thread.is_alive()]:
        del _threads[cluster_id]
    for cluster_id in set(claim(WORKER_NAME)) - _threads.keys():
        watcher = Watcher(cluster_id, WORKER_NAME)
        _threads[cluster_id] = threading.Thread(target=watcher.run, name=f"nodes {cluster_id}", daemon=True)
        _threads[cluster_id].start()


def release_all() -> None:
    with suppress(DatabaseError):
        Watch.objects.filter(holder=WORKER_NAME).update(holder="", held_until=None)
