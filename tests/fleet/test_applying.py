"""One plan and one run for a whole file: its order, its binding, its approval, and what it removes."""

import pytest
from django.test import Client

from controlplane.accounts.models import User
from nodes.hardware.models import Hardware
from nodes.models import Node
from provisioning.engine.models import Run
from provisioning.engine.step import Done
from provisioning.errors import Failure, Unreachable
from tests.engine import toy
from tests.fleet.files import send, text
from tests.fleet.world import Act
from tests.support.api import changed_steps
from tests.teams.people import person

NEW = {"name": "w3", "address": "127.0.0.3", "credential": "ops", "cluster": "prod"}
W1, W2 = {"name": "w1"}, {"name": "w2"}


@pytest.fixture
def owned(prod, world):
    """The file `fleet` owns w1 and w2."""
    world.apply(prod, text(nodes=[W1, W2]))
    assert world.history == []
    return prod


def test_additions_come_first_and_removals_last(owned, world):
    file = text(clusters=[{"name": "prod", "version": "v1.33.4"}], nodes=[W1 | {"labels": {"a": "1"}}, NEW])
    plan = world.plan(owned, file, prune=True)
    assert (world.history, Node.objects.filter(name="w3").exists()) == ([], False)
    assert set(plan["summary"]["nodes"]) == {"w1", "w2", "w3"}
    assert len(plan["summary"]["destructive"]) == 3
    assert "{'a': '1'}" in owned.get(f"runs/{plan['summary']['groups'][0]['runs'][0]}/")["steps"][0]["diff"]
    assert "part of plan" in owned.refused(409, "POST", "runs/", {"from_plan": plan["parts"][0]})["detail"]

    world.start(owned, plan)
    upgrades = [f"upgrade {name}" for name in ("prod", "cp1", "cp2", "cp3", "w1", "w3")]
    assert world.history == ["join w3", "configure w1", *upgrades, "reset w2"]
    assert dict(Node.objects.filter(role="worker").values_list("name", "managed_by")) == {
        "w1": "fleet",
        "w3": "fleet",
    }


def test_a_second_apply_changes_nothing(owned, world):
    file = text(clusters=[{"name": "prod", "kubelet_args": {"v": "2"}}], nodes=[W1, W2, NEW])
    assert world.apply(owned, file)["changed"]
    assert len(world.history) == 6
    assert not world.apply(owned, file)["changed"]


def test_a_failure_is_resumed_or_found_again_by_the_next_apply(owned, world):
    file = text(nodes=[W1 | {"labels": {"a": "1"}}, W2])
    world.problems["w1"] = Failure("It broke.", "Mend it.")
    failed = world.apply(owned, file, "failed")
    assert "configure failed on w1" in failed["error"]
    world.finish(owned, owned.steer(failed["id"], "resume"), "failed")
    world.problems.clear()
    assert world.plan(owned, file)["changed"]
    assert len(world.finish(owned, owned.steer(failed["id"], "resume"))["parts"]) == 1
    assert world.history == ["configure w1"]


def test_a_cancel_reaches_the_part(owned, world):
    run = send(owned, text(nodes=[W1 | {"labels": {"a": "1"}}]))["id"]
    toy.work_once()
    owned.steer(run, "cancel")
    (part,) = world.finish(owned, run, "cancelled")["parts"]
    assert (owned.get(f"runs/{part}/")["state"], world.history) == ("cancelled", [])
    world.finish(owned, owned.steer(run, "resume"))
    assert world.history == ["configure w1"]


def test_only_an_edge_node_may_be_offline(owned, world):
    file = text(nodes=[one | {"labels": {"a": "1"}} for one in (W1, W2)])
    world.problems = dict.fromkeys(("w1", "w2"), Unreachable("No answer.", "Wait."))
    failed = world.apply(owned, file, "failed")
    assert "unreachable: w1." in failed["error"]
    del world.problems["w1"]
    run = world.finish(owned, owned.steer(failed["id"], "resume"))
    assert (world.history, "w2" in run["warnings"][0]) == (["configure w1"], True)

    assert "has not left its cluster" in " ".join(
        world.apply(owned, text(nodes=[W1]), prune=True)["warnings"]
    )
    world.problems.clear()
    world.apply(owned, text(nodes=[W1]), prune=True)
    assert not Node.objects.filter(name="w2").exists()


def test_a_plan_is_out_of_date_after_an_edit_or_a_later_apply(owned, world):
    plan = world.plan(owned, text(nodes=[W1 | {"labels": {"a": "1"}}, W2]))
    owned.change("nodes", "w1", labels={"b": "2"})
    assert "out of date" in world.start(owned, plan, "failed")["error"]

    pruning = world.plan(owned, text(nodes=[W1]), prune=True)
    world.apply(owned, text(nodes=[W1, W2]))
    assert "has since been applied" in world.start(owned, pruning, "failed")["error"]
    assert "reset w2" not in world.history


