from datetime import timedelta

import pytest
from django.utils import timezone

from nodes.models import EtcdMember, Node
from provisioning.engine.models import Attempt, Run, RunStep, Worker
from provisioning.monitoring import metrics
from tests.browser import etcd_samples, samples

pytestmark = pytest.mark.django_db


def ago(seconds):
    return timezone.now() - timedelta(seconds=seconds)


def scrape():
    samples = (sample for metric in metrics.DatabaseCollector().collect() for sample in metric.samples)
    return {
        (sample.name.removeprefix("nodeyard_"), *sample.labels.values()): sample.value for sample in samples
    }


def test_the_queue_counts_due_and_orphaned_runs():
    assert scrape()["queue_age_seconds",] == 0
    Run.objects.create(wake_at=ago(30))
    Run.objects.create(wake_at=ago(-3600))
    Run.objects.create(wake_at=ago(900), held=True)
    Run.objects.create(state="running", lease_until=ago(60), wake_at=ago(900))
    figures = scrape()
    assert figures["queue_runs",] == 2
    assert 60 <= figures["queue_age_seconds",] < 70


def test_only_live_workers_are_shown():
    Worker.objects.create(name="alive", seen_at=ago(0), threads=8, busy=3)
    Worker.objects.create(name="dead", seen_at=ago(60), threads=8, busy=8)
    assert {key: value for key, value in scrape().items() if key[0].startswith("worker")} == {
        ("workers",): 1,
        ("worker_threads", "alive"): 8,
        ("worker_busy_threads", "alive"): 3,
    }


def test_step_times_leave_out_plans_and_what_has_not_ended():
    for plan, times in ((False, [1, 2, 3, 40, None]), (True, [500])):
        step = RunStep.objects.create(run=Run.objects.create(workflow="join", plan=plan), name="kubeadm")
        for number, seconds in enumerate(times):
            attempt = Attempt.objects.create(step=step, number=number)
            attempt.finished_at = seconds and attempt.started_at + timedelta(seconds=seconds)
            attempt.save()
    figures = scrape()
    assert figures["step_duration_seconds", "join", "kubeadm", "0.5"] == 2
    assert figures["step_duration_seconds", "join", "kubeadm", "1.0"] == 40


def test_unknown_is_counted_apart_and_each_observation_has_its_time():
    inventory, then = samples.inventory(), ago(3600)
    etcd_samples.topology(inventory, "stacked")
    Node.objects.update(ready_at=ago(0))
    Node.objects.filter(name="cp2").update(ready=None, ready_error="No answer.", ready_at=then)
    EtcdMember.objects.exclude(name="cp1").update(healthy=None)
    figures = scrape()
    states = ("true", "false", "unknown")
    assert [figures["nodes", "prod", state] for state in states] == [2, 0, 1]
    assert [figures["etcd_voters", "prod", state] for state in states] == [1, 0, 2]
    assert ("etcd_has_quorum", "prod") not in figures
    assert figures["readiness_timestamp_seconds", "prod"] == then.timestamp()
    assert figures["cluster_checked_timestamp_seconds", "prod"] == 0
    EtcdMember.objects.filter(healthy=None).update(healthy=False)
    assert scrape()["etcd_has_quorum", "prod"] == 0


def test_neither_queries_nor_series_grow_with_runs(django_assert_num_queries):
    Run.objects.bulk_create(Run(workflow="probe") for _ in range(300))
    with django_assert_num_queries(12):
        figures = scrape()
    assert figures["runs", "probe", "queued"] == 300
    assert figures["runs", "join", "failed"] == 0
    assert sum(key[0] == "unfinished_run_age_seconds" for key in figures) == metrics.OLDEST_RUNS
