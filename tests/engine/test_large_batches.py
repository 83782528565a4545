"""The work of a request, and of a batch's turn, does not grow with the batch."""

import pytest
from django.db import connection
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext

from controlplane.audit.models import AuditEvent
from nodes.models import Cluster, Node
from provisioning.engine import batches
from provisioning.engine.lease import after
from provisioning.engine.models import Lock, Run, RunStep
from provisioning.runs import actions
from provisioning.tasks import work_on_run
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import RunRequest
from tests.engine.toy import ACTOR, add_nodes, let_time_pass, start, work_until_idle


def queries_of_a_life(workflow, count):
    cluster = Cluster.objects.create(name=f"of-{count}", endpoint="127.0.0.1:1", version="v1.33.4")
    names = [f"{cluster}-{number}" for number in range(count)]
    state = {} if workflow == "join" else {"state": "plain", "ready": True}
    add_nodes(*names, cluster=cluster, **state)
    counts = {}
    with CaptureQueriesContext(connection) as queries:
        batch = actions.start(RunRequest(workflow=workflow, nodes=names, parallelism=2), actor=ACTOR)
    counts["start"] = len(queries)
    for name, act in {
        "cancel": lambda: actions.cancel(batch, actor=ACTOR),
        "resume": lambda: actions.resume(batch, actor=ACTOR),
        "turn": lambda: work_on_run(batch.pk),
    }.items():
        with CaptureQueriesContext(connection) as queries:
            act()
        counts[name] = len(queries)
    assert batch.children.filter(state="queued", held=False).exists()
    return counts


@pytest.mark.parametrize(
    "workflow",
    ["join", "probe", "check", "repair", "configure", "reset", "drain", "convert", "patch", "reboot"],
)
def test_the_queries_do_not_grow(db, workflow):
    assert queries_of_a_life(workflow, 12) == queries_of_a_life(workflow, 3)


def test_each_child_has_its_own_steps_in_order(db):
    cluster = Cluster.objects.create(name="prod", endpoint="127.0.0.1:1", version="v1.33.4")
    add_nodes("a", "c", "d", cluster=cluster)
    add_nodes("b", "e", cluster=cluster, mode="edge")
    batch = actions.start(RunRequest(workflow="join", nodes=list("abcde")), actor=ACTOR)
    for child in batch.members():
        steps = WORKFLOWS["join"].steps_of(child)
        assert [(row.name, row.title, row.node, row.outputs) for row in child.steps.all()] == [
            (step.name, step.title, child.node, {}) for step in steps
        ]
    assert len({child.steps.count() for child in batch.members()}) == 2


def test_a_cancel_ends_frees_and_audits_each_child(world):
    actions.cancel(batch := start(*"abc"), actor=ACTOR)
    events = AuditEvent.objects.filter(action="run.cancelled").order_by("id")
    assert [event.target_id for event in events] == [run.pk for run in (*batch.members(), batch)]
    assert ({row.state for row in RunStep.objects.all()}, Lock.objects.count()) == ({"skipped"}, 0)


def test_a_paused_batch_sleeps_until_it_is_resumed(world):
    actions.pause(batch := start(*"abc"), actor=ACTOR)
    work_on_run(batch.pk)
    assert Run.objects.filter(pk=batch.pk, wake_at__gt=after(3600)).exists()
    actions.resume(batch, actor=ACTOR)
    assert Run.objects.filter(pk=batch.pk, wake_at__lte=Now()).exists()
    work_until_idle(batch)
    assert batch.state == "succeeded"


@pytest.mark.parametrize("named", [{}, {"pool": ""}, {"pool": "null"}, {"pool": "7"}])
def test_a_pool_in_the_parameters_counts_before_the_nodes_own(world, named):
    Node.objects.filter(name__in="ab").update(pool="shop")
    batch = start(*"abcd", per_pool=1)
    batch.children.update(params=named)
    work_on_run(batch.pk)
    started = [child.subject for child in batch.members() if not child.held]
    assert started == (["a"] if named.get("pool") else ["a", "c", "d"])


@pytest.mark.parametrize("rules", [{"parallelism": 1}, {"first": "a"}])
@pytest.mark.parametrize("before", ["active_by_pool", "count_ended", "_start_children", "_next_window"])
def test_a_child_that_fails_during_its_parents_turn_lets_no_other_start(world, monkeypatch, rules, before):
    """On PostgreSQL, each query of a turn sees what other workers have committed since the previous one."""
    batch, original = start(*"abc", **rules), getattr(batches, before)
    work_on_run(batch.pk)

    def after_a_has_failed(*arguments):
        batch.children.filter(subject="a").update(state="failed")
        return original(*arguments)

    monkeypatch.setattr(batches, before, after_a_has_failed)
    let_time_pass()
    work_on_run(batch.pk)
    assert not batch.children.filter(awaits_window=True).exists()
    work_until_idle(batch)
    assert [child.state for child in batch.members()] == ["failed", "cancelled", "cancelled"]