def test_prune_removes_only_what_this_file_owned(owned, world):
    owned.add_node("by-hand")
    spare = [{"name": name, "address": "::1", "credential": "ops"} for name in "xy"]
    world.apply(owned, text(nodes=spare))  # another file with the same name on disk
    kept = world.apply(owned, text(nodes=[W1]))
    assert (kept["changed"], "w2" in kept["warnings"][0]) == (False, True)

    world.apply(owned, {"renamed.yaml": text(nodes=[W1])}, prune=True)
    assert set(Node.objects.filter(role="worker").values_list("name", flat=True)) == {
        "w1",
        "by-hand",
        "x",
        "y",
    }
    assert (
        "belongs to the fleet file fleet"
        in send(owned, text(name="mine", nodes=[W1 | {"port": 2}]), 400)["detail"]
    )


def test_a_large_or_vital_removal_is_refused(owned, world):
    nothing = text(name="fleet", clusters=[{"name": "prod"}])
    assert "2 of the file's 2 nodes" in send(owned, nothing, 400, prune=True)["detail"]
    world.apply(owned, nothing, prune=True, max_removals=2)
    assert world.history == ["reset w1", "reset w2"]
    world.apply(owned, text(name="fleet", nodes=[{"name": "cp1"}, {"name": "cp2"}]))
    refused = send(owned, text(clusters=[{"name": "prod"}], nodes=[{"name": "cp1"}]), 400, prune=True)
    assert "never removes a control-plane node" in refused["detail"]


def test_one_approval_covers_every_part(owned, world):
    owned.change("clusters", "prod", requires_approval=True)
    assert (
        "approvals off"
        in send(owned, text(clusters=[{"name": "prod", "requires_approval": False}]), 400)["detail"]
    )
    send(owned, text(nodes=[W1]), 403, prune=True)
    plan = world.plan(owned, text(nodes=[W1]), prune=True)
    owned.refused(403, "POST", "runs/", {"from_plan": plan["id"]})
    bob = person("bob", "operator")
    bob.expect(200, "POST", f"runs/{plan['id']}/approve/")
    assert "admin role" in bob.refused(403, "POST", "runs/", {"from_plan": plan["id"]})["detail"]
    world.start(owned, plan)
    assert world.history == ["reset w2"]


def test_read_access_plans_what_it_sees_and_applies_nothing(owned, world):
    file = text(nodes=[W1 | {"cluster": "prod", "labels": {"a": "1"}}, W2])
    for reader in (person("ci", "admin", read_only=True), person("team", prod="viewer")):
        assert world.plan(reader, file)["changed"]
        send(reader, file, 403)
    owned.add("clusters", name="other")
    assert "prod" not in str(send(person("outsider", other="admin"), file, 403, plan=True))
    assert (world.history, Node.objects.get(name="w1").labels) == ([], {})


def test_a_groups_machines_are_chosen_once_and_their_disks_are_named(racks, world):
    def file(count):
        return text(
            name="dc",
            groups=[{"name": "web", "cluster": "east", "mode": "edge", "machines": {"count": count}}],
        )

    assert "Too few" in send(racks, file(4), 400)["detail"]
    plan = world.plan(racks, file(2))
    assert [
        (one["node"], "Erase the disk /dev/" in one["text"]) for one in plan["summary"]["destructive"]
    ] == [("m1", True), ("m2", True)]
    world.start(racks, plan)
    assert world.history == ["provision m1", "provision m2"]
    assert Run.objects.get(subject="m2", plan=False).params["mode"] == "edge"

    Hardware.objects.filter(name="m2").update(installed_at=Run.objects.first().created_at)
    plan = world.plan(racks, file(1), prune=True)
    assert [one["text"] for step in plan["steps"] for one in step["changes"]] == ["Take m1 out of its group"]


def test_the_pages_say_which_file_owns_an_item(owned):
    browser = Client()
    browser.force_login(User.objects.get(username="alice"))
    assert "make that change in the file" in browser.get("/nodes/w1/edit/").text
    assert "fleet file" not in browser.get("/nodes/cp1/edit/").text.lower()


def test_a_renamed_entry_is_refused_before_it_joins_a_host_twice(owned):
    renamed = NEW | {"name": "db1", "address": "127.0.0.1", "port": 1}
    assert "db1 has the address of" in send(owned, text(nodes=[renamed, W2]), 400, prune=True)["detail"]


def test_a_host_that_a_recovery_has_replaced_gets_into_no_cluster(owned):
    Node.objects.filter(name="w1").update(cluster=None, state="unknown", ready=None, retired=True)
    refusals = [
        send(owned, text(nodes=[W1 | {"cluster": "prod"}, W2]), 400),
        owned.expect(400, "PATCH", "nodes/w1/", {"cluster": "prod"}),
        owned.expect(400, "POST", "runs/", {"workflow": "join", "nodes": ["w1"], "cluster": "prod"}),
    ]
    assert ["second control plane" in one["detail"] for one in refusals] == [True] * 3


def test_a_part_that_finds_nothing_to_do_is_no_change(owned, world, monkeypatch):
    Node.objects.filter(name="w1").update(unchecked_edits="labels")
    monkeypatch.setattr(Act, "check", lambda *_: Done())
    run = world.apply(owned, text(nodes=[W1, W2]))
    assert (len(run["parts"]), run["changed"], changed_steps(run)) == (1, False, [])
