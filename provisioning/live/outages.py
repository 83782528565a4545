"""Tells subscribers once when a node goes down and once when it returns. A whole pool is one event."""

from collections import defaultdict
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.errors import some_of
from nodes.models import HAS_NODE, JOINED, Mode, Node
from provisioning.engine import locks
from provisioning.live.models import Outage
from provisioning.notifications.announcements import LISTED, announce
from provisioning.webhooks.models import Event

# Kubernetes notices nodes that lose their link together up to 15 s apart. This also hides short dips.
HOLD = timedelta(seconds=20)


def follow(cluster_id: int) -> None:
    members = Node.objects.filter(HAS_NODE, cluster=cluster_id, state__in=JOINED)
    _bring_up_to_date(cluster_id, members)
    outages = Outage.objects.filter(node__cluster=cluster_id).select_related("node").defer("node__facts")
    outages = outages.order_by("node__name")
    _announce_returns(cluster_id, list(outages.filter(is_announced=True)))
    _announce_failures(cluster_id, list(outages.filter(is_announced=False, node__ready=False)), members)


def _bring_up_to_date(cluster_id: int, members: QuerySet[Node]) -> None:
    """A node whose readiness is unknown has neither gone down nor returned."""
    now, outages = timezone.now(), Outage.objects.filter(node__cluster=cluster_id)
    outages.exclude(node__in=members).delete()
    outages.filter(node__ready=True, is_announced=False).delete()
    outages.filter(node__ready=True, ended_at=None).update(ended_at=now)
    outages.filter(node__ready=False).exclude(ended_at=None).update(ended_at=None)
    new = members.filter(ready=False).exclude(pk__in=outages.values("node")).values_list("pk", flat=True)
    Outage.objects.bulk_create(Outage(node_id=pk, began_at=now) for pk in new)


def _announce_failures(cluster_id: int, outages: list[Outage], members: QuerySet[Node]) -> None:
    now, busy = timezone.now(), locks.locked_node_ids() if outages else set()
    # A run may take its node down on purpose, so the hold begins when the run has ended.
    Outage.objects.filter(pk__in=[one.pk for one in outages if one.node_id in busy]).update(began_at=now)
    by_pool: dict[str, list[Outage]] = defaultdict(list)
    for outage in outages:
        if outage.node_id not in busy:
            by_pool[outage.node.node_pool].append(outage)
    for pool, waiting in by_pool.items():
        if not (due := [one for one in waiting if one.began_at <= now - HOLD]):
            continue
        in_pool = members.filter(_is_in(pool)).exclude(mode=Mode.PLAIN)
        if pool and len(waiting) > 1 and not in_pool.exclude(ready=False).exists():
            names = sorted(in_pool.values_list("name", flat=True))
            summary = f"All {len(names)} nodes of the pool {pool} are NotReady: {some_of(names, 10)}."
            announce(Event.POOL_DOWN, None, cluster_id, summary, _about_pool(pool, names))
            _rows(waiting).update(is_announced=True, pool=pool)
            continue
        for outage in due:
            node = outage.node
            data = _about_node(node) | {"reason": node.ready_message}
            announce(Event.NODE_DOWN, None, cluster_id, f"{node} is NotReady: {node.ready_message}", data)
        _rows(due).update(is_announced=True)


def _announce_returns(cluster_id: int, outages: list[Outage]) -> None:
    by_pool: dict[str, list[Outage]] = defaultdict(list)
    for outage in outages:
        by_pool[outage.pool].append(outage)
    for outage in by_pool.pop("", []):
        if outage.ended_at:
            node = outage.node
            announce(Event.NODE_UP, None, cluster_id, f"{node} is Ready again.", _about_node(node))
            outage.delete()
    for pool, together in by_pool.items():
        ends = [one.ended_at for one in together if one.ended_at]
        if ends and (len(ends) == len(together) or min(ends) <= timezone.now() - HOLD):
            back = [one for one in together if one.ended_at]
            names = [one.node.name for one in back]
            summary = f"The pool {pool} is back. Ready again: {some_of(names, 10)}."
            announce(Event.POOL_UP, None, cluster_id, summary, _about_pool(pool, names))
            _rows(back).delete()
            _rows(together).update(is_announced=False, pool="")  # the others now have outages of their own


def _rows(outages: list[Outage]) -> QuerySet[Outage]:
    return Outage.objects.filter(pk__in=[one.pk for one in outages])


def _is_in(pool: str) -> Q:
    by_default = [mode for mode in Mode.values if Node(mode=mode).node_pool == pool]
    return Q(pool=pool) | Q(pool="", mode__in=by_default)


def _about_node(node: Node) -> dict[str, object]:
    return {"node": node.name, "pool": node.node_pool or None}


def _about_pool(pool: str, names: list[str]) -> dict[str, object]:
    return {"pool": pool, "count": len(names), "nodes": names[:LISTED]}
