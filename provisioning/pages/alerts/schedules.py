"""Alerts about schedules."""

from collections.abc import Iterator

from django.urls import reverse

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role, User
from nodes.models import Cluster, cluster_secrets
from provisioning.pages.alerts.base import MAX_PER_SOURCE, Alert, Fix, Kind, page_of, start
from provisioning.schedules.models import Schedule

SCHEDULED = {"check_schedule": "checks", "snapshot_schedule": "etcd snapshots"}


def problems(user: User) -> Iterator[Alert]:
    schedules = Schedule.objects.select_related("last_run", "cluster").defer(*cluster_secrets("cluster__"))
    for one in visible(schedules, user).order_by("cluster__name", "workflow"):
        if not (problem := one.problem):
            continue
        name, page = one.cluster.name, page_of(one.cluster, "schedules")
        text = f"has a problem with its scheduled `{one.workflow}`. {problem[:300]}"
        fix = start("Run it now", one.workflow, one.cluster)
        if one.is_overdue:
            text += " Run `nodeyard serve` without `--no-worker`, or `nodeyard worker` if you use Redis."
            yield Alert(Kind.SCHEDULE_OVERDUE, "bad", "Schedule", name, page, text, None)
        elif one.missed:
            yield Alert(Kind.SCHEDULE_MISSED, "warn", "Schedule", name, page, text, fix)
        elif run := one.last_run:
            page = reverse("run", args=[run.pk])
            yield Alert(Kind.SCHEDULE_FAILED, "bad", "Schedule", name, page, text, fix, run.finished_at)


def undecided(user: User) -> Iterator[Alert]:
    clusters = Cluster.objects.exclude(endpoint="").exclude(undecided_schedules=[])
    for cluster in (
        visible(clusters, user).only("name", "undecided_schedules").order_by("name")[:MAX_PER_SOURCE]
    ):
        text = f"has no scheduled {' or '.join(SCHEDULED[name] for name in cluster.undecided_schedules)}."
        fix = Fix(
            "Schedule them",
            reverse("cluster:schedules", args=[cluster.name]),
            Role.ADMIN,
            cluster,
            posts=True,
        )
        yield Alert(
            Kind.NOT_SCHEDULED, "warn", "Schedule", cluster.name, page_of(cluster, "schedules"), text, fix
        )
