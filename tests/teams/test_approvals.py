"""A second person's approval, whichever way a run is asked for."""

import pytest
from django.test import Client

from controlplane.accounts.models import User
from nodes.models import Cluster, Node
from provisioning.engine.models import Run, RunStep
from provisioning.errors import Failure
from provisioning.workflows import WORKFLOWS
from tests.engine import toy
from tests.teams.people import person


@pytest.fixture(autouse=True)
def world(monkeypatch):
    """The engine really plans and runs these workflows, with a toy's steps in place of those on hosts."""
    world = toy.World()
    for name in ("join", "convert", "reset"):
        monkeypatch.setattr(WORKFLOWS[name], "steps", lambda *_, name=name: [toy.Thing(world, name)])
    return world


def work():
    toy.work_until_idle()


def fail(world, node, workflow):
    world.mishaps[node, workflow] = [Failure("It broke.", "Mend it.")]
    work()


@pytest.fixture
def bob(two):
    two.change("clusters", "east", requires_approval=True)
    return person("bob", east="operator")


def planned(api, *nodes, **request):
    plan = api.start("reset", *nodes or ["a"], plan=True, **request)
    work()
    return plan


def approve(api, plan):
    return api.expect(200, "POST", f"runs/{plan}/approve/")["approval"]


def test_only_someone_elses_approval_starts_it_and_only_once(two, bob, world):
    assert (
        "second person" in two.refused(403, "POST", "runs/", {"workflow": "reset", "nodes": ["a"]})["detail"]
    )
    plan = planned(two)
    assert two.get(f"runs/{plan}/")["approval"] == {"state": "needed", "by": None, "at": None}
    two.refused(403, "POST", "runs/", {"from_plan": plan})
    assert "yourself" in two.refused(403, "POST", f"runs/{plan}/approve/")["detail"]
    assert not Run.objects.filter(plan=False).exists()

    assert approve(bob, plan)["by"] == "bob"
    run = two.get(f"runs/{two.start('reset', from_plan=plan)}/")
    assert (run["approval"]["state"], run["approval"]["by"]) == ("used", "bob")
    fail(world, "a", "reset")
    assert "has already been used" in two.refused(403, "POST", "runs/", {"from_plan": plan})["detail"]
    two.change("nodes", "a", address="127.0.0.9")
    two.refused(403, "POST", f"runs/{run['id']}/resume/")
    two.change("nodes", "a", address="127.0.0.1")
    two.steer(run["id"], "resume")
    work()
    assert world.of("a") == {"reset"}
    assert [event["actor"] for event in two.get("audit/?action=run.approve")["results"]] == ["bob"]


def test_what_is_harmless_or_elsewhere_needs_none(two, bob):
    two.start("reset", "b")
    plan = two.start("convert", "a", plan=True)
    work()
    bob.refused(409, "POST", f"runs/{plan}/approve/")
    two.start("convert", from_plan=plan)


@pytest.mark.parametrize(
    "change",
    [
        lambda: Node.objects.filter(name="a").update(address="127.0.0.9"),
        lambda: RunStep.objects.filter(name="reset").update(changes=[]),
        lambda: Run.objects.update(params=Run.objects.get().params | {"force": True}),
    ],
    ids=["nodes", "changes", "parameters"],
)
def test_it_is_for_the_plan_as_it_was(two, bob, change):
    approve(bob, plan := planned(two))
    change()
    assert (
        "differ from those that bob approved"
        in two.refused(403, "POST", "runs/", {"from_plan": plan})["detail"]
    )
    assert two.get(f"runs/{plan}/")["approval"]["state"] == "needed"


def test_a_request_cannot_go_beyond_it(two, bob):
    approve(bob, plan := planned(two))
    two.refused(409, "POST", "runs/", {"from_plan": plan, "params": {"force": True}})
    two.refused(409, "POST", "runs/", {"from_plan": plan, "nodes": ["b"]})


def test_a_batch_is_approved_whole(two, bob):
    two.refused(403, "POST", "runs/", {"workflow": "reset", "selector": "rack=1"})
    plan = planned(two, "a", "b", parallelism=1)
    bob.refused(404, "POST", f"runs/{plan}/approve/")
    approve(person("carol", "operator"), plan)
    two.refused(403, "POST", "runs/", {"from_plan": two.get(f"runs/{plan}/")["children"][0]})
    two.refused(403, "POST", "runs/", {"from_plan": plan, "parallelism": 2})
    two.start("reset", from_plan=plan)


def test_a_rollback_and_the_resume_of_an_older_run_need_one(two, world):
    join = two.start("join", "a")
    work()
    Node.objects.filter(name="c").update(cluster=Cluster.objects.get(name="east"))
    reset = two.start("reset", "c")
    fail(world, "c", "reset")
    two.change("clusters", "east", requires_approval=True)

    two.refused(403, "POST", f"runs/{reset}/resume/")
    two.refused(403, "POST", f"runs/{join}/rollback/")
    plan = two.expect(202, "POST", f"runs/{join}/rollback/", {"plan": True})["id"]
    work()
    approve(person("bob", "operator"), plan)
    two.start("join", from_plan=plan)


