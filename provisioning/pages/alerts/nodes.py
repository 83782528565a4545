"""Alerts about nodes that differ from their desired state, or that could not be read."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, F, Min, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role, User
from nodes.models import JOINED, Cluster, Mode, Node, NodeRole, NodeState
from provisioning.drift.models import Drift
from provisioning.live.models import Outage
from provisioning.pages.alerts.base import MAX_PER_SOURCE, Alert, Fix, Kind, is_current, page_of, start

A_WHILE = timedelta(minutes=15)


def _idle(user: User) -> QuerySet[Node]:
    """Return the nodes that no run has locked, in clusters that have been adopted or created."""
    nodes = Node.objects.filter(cluster__endpoint__gt="").exclude(runs__locks__isnull=False)
    return visible(nodes, user).defer("facts", "labels").order_by("name")


def drift(user: User) -> Iterator[Alert]:
    found = visible(Drift.objects.filter(accepted=False), user)
    grouped = found.values_list("cluster", "cluster__name", "node", "node__name")
    counted = grouped.annotate(count=Count("id"), first=Min("title"), at=Min(Coalesce("seen_at", "found_at")))
    counted = counted.order_by("cluster__name", "node__name")
    for cluster_id, cluster, node_id, node, count, title, seen_at in counted[:MAX_PER_SOURCE]:
        item = Node(pk=node_id, name=node) if node_id else Cluster(pk=cluster_id, name=cluster)
        page = page_of(item, "drift")
        text = f"has drifted. {title}{f', and {count - 1} more' if count > 1 else ''}."
        fix = Fix("Repair or accept", page, Role.OPERATOR, item)
        yield Alert(Kind.DRIFT, "warn", "Drift", item.name, page, text, fix, seen_at)


def wrong_state(user: User) -> Iterator[Alert]:
    """Yield alerts for nodes whose observed state differs from their mode, unless they have drift."""
    nodes = (
        _idle(user).exclude(role=NodeRole.ETCD).filter(drift=None).annotate(cluster_name=F("cluster__name"))
    )
    for node in nodes.exclude(state__in=[F("mode"), NodeState.UNKNOWN])[:MAX_PER_SOURCE]:
        if node.state == NodeState.BARE:
            kind, topic = Kind.NOT_JOINED, "Not joined"
            text = f"is assigned to the cluster {node.cluster_name}, but has not joined it."
            fix = start("Join", "join", node, mode=node.mode, role=node.role)
        else:
            kind, topic = Kind.WRONG_MODE, "Drift"
            text = f"should be in {node.mode} mode, but is in {node.state} mode."
            convert = start("Convert", "convert", node, mode=node.mode)
            fix = start("Revert", "revert", node) if node.mode == Mode.PLAIN else convert
        yield Alert(kind, "warn", topic, node.name, page_of(node), text, fix, node.seen_at)


def not_ready(user: User) -> Iterator[Alert]:
    for node in _idle(user).filter(ready=False)[:MAX_PER_SOURCE]:
        text = f"is NotReady: {node.ready_message[:300]}" if node.ready_message else "is NotReady."
        if since := _down_for_a_while(node):
            text = f"has been down since {since:%F %H:%M} UTC. It {text}"
            yield Alert(
                Kind.DOWN,
                "bad",
                "Down",
                node.name,
                page_of(node),
                text,
                start("Replace", "replace", node),
                node.ready_at,
            )
        else:
            fix = start("Check again", "check", node)
            yield Alert(
                Kind.NOT_READY, "warn", "Not ready", node.name, page_of(node), text, fix, node.ready_at
            )


def _down_for_a_while(node: Node) -> datetime | None:
    """An edge node may only be cut off. So may any node, if most of its cluster is down with it."""
    if node.role != NodeRole.WORKER or Mode.EDGE in (node.mode, node.state) or not is_current(node.ready_at):
        return None
    outage = Outage.objects.filter(node=node, ended_at=None, began_at__lt=timezone.now() - A_WHILE).first()
    peers = Node.objects.filter(cluster=node.cluster_id, state__in=JOINED).exclude(mode=Mode.EDGE)
    is_alone = outage and peers.filter(ready=False).count() <= peers.filter(ready=True).count()
    return outage.began_at if outage and is_alone else None


def unknown_readiness(user: User) -> Iterator[Alert]:
    """Yield one alert for each cluster, because the cause is the same for all of its nodes."""
    grouped = _idle(user).exclude(ready_error="").values_list("cluster", "cluster__name")
    counted = grouped.annotate(Count("id"), Min("ready_error"), Min("ready_at")).order_by("cluster__name")
    for pk, name, count, error, seen_at in counted[:MAX_PER_SOURCE]:
        cluster = Cluster(pk=pk, name=name)
        nodes = f"{count} node{'s' * (count != 1)}"
        text = f"has {nodes} whose readiness is unknown. The last attempt to read it failed: {error[:300]}"
        fix = start("Check again", "check", cluster)
        yield Alert(Kind.READINESS_UNKNOWN, "warn", "Unknown", name, page_of(cluster), text, fix, seen_at)


def unreachable(user: User) -> Iterator[Alert]:
    """Skip edge nodes, which may be offline at times, and new host keys, which have a separate alert."""
    nodes = _idle(user).filter(not_seen_since__isnull=False, offered_host_key="").exclude(mode=Mode.EDGE)
    for node in nodes[:MAX_PER_SOURCE]:
        text = (
            f"has not been read over SSH since {node.not_seen_since:%F %H:%M} UTC. {node.facts_error[:300]}"
        )
        fix = start("Probe again", "probe", node)
        yield Alert(Kind.UNREACHABLE, "warn", "Unreachable", node.name, page_of(node), text, fix)
