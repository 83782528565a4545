"""What a watch knows about a cluster's Nodes, and how that is brought into the inventory."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from nodes.models import JOINED, Node, NodeRole
from provisioning.engine import locks
from provisioning.remote.kube import Object
from provisioning.state.objects import ready_condition
from provisioning.steps.base.observations import NEVER, Readiness

RESTAMP_AFTER = timedelta(seconds=30)  # unchanged rows are rewritten this rarely, to spare the database
ROWS_AT_A_TIME = 500


@dataclass(frozen=True)
class Sighting:
    readiness: Readiness
    heartbeat_at: datetime

    @classmethod
    def of(cls, node: Object | None) -> "Sighting":
        heartbeat = ready_condition(node or {}).get("lastHeartbeatTime")
        return cls(Readiness.of(node), datetime.fromisoformat(heartbeat) if heartbeat else NEVER)


class Sightings:
    def __init__(self, cluster_id: int) -> None:
        self._cluster_id = cluster_id
        self._by_name: dict[str, Sighting] = {}
        self._stored_messages: dict[int, str] = {}
        self._last_heartbeats: dict[tuple[int, datetime], datetime] = {}

    def forget_nodes(self) -> None:
        self._by_name.clear()

    def note(self, node: Object, *, is_deleted: bool = False) -> None:
        if is_deleted:
            self._by_name.pop(node["metadata"]["name"], None)
        else:
            self._by_name[node["metadata"]["name"]] = Sighting.of(node)

    def store(self, at: datetime) -> None:
        """Write what was known at `at`. Rows are compared each time, because runs write to them too."""
        busy, missing = locks.locked_node_ids(), Sighting.of(None)
        changed: dict[tuple[Readiness, datetime], list[int]] = defaultdict(list)
        for node in self._members().only("kubernetes_name", *Readiness.FIELDS):
            sighting = self._by_name.get(node.kubernetes_name, missing)
            stored = Readiness.stored_in(node)
            if node.pk in busy and sighting.readiness.has_node != stored.has_node:
                continue  # whether the node is a member is for its run to record
            wanted = self._merged(node.pk, stored, sighting)
            is_due = not wanted.kubelet_stopped and stored.at < timezone.now() - RESTAMP_AFTER
            if wanted != stored or is_due:
                changed[wanted, stored.at if wanted.kubelet_stopped else at].append(node.pk)
        for (wanted, stamp), ids in changed.items():
            readiness = replace(wanted, at=stamp)
            for first in range(0, len(ids), ROWS_AT_A_TIME):
                readiness.store_unless_busy(
                    self._members().filter(pk__in=ids[first : first + ROWS_AT_A_TIME])
                )

    def _members(self) -> QuerySet[Node]:
        return Node.objects.filter(cluster=self._cluster_id, state__in=JOINED).exclude(role=NodeRole.ETCD)

    def _merged(self, node_id: int, stored: Readiness, sighting: Sighting) -> Readiness:
        """Keep what a run has found on the host, for as long as the cluster says nothing newer."""
        seen = sighting.readiness
        message_before, self._stored_messages[node_id] = self._stored_messages.get(node_id), seen.message
        if seen.has_node and stored.kubelet_stopped and self._is_silent_since(stored.at, node_id, sighting):
            return replace(seen, ready=False, message=stored.message, kubelet_stopped=True)
        is_same_outage = seen.ready is stored.ready is False and seen.message == message_before
        return (
            replace(seen, message=stored.message) if is_same_outage and not stored.kubelet_stopped else seen
        )

    def _is_silent_since(self, stopped_at: datetime, node_id: int, sighting: Sighting) -> bool:
        """A heartbeat has the node's own time, which may lag, so any change of it counts too."""
        last = self._last_heartbeats.setdefault((node_id, stopped_at), sighting.heartbeat_at)
        return sighting.heartbeat_at == last < stopped_at
