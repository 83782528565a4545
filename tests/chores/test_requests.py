"""What the API accepts and refuses, and which steps a request gets. No worker runs."""

import pytest
import yaml

from nodes.models import Credential, Node, Script
from provisioning.engine.models import Run
from tests.api.client import end, key_pair
from tests.engine import toy
from tests.fleet import files
from tests.support.api import step
from tests.teams.people import person

AGENT = {"name": "agent", "cluster": "prod", "text": "install-agent\n"}
POINTS = ["before-join", "after-join", "before-drain", "after-drain", "after-uncordon", "before-reset"]


def step_names(api, run_id):
    run = api.get(f"runs/{run_id}/")
    return [
        one["name"] for one in (api.get(f"runs/{run['children'][-1]}/") if run["children"] else run)["steps"]
    ]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("when", ["after-reboot"]),
        ("when", "after-join"),
        ("text", " \n"),
        ("text", "#!bash\ntrue"),
        ("text", "x" * 32_001),
        ("text", key_pair()[0]),
        ("selector", "rack==" * 2),
        ("secrets", {"PATH": "one"}),
        ("secrets", {"A; reboot": "one"}),
        ("secrets", ["one"]),
        ("timeout", 0),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_script_is_refused(prod, field, value):
    assert prod.refused(400, "POST", "scripts/", AGENT | {field: value})["field"] == field


def test_a_script_from_windows_is_stored_as_a_shell_needs_it(prod):
    assert (
        prod.add("scripts", **AGENT | {"text": "\ufeff#!/bin/sh\r\ntrue\r\n"})["text"] == "#!/bin/sh\ntrue\n"
    )


def test_only_an_admin_of_the_cluster_writes_a_script(prod):
    prod.add("clusters", name="other")
    person("olga", "operator").refused(403, "POST", "scripts/", AGENT)
    outsider, own = person("oscar", "viewer", other="admin"), person("pat", "viewer", prod="admin")
    outsider.refused(403, "POST", "scripts/", AGENT)
    own.add("scripts", **AGENT)
    own.refused(403, "PATCH", "scripts/agent/", {"cluster": "other"})
    outsider.refused(403, "PATCH", "scripts/agent/", {"cluster": "other"})
    outsider.refused(403, "DELETE", "scripts/agent/")


def test_a_secret_that_a_script_uses_stays(prod):
    prod.add("secrets", name="token", cluster="prod", value="hunter2")
    prod.add("scripts", **AGENT, secrets={"TOKEN": "token"})
    assert "script agent" in prod.refused(409, "DELETE", "secrets/token/")["detail"]


@pytest.mark.parametrize(
    ("workflow", "params", "points"),
    [
        ("join", {}, POINTS[:2]),
        ("reboot", {}, POINTS[2:5]),
        ("patch", {}, POINTS[2:5]),
        ("upgrade", {"version": "v1.33.4"}, POINTS[2:5]),
        ("drain", {}, POINTS[2:4]),
        ("uncordon", {}, ["after-uncordon"]),
        ("reset", {}, [*POINTS[2:4], "before-reset"]),
        ("reset", {"host_gone": True, "confirm": "w1"}, []),
        ("cordon", {}, []),
    ],
)
def test_each_workflow_has_its_points(prod, workflow, params, points):
    prod.add("scripts", **AGENT, when=POINTS)
    names = step_names(prod, prod.start(workflow, "w1", params=params))
    assert [name.partition("-script-")[0] for name in names if "-script-" in name] == points


@pytest.mark.parametrize("edit", [{"text": "other"}, {"when": []}, {"selector": "a=b"}, None])
def test_a_plan_cannot_start_with_other_scripts(prod, edit):
    prod.add("scripts", **AGENT, when=["before-drain"])
    end(plan := prod.start("drain", "w1", plan=True))
    if edit:
        prod.change("scripts", "agent", **edit)
    else:
        prod.add("scripts", **AGENT | {"name": "gate"}, when=["before-drain"])
    assert "scripts of prod have changed" in prod.refused(409, "POST", "runs/", {"from_plan": plan})["detail"]