def test_a_webhook_gets_a_plan_that_waits(two, bob):
    bound = {"cluster": "east", "credential": "ops", "networks": ["127.0.0.0/8"]}
    secret = two.add("triggers", name="gone", format="json", workflow="reset", **bound)["secret"]
    headers = {"Authorization": f"Bearer {secret}"}
    answer = Client().post("/hooks/gone/", {"name": "a"}, content_type="application/json", headers=headers)
    assert (answer.status_code, Run.objects.get().plan) == (202, True)
    plan = answer.json()["run"]
    work()
    approve(bob, plan)
    bob.start("reset", from_plan=plan)


def test_a_machine_is_guarded_by_the_node_at_its_address(racks):
    racks.change("clusters", "east", requires_approval=True)
    racks.change("hardware", "m1", bmc_address="127.0.0.1", bmc_username="root", bmc_password="hush")
    racks.add("jump-hosts", name="gate", address="127.0.0.9", credential="ops")
    racks.change("nodes", "a", address="127.5.0.1", via="gate", cluster="east")
    request = {"workflow": "power", "hardware": ["m1"], "params": {"action": "off", "confirm": "m1"}}
    racks.refused(403, "POST", "runs/", request)
    racks.start("power", hardware=["m1"], params={"action": "on"})


def test_a_plan_can_be_declined_even_after_an_approval(two, bob):
    approve(bob, plan := planned(two))
    assert (
        person("carol", "operator").expect(200, "POST", f"runs/{plan}/decline/")["approval"]["state"]
        == "declined"
    )
    assert "carol has declined" in two.refused(409, "POST", "runs/", {"from_plan": plan})["detail"]
    bob.refused(409, "POST", f"runs/{plan}/approve/")
    assert [event["actor"] for event in two.get("audit/?action=run.decline")["results"]] == ["carol"]


def test_an_approval_can_be_withdrawn_by_whoever_gave_it_until_it_is_used(two, bob):
    approve(bob, plan := planned(two))
    two.refused(403, "POST", f"runs/{plan}/withdraw/")
    assert bob.expect(200, "POST", f"runs/{plan}/withdraw/")["approval"]["state"] == "needed"
    two.refused(403, "POST", "runs/", {"from_plan": plan})
    approve(bob, plan)
    two.start("reset", from_plan=plan)
    bob.refused(409, "POST", f"runs/{plan}/withdraw/")


@pytest.mark.parametrize(
    "change", [{"is_active": False}, {"grants": {"east": "viewer"}}], ids=["off", "viewer"]
)
def test_an_approval_is_void_once_its_giver_could_not_give_it(two, bob, world, change):
    approve(bob, started := planned(two))
    approve(bob, waiting := planned(two))
    run = two.start("reset", from_plan=started)
    fail(world, "a", "reset")
    two.change("users", "bob", **change)
    assert two.get(f"runs/{waiting}/")["approval"]["state"] == "needed"
    assert "no longer valid" in two.refused(403, "POST", "runs/", {"from_plan": waiting})["detail"]
    assert "no longer valid" in two.refused(403, "POST", f"runs/{run}/resume/")["detail"]


def test_an_approved_batch_goes_on_without_a_node_that_was_deleted(two, bob, world):
    two.change("nodes", "c", cluster="east")
    approve(bob, plan := planned(two, "a", "c", parallelism=1))
    run = two.start("reset", from_plan=plan)
    fail(world, "a", "reset")
    two.expect(204, "DELETE", "nodes/a/")
    two.steer(run, "resume")
    work()
    assert (two.get(f"runs/{run}/")["state"], world.of("c")) == ("succeeded", {"reset"})


def test_an_open_page_follows_the_approval(two, bob, client):
    client.force_login(User.objects.get(username="alice"))
    page = client.get(f"/runs/{(plan := planned(two))}/")
    assert "Start reset" not in page.text
    approve(bob, plan)
    assert "Start reset" in client.get(page.context["live"].poll_url).text


def test_a_plan_that_was_made_with_read_access_needs_two_more_people(two, bob):
    pipeline = person("pipeline", "operator", read_only=True)
    plan = planned(pipeline)
    approve(bob, plan)
    pipeline.refused(403, "POST", "runs/", {"from_plan": plan})
    assert "does not count" in bob.refused(403, "POST", "runs/", {"from_plan": plan})["detail"]
    two.start("reset", from_plan=plan)


def test_read_access_plans_only_what_it_sees(two):
    viewer = person("viewer", east="viewer", read_only=True)
    assert viewer.get(f"runs/{planned(viewer)}/")["summary"]["changes"] == 1
    request = {"workflow": "reset", "nodes": ["a"]}
    viewer.refused(403, "POST", "runs/", request)
    viewer.refused(403, "POST", "runs/", request | {"workflow": "adopt", "plan": True})
    outsider = person("outsider", west="viewer")
    assert "no node named" in outsider.refused(400, "POST", "runs/", request | {"plan": True})["detail"]
