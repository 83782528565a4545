from datetime import timedelta

import pytest
from django.utils import timezone

from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from tests.api.client import end

JOIN = {"workflow": "join", "nodes": ["a"], "cluster": "east"}


def children(api, run_id):
    return [api.get(f"runs/{child}/") for child in api.get(f"runs/{run_id}/")["children"]]


def test_a_run_is_accepted_with_its_steps(fleet):
    run = fleet.expect(202, "POST", "runs/", JOIN | {"params": {"labels": {"tier": "web"}}})
    assert fleet.get(f"runs/{run['id']}/") == run
    expected = {
        "state": "queued",
        "changed": False,
        "error": None,
        "children": [],
        "node": "a",
        "cluster": "east",
    }
    assert run.items() >= expected.items()
    assert run["waiting_for"].startswith("a worker, but none is running")
    assert run["params"]["labels"] == {"rack": "1", "tier": "web"}
    [step] = [step for step in run["steps"] if step["name"] == "kubeadm-join"]
    assert step.items() >= {"state": "pending", "verdict": "", "diff": "", "attempts": []}.items()
    assert [one["id"] for one in fleet.get("runs/?node__name=a&state=queued")["results"]] == [run["id"]]


@pytest.mark.parametrize("workflow", ["probe", "adopt", "join", "convert", "revert", "reset"])
def test_each_workflow_is_listed_and_can_be_started_with_its_defaults(fleet, workflow):
    [listed] = [one for one in fleet.get("workflows/")["results"] if one["name"] == workflow]
    run = fleet.get(f"runs/{fleet.start(workflow, 'a', cluster='east')}/")
    assert listed["params"]["properties"].keys() == run["params"].keys()
    assert run["steps"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"workflow": "jion"}, "workflow"),
        ({"nodes": []}, "nodes"),
        ({"nodes": "a"}, "nodes"),
        ({"nodes": ["a", "missing"]}, "nodes"),
        ({"nodes": ["a"] * 10_001}, "nodes"),
        ({"selector": "rack=1"}, "nodes"),
        ({"nodes": [], "selector": "rack=9"}, "selector"),
        ({"nodes": [], "selector": "rack in 1"}, "selector"),
        ({"cluster": "missing"}, "cluster"),
        ({"cluster": None}, "cluster"),
        ({"cluster": "not-adopted"}, "cluster"),
        ({"paln": True}, "paln"),
        ({"plan": "perhaps"}, "plan"),
        ({"plan": None}, "plan"),
        ({"from_plan": 10**9}, "from_plan"),
        ({"first": "b"}, "first"),
        ({"parallelism": 0}, "parallelism"),
        ({"start_at": "soon"}, "start_at"),
        ({"params": []}, "params"),
        ({"params": {"mdoe": "edge"}}, "params.mdoe"),
        ({"params": {"mode": "fog"}}, "params.mode"),
        ({"params": {"pool": "shops"}}, "params.pool"),
        ({"params": {"timeout": "60"}}, "params.timeout"),
        ({"params": {"labels": {"a": "$(id)"}}}, "params.labels"),
        ({"params": {"taints": ["a\n:NoSchedule"]}}, "params.taints"),
        ({"params": {"kubelet_args": {"v": "2 --a"}}}, "params.kubelet_args"),
        ({"params": {"ignore_preflight_errors": ["a\n"]}}, "params.ignore_preflight_errors"),
        ({"workflow": "reset", "params": {"host_gone": True}}, "params.confirm"),
        ({"workflow": "reset", "params": {"force": "false"}}, "params.force"),
    ],
    ids=lambda value: f"{value!r:.40}",
)
def test_a_bad_request_names_its_field_and_starts_nothing(fleet, change, field):
    fleet.add("clusters", name="not-adopted")
    assert fleet.refused(400, "POST", "runs/", JOIN | change)["field"] == field
    assert fleet.get("runs/")["results"] == []


def test_a_member_of_another_cluster_is_refused(fleet):
    Node.objects.filter(name="a").update(
        cluster=Cluster.objects.create(name="west"), state="plain", ready=True
    )
    assert (
        fleet.refused(400, "POST", "runs/", JOIN)["detail"] == "a already belongs to another cluster, west."
    )


def test_a_list_or_a_selector_makes_a_child_for_each_node(fleet):
    def nodes(*names, **request):
        return [
            child["node"] for child in children(fleet, fleet.start("probe", *names, plan=True, **request))
        ]

    assert nodes("c", "a", "c") == ["c", "a"]
    assert nodes(selector="rack=1") == ["a", "b"]
    Node.objects.filter(name="a").update(cluster=Cluster.objects.create(name="west"))
    assert nodes(selector="rack=1", cluster="east") == ["b"]


def test_a_run_can_wait_for_its_start(fleet):
    start = timezone.now() + timedelta(hours=1)
    assert Run.objects.get(pk=fleet.start("probe", "a", start_at=start.isoformat())).wake_at == start


def test_a_busy_node_names_its_run_until_that_ends(fleet):
    run = fleet.start("probe", "a")
    for request in (("POST", "runs/", JOIN), ("PATCH", "nodes/a/", {"port": 2222}), ("DELETE", "nodes/a/")):
        problem = fleet.refused(409, *request)
        assert (problem["run"], problem["detail"]) == (run, f"a is busy with run {run}: probe a.")
    end(run)
    fleet.change("nodes", "a", port=2222)
    fleet.expect(204, "DELETE", "nodes/a/")
    assert fleet.get(f"runs/{run}/")["node"] is None


