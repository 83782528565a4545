"""Alerts about etcd. They never suggest a destructive fix based on old or missing data."""

from collections.abc import Iterator

from django.urls import reverse

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role, User
from nodes.models import Cluster, Distribution, Layout, NodeRole, cluster_secrets
from provisioning.engine import locks
from provisioning.engine.models import Run
from provisioning.pages.alerts.base import Alert, Fix, Kind, is_current, page_of, start
from provisioning.remote.etcd import NO_SPACE


def _clusters(user: User) -> list[Cluster]:
    clusters = Cluster.objects.exclude(endpoint="").exclude(distribution=Distribution.K3S)
    clusters = clusters.select_related("etcd").prefetch_related("etcd_members").defer(*cluster_secrets())
    return list(visible(clusters, user).order_by("name"))


def _alert(cluster: Cluster, kind: Kind, tone: str, text: str, fix: Fix | None) -> Alert:
    seen_at = (cluster.etcd.health_at or cluster.etcd.seen_at) if hasattr(cluster, "etcd") else None
    return Alert(kind, tone, "etcd", cluster.name, page_of(cluster, "etcd"), text, fix, seen_at)


def health(user: User) -> Iterator[Alert]:
    found = filter(None, map(_health_of, _clusters(user)))
    yield from sorted(found, key=lambda alert: alert.tone != "bad")


def _health_of(cluster: Cluster) -> Alert | None:
    check = start("Check health", "etcd-health", cluster)
    if not hasattr(cluster, "etcd"):
        return _alert(
            cluster, Kind.ETCD_UNKNOWN, "warn", "has an etcd whose health has not been checked yet.", check
        )
    etcd, quorum = cluster.etcd, cluster.etcd.quorum
    members = sorted(cluster.etcd_members.all(), key=str)
    down = next((one for one in members if one.healthy is False and not one.is_learner), None)
    unknown = next((one for one in members if one.healthy is None and not one.is_learner), None)
    is_recent = is_current(etcd.health_at)
    if quorum.is_lost:
        snapshot = cluster.snapshots.order_by("-id").values_list("name", flat=True).first()
        text = (
            f"has lost its etcd quorum: {quorum.counts}. Restart the failed members if their data is intact."
        )
        fix = (
            start("Restore", "etcd-restore", cluster, snapshot=snapshot) if snapshot and is_recent else check
        )
        return _alert(cluster, Kind.ETCD_QUORUM_LOST, "bad", text, fix)
    if down:
        margin = (
            ", and will lose its quorum if one more member fails"
            if quorum.holds and not (quorum.unknown or quorum.failures_tolerated)
            else ""
        )
        text = f"has an unhealthy etcd member, {down}{margin}: {quorum.counts}. {down.error}"
        can_replace = is_recent and not unknown and _can_change_members(cluster)
        fix = start("Replace the member", "etcd-replace", cluster, member=down.member_id)
        return _alert(cluster, Kind.ETCD_MEMBER_DOWN, "bad", text, fix if can_replace else check)
    if quorum.is_all_unknown:
        text = f"has an etcd whose health is unknown. {etcd.error[:300]}"
        text += " If every control-plane node is lost for good, press Recover beside a snapshot."
    elif unknown:
        text = (
            f"has an etcd member whose health is unknown, {unknown}: {quorum.counts}. {unknown.error[:300]}"
        )
    else:
        return None
    return _alert(cluster, Kind.ETCD_UNKNOWN, "warn", text, check)


def space(user: User) -> Iterator[Alert]:
    for cluster in _clusters(user):
        members = list(cluster.etcd_members.all())
        is_full = any(NO_SPACE in one.alarms for one in members)
        fullest = max(members, key=lambda one: one.percent_full or 0, default=None)
        if not (fullest and (is_full or fullest.is_nearly_full)):
            continue
        text = f"has an etcd whose database fills {fullest.percent_full}% of its quota."
        text = "has an etcd that is full, and refuses all writes." if is_full else text
        text += " If defragmenting does not free enough, raise the quota on the same form."
        fix = start("Defragment", "etcd-defrag", cluster)
        yield _alert(cluster, Kind.ETCD_FULL, "bad" if is_full else "warn", text, fix)


def unfinished_migrations(user: User) -> Iterator[Alert]:
    for cluster in _clusters(user):
        if hasattr(cluster, "etcd") and cluster.etcd.migrating_to and not locks.holder(cluster):
            runs = Run.objects.filter(cluster=cluster, workflow="etcd-migrate", plan=False, changed=True)
            last = runs.order_by("id").last()
            text = (
                f"has a mixed etcd layout, because its move to {cluster.etcd.migrating_to} has stopped. "
                "Its control plane cannot be changed until an `etcd-migrate` run has succeeded."
            )
            fix = start("Move etcd", "etcd-migrate", cluster, layout=cluster.etcd.migrating_to)
            fix = Fix("Open the run", reverse("run", args=[last.pk]), Role.OPERATOR, cluster) if last else fix
            yield _alert(cluster, Kind.ETCD_MIXED, "warn", text, fix)


def _can_change_members(cluster: Cluster) -> bool:
    return cluster.etcd.layout == Layout.STACKED or any(one.is_managed for one in cluster.etcd_members.all())


def redundancy(user: User) -> Iterator[Alert]:
    for cluster in _clusters(user):
        quorum = cluster.etcd.quorum if hasattr(cluster, "etcd") else None
        if not (quorum and 0 < quorum.healthy == quorum.voters < 3):
            continue
        voters = f"{quorum.voters} voting etcd member{'s' * (quorum.voters != 1)}"
        text = f"has only {voters}, and needs 3 to keep working if a member fails."
        fix = None
        if cluster.etcd.layout == Layout.STACKED:
            text += " Each control-plane node that you join adds a member."
            fix = start("Join a control plane", "join", cluster, role=NodeRole.CONTROL_PLANE)
        elif _can_change_members(cluster):
            fix = start("Add a member", "etcd-add", cluster)
        else:
            text += " Add members with the tool that installed this etcd."
        yield _alert(cluster, Kind.ETCD_NOT_REDUNDANT, "warn", text, fix)
