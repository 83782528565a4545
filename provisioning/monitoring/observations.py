"""Metrics for the last observed state of nodes and etcd, with timestamps. Unknown is a separate state."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Count, Max, Min, Q
from prometheus_client.core import GaugeMetricFamily, Metric

from nodes.models import HAS_NODE, Cluster, Distribution, EtcdCluster, EtcdMember, Node, cluster_secrets


def timestamp(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def _gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"nodeyard_{name}", about, labels=["cluster", *labels])


def nodes() -> Iterator[Metric]:
    """Yield node counts per cluster, so that the number of series does not grow with the number of nodes."""
    counts = _gauge("nodes", "Number of nodes in the cluster, by readiness: true, false or unknown.", "ready")
    oldest = _gauge(
        "readiness_timestamp_seconds",
        "Time of the oldest readiness reading in the cluster; 0 if any node's reading has no time.",
    )
    members = Node.objects.filter(HAS_NODE, cluster__isnull=False).values("cluster__name")
    for row in members.annotate(
        true=Count("id", filter=Q(ready=True)),
        false=Count("id", filter=Q(ready=False)),
        unknown=Count("id", filter=Q(ready=None)),
        undated=Count("id", filter=Q(ready_at=None)),
        oldest=Min("ready_at"),
    ).order_by("cluster__name"):
        for ready, count in (("true", row["true"]), ("false", row["false"]), ("unknown", row["unknown"])):
            counts.add_metric([row["cluster__name"], ready], count)
        oldest.add_metric([row["cluster__name"]], 0 if row["undated"] else timestamp(row["oldest"]))
    yield from (counts, oldest)


def etcd() -> Iterator[Metric]:
    voters = _gauge(
        "etcd_voters", "Number of voting etcd members, by health: true, false or unknown.", "healthy"
    )
    has_quorum = _gauge(
        "etcd_has_quorum", "1 if etcd has quorum, 0 if not. Absent while too few members can be read to tell."
    )
    checked = _gauge("etcd_health_timestamp_seconds", "When etcd's health was last checked.")
    rows = EtcdCluster.objects.select_related("cluster").defer(*cluster_secrets("cluster__"))
    for one in rows.prefetch_related("cluster__etcd_members").order_by("cluster__name"):
        name, quorum = one.cluster.name, one.quorum
        for healthy, count in (
            ("true", quorum.healthy),
            ("false", quorum.unhealthy),
            ("unknown", quorum.unknown),
        ):
            voters.add_metric([name, healthy], count)
        if quorum.is_known:
            has_quorum.add_metric([name], quorum.holds)
        checked.add_metric([name], timestamp(one.health_at))
    yield from (voters, has_quorum, checked)


def etcd_space() -> Iterator[Metric]:
    gauges = {
        "size": _gauge("etcd_size_bytes", "Size of the member's database file.", "member"),
        "size_in_use": _gauge("etcd_size_in_use_bytes", "The part of the file that is in use.", "member"),
        "quota": _gauge("etcd_quota_bytes", "The size at which the member refuses writes.", "member"),
    }
    rows = EtcdMember.objects.order_by("cluster__name", "name")
    for row in rows.values("cluster__name", "name", "member_id", *gauges):
        for field, gauge in gauges.items():
            if row[field] is not None:
                gauge.add_metric([row["cluster__name"], row["name"] or row["member_id"]], row[field])
    yield from gauges.values()


def snapshots() -> Iterator[Metric]:
    taken = _gauge(
        "good_snapshot_timestamp_seconds", "When the last snapshot that opened was taken; 0 if none."
    )
    clusters = Cluster.objects.filter(distribution=Distribution.KUBEADM).exclude(endpoint="")
    latest = Max("snapshots__created_at", filter=Q(snapshots__opened_at__isnull=False))
    for name, time in clusters.values_list("name").annotate(time=latest).order_by("name"):
        taken.add_metric([name], timestamp(time))
    yield taken
