"""What the pages of a cluster and a node say about maintenance windows."""

from django.utils import timezone

from nodes.maintenance import HORIZON, Calendar, Entry
from nodes.models import Cluster, Node

MAX_SHOWN = 20


def _status(cluster: Cluster, pool: str) -> str:
    calendar, now = Calendar(cluster.maintenance, pool), timezone.now()
    change = calendar.next_change(now)
    until = f"until {calendar.local(change)}" if change else f"for at least {HORIZON.days} days"
    return f"{'Open' if calendar.is_open(now) else 'Closed'} {until}"


def of_cluster(cluster: Cluster) -> list[tuple[Entry, str]]:
    entries = map(Entry.model_validate, cluster.maintenance[:MAX_SHOWN])
    pools = {
        "",
        *(Node(**one).node_pool for one in cluster.nodes.order_by().values("mode", "pool").distinct()),
    }
    return [
        (entry, _status(cluster, entry.pool) if entry.pool in pools else "No node is in this pool.")
        for entry in entries
    ]


def of_node(node: Node) -> str:
    cluster = node.cluster
    has_entry = cluster and any(one.get("pool", "") in ("", node.node_pool) for one in cluster.maintenance)
    return _status(cluster, node.node_pool) if cluster and has_entry else ""