def test_a_batch_takes_all_of_its_nodes_or_none(fleet):
    run = fleet.start("probe", "b")
    assert fleet.refused(409, "POST", "runs/", JOIN | {"nodes": ["a", "b", "c"]})["run"] == run
    assert Run.objects.count() == 1
    fleet.start("probe", "a", "c")


def test_a_plan_takes_no_lock(fleet):
    fleet.start("probe", "a", plan=True)
    fleet.start("probe", "a")
    fleet.start("probe", "a", plan=True)


def test_the_same_idempotency_key_gives_the_same_run(fleet):
    key = {"Idempotency-Key": "one"}
    run = fleet.request("POST", "runs/", JOIN, key).json()["id"]
    assert fleet.request("POST", "runs/", dict(reversed(JOIN.items())), key).json()["id"] == run
    end(run)
    again = fleet.request("POST", "runs/", JOIN, key)
    assert (again.status_code, again.json()["id"], again.json()["state"]) == (202, run, "succeeded")

    problem = fleet.refused(409, "POST", "runs/", JOIN | {"nodes": ["b"]}, key)
    assert (problem["field"], problem["run"]) == ("Idempotency-Key", run)
    assert (
        fleet.refused(400, "POST", "runs/", JOIN, {"Idempotency-Key": "a" * 201})["field"]
        == "Idempotency-Key"
    )
    assert fleet.as_new_user("olga", "operator").request("POST", "runs/", JOIN, key).json()["id"] != run


@pytest.fixture
def plan(fleet):
    plan = fleet.start("join", "a", cluster="east", params={"mode": "edge"}, plan=True)
    end(plan)
    return plan


@pytest.mark.parametrize("repeated", [{}, JOIN, JOIN | {"params": {"mode": "edge"}}])
def test_a_run_from_a_plan_does_what_was_planned(fleet, plan, repeated):
    run = fleet.expect(202, "POST", "runs/", {"from_plan": plan} | repeated)
    assert (run["workflow"], run["node"], run["plan"], run["from_plan"]) == ("join", "a", False, plan)
    assert run["params"] == fleet.get(f"runs/{plan}/")["params"]
    assert run["steps"][0]["name"] == "plan-still-holds"


@pytest.mark.parametrize(
    "difference",
    [
        {"workflow": "reset"},
        {"workflow": "reset", "params": {"force": True}},
        {"nodes": ["b"]},
        {"selector": "rack=1"},
        {"cluster": "west"},
        {"params": {"mode": "cloud"}},
        {"plan": True},
    ],
    ids=str,
)
def test_a_request_cannot_differ_from_its_plan(fleet, plan, difference):
    assert fleet.refused(409, "POST", "runs/", {"from_plan": plan} | difference)["field"] == "from_plan"


def test_only_a_plan_that_succeeded_and_still_has_its_nodes_can_be_used(fleet, plan):
    fleet.refused(400, "POST", "runs/", {"from_plan": fleet.start("probe", "b")})
    fleet.refused(409, "POST", "runs/", {"from_plan": fleet.start("probe", "c", plan=True)})
    fleet.expect(204, "DELETE", "nodes/a/")
    fleet.refused(409, "POST", "runs/", {"from_plan": plan})


def test_a_batch_keeps_its_plans_rules(fleet):
    end(plan := fleet.start("probe", "a", "b", plan=True, parallelism=1, first="b"))
    run = fleet.start("probe", from_plan=plan)
    assert Run.objects.get(pk=run).batch == Run.objects.get(pk=plan).batch
    assert [child["from_plan"] for child in children(fleet, run)] == fleet.get(f"runs/{plan}/")["children"]


def test_cancel_and_resume(fleet):
    run = fleet.start("probe", "a")
    fleet.refused(409, "POST", f"runs/{run}/resume/")
    assert fleet.expect(202, "POST", f"runs/{run}/cancel/")["state"] == "cancelled"
    fleet.refused(409, "POST", f"runs/{run}/cancel/")

    other = fleet.start("probe", "a")
    assert fleet.refused(409, "POST", f"runs/{run}/resume/")["run"] == other
    end(other)
    assert fleet.expect(202, "POST", f"runs/{run}/resume/")["state"] == "queued"
    assert fleet.refused(409, "POST", "runs/", JOIN)["run"] == run


def test_a_batch_is_paused_resumed_and_cancelled(fleet):
    run = fleet.start("probe", "a", "b")
    assert fleet.expect(202, "POST", f"runs/{run}/pause/")["paused"]
    assert not fleet.expect(202, "POST", f"runs/{run}/resume/")["paused"]
    fleet.steer(run, "cancel")
    assert [child["state"] for child in children(fleet, run)] == ["cancelled", "cancelled"]
    fleet.refused(409, "POST", f"runs/{fleet.start('probe', 'a')}/pause/")


def test_a_rollback_is_a_new_run(fleet):
    run = fleet.start("join", "a", cluster="east")
    fleet.refused(409, "POST", f"runs/{run}/rollback/")
    end(run, "failed")
    assert "changed nothing" in fleet.refused(409, "POST", f"runs/{run}/rollback/")["detail"]

    Run.objects.filter(pk=run).update(changed=True)
    Run.objects.get(pk=run).steps.filter(name="kubeadm-join").update(changed=True)
    rollback = fleet.expect(202, "POST", f"runs/{run}/rollback/")
    assert rollback["id"] != run
    assert (rollback["rollback_of"], rollback["node"], rollback["state"]) == (run, "a", "queued")
