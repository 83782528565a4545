"""The thread that follows one cluster's Nodes, for as long as its worker holds the lease."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import structlog
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from controlplane import storable
from controlplane.accounts.actor import Actor
from controlplane.worker import stopping
from nodes.models import Cluster, Node
from provisioning.engine.lease import LeaseLost, release_database
from provisioning.engine.ssh_targets import SshTargets
from provisioning.errors import Failure, Transient
from provisioning.kubeconfigs.access import connected
from provisioning.live import outages
from provisioning.live.models import Watch
from provisioning.live.sightings import Sightings
from provisioning.remote.kube import Kube
from provisioning.steps.base.cluster_access import joined_control_planes

NODES = "/api/v1/nodes"
WINDOW_SECONDS = 4
RETRY_SECONDS = (1, 2, 5, 10)
REFUSED_SECONDS = 300  # repeating a refused login more often could lock the account
ACTOR = Actor.system("watch", "watch")

log = structlog.get_logger(__name__)


class Watcher:
    def __init__(self, cluster_id: int, holder: str) -> None:
        self._cluster_id = cluster_id
        self._lease = Watch.objects.filter(cluster=cluster_id, holder=holder)
        self._sightings = Sightings(cluster_id)
        self._attempt = self._failures_in_a_row = 0

    def run(self) -> None:
        try:
            while not stopping.is_set():
                self._connect_and_follow()
        except (LeaseLost, Cluster.DoesNotExist):
            pass
        except DatabaseError as error:
            log.warning("the database is unreachable or busy", task="watch", error=str(error))
        except Exception:
            log.exception("watching a cluster failed")
            stopping.wait(RETRY_SECONDS[-1])
        finally:
            connection.close()

    def _connect_and_follow(self) -> None:
        access = self._access()
        try:
            cluster = Cluster.objects.get(pk=self._cluster_id)
            with connected(cluster, ACTOR, attempt=self._attempt, pins_keys=False) as kube:
                for at in self._follow(kube):
                    self._store(at)
                    if stopping.is_set() or self._access() != access:
                        return
        except Failure as problem:
            self._attempt += 1
            if not self._lease.update(problem=storable.cleaned(problem.cause)):
                raise LeaseLost from None
            self._wait_to_retry(problem, access)

    def _follow(self, kube: Kube) -> Iterator[datetime]:
        """Yield a time whenever the sightings are complete up to that time."""
        release_database()
        at, version = timezone.now(), ""
        self._sightings.forget_nodes()
        for page in kube.pages(NODES):
            version = page["metadata"]["resourceVersion"]
            for node in page["items"]:
                self._sightings.note(node)
        while True:
            yield at
            release_database()
            for kind, node in kube.watch(NODES, version, WINDOW_SECONDS):
                version = node["metadata"]["resourceVersion"]
                if kind != "BOOKMARK":
                    self._sightings.note(node, is_deleted=kind == "DELETED")
            at = timezone.now()
            # An API server that has lost etcd keeps its watches open and silent. Only a read fails.
            kube.get(f"{NODES}?limit=1")

    def _store(self, at: datetime) -> None:
        self._failures_in_a_row = 0
        self._sightings.store(at)  # needs no fence, because an older reading never replaces a newer one
        with transaction.atomic():
            if not self._lease.update(current_at=Now(), problem=""):
                raise LeaseLost
            outages.follow(self._cluster_id)

    def _access(self) -> list[object]:
        """Return everything that a connection depends on, so that an edit of it takes effect at once."""
        cluster, targets = Cluster.objects.get(pk=self._cluster_id), SshTargets(ACTOR, transaction.atomic)
        found: list[object] = [cluster.endpoint, cluster.direct_api, cluster.admin_certificate]
        for node in sorted(joined_control_planes(cluster), key=lambda node: node.pk):
            with suppress(Failure):
                found.append(targets.of(node, cluster.pk))
        return found

    def _wait_to_retry(self, problem: Failure, access: list[object]) -> None:
        """Wait, but not after the access has been edited, or a run has reached the cluster."""
        delay = RETRY_SECONDS[min(self._failures_in_a_row, len(RETRY_SECONDS) - 1)]
        self._failures_in_a_row += 1
        deadline = time.monotonic() + (delay if isinstance(problem, Transient) else REFUSED_SECONDS)
        read_since = Node.objects.filter(cluster=self._cluster_id, ready=True, ready_at__gt=timezone.now())
        while (left := deadline - time.monotonic()) > 0:
            release_database()
            if stopping.wait(min(left, 2)) or self._access() != access or read_since.exists():
                return
            if not self._lease.exists():
                raise LeaseLost