def test_scripts_and_windows_in_a_fleet_file(prod):
    windows = [{"time_zone": "UTC", "windows": ["sat 22:00-04:00"], "blackouts": ["2030-12-24"]}]
    file = """kind: NodeyardInventory
clusters:
- name: prod
  patch_schedule: 0 0 * * mon
  maintenance: [{time_zone: UTC, windows: [sat 22:00-04:00], blackouts: [2030-12-24]}]
scripts:
- name: gate
  cluster: prod
  when: [before-drain]
  timeout: 20
  text: |
    test -e /ready ||
      exit 75
version: 1
""".replace("\n", "\r\n")
    run = files.send(prod, file)["id"]
    toy.work_until_idle()
    prod.finish(run)
    assert Script.objects.values_list("text", "timeout").get() == ("test -e /ready ||\n  exit 75\n", 20)
    exported = prod.request("GET", "exports/inventory/").text
    assert yaml.safe_load(exported)["clusters"][0]["maintenance"] == windows
    again = files.send(prod, exported, plan=True)["id"]
    toy.work_until_idle()
    assert not prod.finish(again)["changed"]

    edit = {"name": "gate", "text": "test -e /ready ||\n  exit 1\n", "secrets": {"TOKEN": "agent-tokn"}}
    edited = files.send(prod, files.text(scripts=[edit]), plan=True)["id"]
    toy.work_until_idle()
    diff = step(prod.finish(edited), "write-inventory")["diff"]
    assert [line.strip() for line in diff.splitlines()[2:]] == [
        *("test -e /ready ||", "-  exit 75", "+  exit 1"),
        'secrets: {} -> {"TOKEN": "agent-tokn"}',
    ]

    agent = AGENT | {"check_text": "test -e /agent", "selector": "!skip"}
    plan = files.send(
        prod, files.text(scripts=[agent], nodes=[{"name": "w2", "labels": {"skip": ""}}]), plan=True
    )
    assert Run.objects.get(pk=plan["id"]).scope["changes"][-1]["nodes"] == ["cp1", "cp2", "cp3", "w1"]
    problems = files.send(prod, files.text(scripts=[{"name": "new", "cluster": "prod"}]), 400)["problems"]
    assert problems[0]["field"] == "text"


@pytest.mark.parametrize(
    ("node", "params", "says"),
    [
        ("w1", {"spare": "spare"}, "no BMC"),
        ("w1", {"spare": "spare", "confirm": "yes"}, "old node's name"),
        ("w1", {"confirm": "w1"}, "one replacement"),
        ("w1", {"spare": "w2", "confirm": "w1"}, "in use"),
        ("w1", {"spare": "w1", "confirm": "w1"}, "in use"),
        ("w1", {"spare": "spare", "confirm": "w1", "spare_params": {"role": "control-plane"}}, "as a worker"),
        ("cp1", {"spare": "spare", "confirm": "cp1"}, "for workers"),
    ],
)
def test_a_replace_is_refused(prod, node, params, says):
    prod.add_node("spare")
    body = {"workflow": "replace", "nodes": [node], "params": params}
    assert says in prod.refused(400, "POST", "runs/", body)["detail"]


def test_a_replace_locks_both_hosts_and_keeps_the_mode(prod):
    prod.add_node("spare", labels={"disk": "ssd"})
    Node.objects.filter(name="w2").update(labels={"rack": "a1"}, autonomy="1h")
    run = Run.objects.get(pk=prod.start("replace", "w2", params={"spare": "spare", "confirm": "w2"}))
    wanted = {"mode": "edge", "pool": "shop", "autonomy": "1h", "labels": {"disk": "ssd", "rack": "a1"}}
    assert (run.subject, run.locks.count(), run.scope["joining"].items() >= wanted.items()) == ("w2", 2, True)


def test_an_approved_replace_can_be_resumed_once_the_spare_has_the_name(prod):
    prod.add_node("spare")
    prod.change("clusters", "prod", requires_approval=True)
    end(plan := prod.start("replace", "w1", params={"spare": "spare", "confirm": "w1"}, plan=True))
    person("olga", "operator").expect(200, "POST", f"runs/{plan}/approve/")
    end(run := prod.start("replace", from_plan=plan), "failed")
    Node.objects.filter(name="spare").update(kubernetes_name="w1", address="127.0.0.2")
    prod.refused(403, "POST", f"runs/{run}/resume/")
    Node.objects.filter(name="spare").update(address="127.0.0.1")
    prod.steer(run, "resume")


def test_a_patch_skips_offline_workers_but_not_control_planes(prod):
    runs = Run.objects.get(pk=prod.start("patch", cluster="prod")).members()
    assert [one.subject for one in runs if one.defer_until] == ["w1", "w2"]


def test_a_credentials_name_is_not_taken_for_a_node(prod):
    refusal = prod.refused(
        400, "POST", "runs/", {"workflow": "rotate-ssh-key", "nodes": [Credential.objects.first().name]}
    )
    assert "is a credential, not a node" in str(refusal)


def test_only_a_global_admin_rotates_a_key_and_it_needs_a_plain_key(prod):
    body = {"workflow": "rotate-ssh-key", "params": {"credential": "ops"}}
    assert "no key" in prod.refused(400, "POST", "runs/", body)["detail"]
    prod.change("credentials", "ops", private_key=key_pair()[0])
    person("olga", "operator").refused(403, "POST", "runs/", body)
    person("pat", prod="admin").refused(403, "POST", "runs/", body)
    assert len(prod.expect(202, "POST", "runs/", body)["children"]) == 5


def test_a_key_cannot_be_overwritten_while_some_hosts_have_only_the_new_one(api):
    old, new = key_pair(), key_pair()
    api.change("credentials", "ops", private_key=new[0])
    Credential.objects.update(retiring_public_key=old[1], second_private_key=old[0])
    api.refused(409, "PATCH", "credentials/ops/", {"private_key": key_pair()[0]})
    assert "PRIVATE" not in api.request("GET", "credentials/ops/").text
