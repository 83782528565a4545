"""The engine really runs `reboot` and `patch` here, with toy steps in place of those on hosts."""

from datetime import timedelta

import pytest
from django.utils import timezone

from nodes.models import Cluster, Node
from provisioning.engine.models import Lock, Run
from provisioning.engine.step import Wait
from provisioning.schedules import scheduler
from provisioning.schedules.models import Schedule
from provisioning.workflows import WORKFLOWS
from tests.engine import toy
from tests.teams.people import person

ALWAYS = {"time_zone": "UTC", "windows": ["daily 00:00-24:00"]}


def closed(**entry):
    return {"time_zone": "UTC", "windows": [f"{timezone.now() + timedelta(days=3):%a} 10:00-11:00"]} | entry


@pytest.fixture
def world(prod, monkeypatch):
    world = toy.World()
    for name in ("reboot", "patch", "reset", "cordon"):
        monkeypatch.setattr(WORKFLOWS[name], "steps", lambda *_, name=name: [toy.Thing(world, name)])
    prod.change("clusters", "prod", maintenance=[closed()], check_schedule="", snapshot_schedule="")
    return world


def work():
    """Do all that is due, without letting any time pass."""
    for _ in range(25):
        toy.work_once()
        for run in Run.objects.filter(
            children__held=False, children__finished_at=None, wake_at__isnull=False
        ):
            toy.work_once()
            Run.objects.filter(pk=run.pk, finished_at=None).update(wake_at=timezone.now())


def done(world):
    return [node for node, *_ in world.history]


pytestmark = pytest.mark.django_db(transaction=True)


def test_a_run_waits_without_a_lock_and_begins_once_the_window_is_edited(prod, world):
    plan = prod.start("reboot", "w1", plan=True)
    run = prod.start("reboot", "w1")
    work()
    assert (
        "w1 would wait for the maintenance window that opens on" in prod.get(f"runs/{plan}/")["warnings"][0]
    )
    found = prod.get(f"runs/{run}/")
    assert (found["state"], found["awaits_window"], done(world), Lock.objects.count()) == (
        "waiting",
        True,
        [],
        0,
    )
    assert "10:00 UTC" in Run.objects.get(pk=run).waiting_for

    prod.start("cordon", "w1")
    work()
    assert world.of("w1") == {"cordon"}
    prod.change("clusters", "prod", maintenance=[ALWAYS])
    work()
    assert (prod.get(f"runs/{run}/")["state"], world.of("w1")) == ("succeeded", {"cordon", "reboot"})


def test_a_batch_goes_on_in_the_next_window_and_a_node_that_has_begun_finishes(prod, world):
    prod.change("clusters", "prod", maintenance=[ALWAYS])
    world.mishaps["cp2", "reboot"].append(lambda _: Cluster.objects.update(maintenance=[closed()]))
    run = prod.start("reboot", cluster="prod", defer_until=timezone.now().isoformat())
    work()
    batch = Run.objects.get(pk=run)
    assert (done(world), batch.state, Lock.objects.count()) == (["cp1", "cp2"], "waiting", 0)
    assert batch.wake_at > timezone.now() + timedelta(minutes=50)

    Cluster.objects.update(maintenance=[ALWAYS])
    toy.work_until_idle(batch)
    assert (done(world), batch.state) == (["cp1", "cp2", "cp3", "w1", "w2"], "succeeded")


def test_a_closed_pool_does_not_hold_up_an_open_one(prod, world):
    prod.change("clusters", "prod", maintenance=[closed(), ALWAYS | {"pool": "shop"}])
    run = prod.start("reboot", "w1", "w2")
    work()
    assert done(world) == ["w2"]
    prod.steer(run, "cancel")
    work()
    assert (prod.get(f"runs/{run}/")["state"], done(world)) == ("cancelled", ["w2"])


def test_an_override_is_audited_and_needs_an_operator(prod, world):
    run = prod.start("reboot", "w1", "w2")
    work()
    person("vera", "viewer").refused(403, "POST", f"runs/{run}/override-window/")
    person("olga", prod="operator").steer(run, "override-window")
    prod.start("reboot", "cp1", override_window=True)
    work()
    assert sorted(done(world)) == ["cp1", "w1", "w2"]
    assert [one["actor"] for one in prod.get("audit/?action=run.override-window")["results"]] == [
        "alice",
        "olga",
    ]
    prod.refused(409, "POST", f"runs/{run}/override-window/")


def test_a_node_that_was_reset_or_deleted_meanwhile_is_skipped(prod, world):
    Node.objects.get(name="w1").cluster.nodes.create(
        name="w3", state="plain", address="127.0.0.1", credential=Node.objects.first().credential
    )
    run = prod.start("reboot", "w1", "w2", "w3")
    work()
    prod.start("reset", "w1", params={"host_gone": True, "confirm": "w1"})
    prod.expect(204, "DELETE", "nodes/w3/")
    work()
    prod.steer(run, "override-window")
    work()
    assert [one[:2] for one in world.history] == [("w1", "reset"), ("w2", "reboot")]
    assert [one.passed_over for one in Run.objects.get(pk=run).members()] == ["overtaken", "", "deleted"]


def test_a_node_that_says_not_yet_until_the_window_closes_does_not_begin(prod, world):
    prod.change("clusters", "prod", maintenance=[ALWAYS])
    world.mishaps["w1", "reboot"].append(Wait("storage", 3600, "Wait.", every=10, changed_nothing=True))
    run = Run.objects.get(pk=prod.start("reboot", "w1"))
    toy.work_once()
    Cluster.objects.update(maintenance=[closed()])
    toy.let_time_pass()
    work()
    run.refresh_from_db()
    assert (run.awaits_window, done(world), run.steps.get().waiting_since) == (True, [], None)


def test_a_scheduled_patch_is_not_missed_while_it_waits(prod, world):
    prod.change("clusters", "prod", patch_schedule="0 0 * * mon")
    for _ in range(2):
        Schedule.objects.update(due_at=timezone.now())
        scheduler.start_due()
        work()
    assert (Run.objects.filter(parent=None).count(), Schedule.objects.get().problem, done(world)) == (
        1,
        "",
        [],
    )


def test_a_schedule_only_plans_where_an_approval_is_needed(prod, world):
    prod.change("clusters", "prod", patch_schedule="0 0 * * mon", requires_approval=True, maintenance=[])
    Schedule.objects.update(due_at=timezone.now())
    scheduler.start_due()
    toy.work_until_idle()
    plan = Schedule.objects.get().last_run_id
    assert (prod.get(f"runs/{plan}/")["approval"]["state"], done(world)) == ("needed", [])
    prod.expect(200, "POST", f"runs/{plan}/approve/")
    prod.refused(403, "POST", "runs/", {"from_plan": plan})
    person("olga", "operator").start("patch", from_plan=plan)
    toy.work_until_idle()
    assert len(done(world)) == 5
