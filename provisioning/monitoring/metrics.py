"""Prometheus metrics. They are read from the database, so every server gives the same figures."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from django.db.models import Case, Count, F, Min, Q, When
from django.utils import timezone
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nodes.models import Cluster
from provisioning.certificates.models import Certificate
from provisioning.engine.background import live_workers
from provisioning.engine.lease import claimable
from provisioning.engine.models import UNFINISHED, Attempt, Run, RunState
from provisioning.monitoring import observations
from provisioning.schedules.models import Schedule
from provisioning.workflows import WORKFLOWS

LATEST_ATTEMPTS = 10_000  # a window, so that a scrape does not slow down as history grows
QUANTILES = (0.5, 0.9, 0.99, 1.0)
OLDEST_RUNS = 100


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield _runs()
        yield _unfinished_runs()
        yield _step_times()
        yield from _queue()
        yield from _workers()
        yield from (_certificates(), *_drift(), _schedules())
        yield from observations.nodes()
        yield from observations.etcd()
        yield from observations.etcd_space()
        yield from observations.snapshots()


def _runs() -> Metric:
    # Zeros are included, because Prometheus sees no increase in a series that starts at its first failure.
    counts = {(workflow, state): 0 for workflow in WORKFLOWS for state in RunState.values}
    for workflow, state, count in Run.objects.values_list("workflow", "state").annotate(Count("id")):
        counts[workflow, state] = count
    metric = GaugeMetricFamily(
        "nodeyard_runs", "Number of runs, including plans and batches.", labels=["workflow", "state"]
    )
    for labels, count in sorted(counts.items()):
        metric.add_metric(labels, count)
    return metric


def _unfinished_runs() -> Metric:
    metric = GaugeMetricFamily(
        "nodeyard_unfinished_run_age_seconds",
        f"Time since a run was requested, for the {OLDEST_RUNS} oldest unfinished runs.",
        labels=["run", "workflow", "state"],
    )
    oldest = Run.objects.filter(state__in=UNFINISHED).order_by("id")[:OLDEST_RUNS]
    for run_id, workflow, state, created_at in oldest.values_list("pk", "workflow", "state", "created_at"):
        metric.add_metric([str(run_id), workflow, state], _age(created_at))
    return metric


def _step_times() -> Metric:
    latest = Attempt.objects.order_by("-id").values("pk")[:LATEST_ATTEMPTS]
    ended = Attempt.objects.filter(pk__in=latest, finished_at__isnull=False, step__run__plan=False)
    times = defaultdict(list)
    for workflow, step, start, end in ended.values_list(
        "step__run__workflow", "step__name", "started_at", "finished_at"
    ):
        assert end
        times[workflow, step].append(max((end - start).total_seconds(), 0))
    metric = Metric(
        "nodeyard_step_duration_seconds",
        f"Duration of a step attempt, over the latest {LATEST_ATTEMPTS} attempts, excluding plans.",
        "summary",
    )
    for (workflow, step), seconds in sorted(times.items()):
        seconds.sort()
        for quantile in QUANTILES:
            labels = {"workflow": workflow, "step": step, "quantile": str(quantile)}
            metric.add_sample(metric.name, labels, seconds[math.ceil(quantile * len(seconds)) - 1])
    return metric


def _queue() -> Iterator[Metric]:
    due_since = Case(When(state=RunState.RUNNING, then="lease_until"), default="wake_at")
    due = claimable().aggregate(count=Count("id"), since=Min(due_since))
    yield GaugeMetricFamily(
        "nodeyard_queue_runs", "Number of runs that are due and waiting for a worker.", due["count"]
    )
    yield GaugeMetricFamily(
        "nodeyard_queue_age_seconds",
        "How long the oldest due run has been waiting for a worker.",
        _age(due["since"]),
    )


def _workers() -> Iterator[Metric]:
    workers = list(live_workers().order_by("name"))
    threads = GaugeMetricFamily(
        "nodeyard_worker_threads", "Number of runs that the worker can execute at once.", labels=["worker"]
    )
    busy = GaugeMetricFamily(
        "nodeyard_worker_busy_threads", "Number of runs that the worker is executing.", labels=["worker"]
    )
    for worker in workers:
        threads.add_metric([worker.name], worker.threads)
        busy.add_metric([worker.name], worker.busy)
    yield from (
        GaugeMetricFamily("nodeyard_workers", "Number of running workers.", len(workers)),
        threads,
        busy,
    )


def _certificates() -> Metric:
    metric = GaugeMetricFamily(
        "nodeyard_certificate_expiry_timestamp_seconds",
        "When a certificate expires. The node label is empty for certificates that Nodeyard stores.",
        labels=["cluster", "node", "certificate"],
    )
    rows = Certificate.objects.values_list("cluster__name", "node__name", "name", "expires_at")
    for cluster, node, name, end in rows.order_by("id"):
        metric.add_metric([cluster, node or "", name], end.timestamp())
    return metric


def _drift() -> Iterator[Metric]:
    drift = GaugeMetricFamily(
        "nodeyard_drift", "Number of unaccepted differences that the last check found.", labels=["cluster"]
    )
    checked = GaugeMetricFamily(
        "nodeyard_cluster_checked_timestamp_seconds",
        "When the cluster as a whole was last checked; 0 if never.",
        labels=["cluster"],
    )
    found = Count("drift", filter=Q(drift__accepted=False))
    for cluster, at, count in (
        Cluster.objects.values_list("name", "checked_at").annotate(n=found).order_by("name")
    ):
        drift.add_metric([cluster], count)
        checked.add_metric([cluster], observations.timestamp(at))
    yield from (drift, checked)


def _schedules() -> Metric:
    metric = GaugeMetricFamily(
        "nodeyard_schedule_kept",
        "0 if the last scheduled run was missed or failed, otherwise 1.",
        labels=["cluster", "workflow"],
    )
    for schedule in Schedule.objects.select_related("last_run").annotate(name=F("cluster__name")):
        metric.add_metric([schedule.name, schedule.workflow], not schedule.problem)
    return metric


def _age(since: datetime | None) -> float:
    return max((timezone.now() - since).total_seconds(), 0) if since else 0
