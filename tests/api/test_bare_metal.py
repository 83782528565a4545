"""Requests to accept, install and wipe machines that are refused before anything is touched."""

from argparse import Namespace

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.test import Client
from django.utils import timezone

from controlplane.client import parameters
from controlplane.errors import Refusal
from nodes.hardware import facts
from nodes.hardware.models import DISCOVERED, Hardware, Stack
from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from provisioning.steps.hardware.wiping import may_hold_data
from provisioning.tinkerbell import reports
from provisioning.workflows import WORKFLOWS
from tests.api import tinkerbell
from tests.hardware.stand_in_machine import Machine

MAC = "52:54:00:cc:00:01"


@pytest.fixture(autouse=True)
def _site(request, settings):
    settings.NODEYARD_URL = "http://192.0.2.250:8000"
    if "api" in request.fixturenames:
        tinkerbell.fill(request.getfixturevalue("api"), count=2)
        for name in ("east", "west"):
            Cluster.objects.create(name=name, endpoint="127.0.0.1:1")


def facts_of(name):
    return facts.of_agent(Machine(name, MAC).attributes).model_dump()


def provision(api, status, cluster="east", targets=None, **params):
    body = {"workflow": "provision", "cluster": cluster, "plan": True, "params": params}
    return api.expect(status, "POST", "runs/", body | (targets or {"hardware": ["m1"]}))


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "ip"),
        ({"ip": "127.5.0.9"}, "ip"),
        ({"ip": "127.5.0.1/24"}, "ip"),
        ({"name": "m1"}, "name"),
        ({"install_disk": "serial=other"}, "install_disk"),
        ({"install_disk": "the big one"}, "install_disk"),
        ({"bmc_address": "127.0.0.1"}, "bmc_password"),
        ({"bond_interfaces": ["52:54:00:cc:00:09"]}, "bond_interfaces"),
    ],
)
def test_a_refused_acceptance_leaves_the_machine_pending(api, body, field):
    seen = {
        "interfaces": [{"mac": MAC}],
        "labels": {DISCOVERED: "true"},
        "agent_id": MAC,
        "facts": facts_of("new"),
    }
    Hardware.objects.create(name="new", upstream_name="new", stack=Stack.objects.get(), **seen)
    good = {"ip": "127.5.0.9/24"}
    assert api.request("POST", "hardware/new/accept/", body and good | body).json()["field"] == field
    assert api.get("hardware/new/")["state"] == "pending"
    assert api.expect(200, "POST", "hardware/new/accept/", good)["origin"] == "entered"
    api.expect(409, "POST", "hardware/new/accept/", good)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        *(
            ({"image_url": f"http://127.0.0.1:1/{name}"}, "not a raw disk image")
            for name in ("a.qcow2", "a.tar.xz", "A.ISO")
        ),
        ({"image_checksum": "d41d8cd98f00b204e9800998ecf8427e"}, "not a checksum"),
        ({"disk": "sda"}, "does not select a disk"),
        ({"disk": "size=480GB"}, "not known yet"),
        ({"bond_mode": "802.3ad"}, "no second interface"),
        ({"template": "theirs"}, "uses the variable rack"),
        (
            {"template": "theirs", "variables": {"rack": "a"}, "disk": "serial=X"},
            "Only the built-in template",
        ),
    ],
)
def test_a_bad_installation_is_refused(api, params, cause):
    api.add("templates", name="theirs", data="rack: {{ .rack }}")
    assert cause in provision(api, 400, **params)["detail"]


def test_the_stacks_checksum_is_only_for_the_stacks_image(api):
    api.change("stacks", "dc", image_checksum=f"{'A' * 64}  os.raw")
    assert provision(api, 202)["params"]["image_checksum"].startswith("AAAA")
    assert not provision(api, 202, image_url="http://127.0.0.1:1/other.raw")["params"]["image_checksum"]


def test_a_machine_with_one_clusters_data_is_not_given_to_another(api):
    Hardware.objects.filter(name="m1").update(
        data_of="east", data_of_cluster=Cluster.objects.get(name="east")
    )
    assert "still hold data of another cluster, east" in provision(api, 400, "west")["detail"]
    for cluster, chosen in (("west", "m2"), ("east", "m1")):
        batch = provision(api, 202, cluster, {"count": 1})
        assert Run.objects.get(parent=batch["id"]).hardware.name == chosen
    provision(api, 202, "west", keep_data=True)

    Cluster.objects.get(name="east").delete()
    Cluster.objects.create(name="east", endpoint="127.0.0.1:1")
    provision(api, 400, "east")


def test_a_machine_holds_the_data_of_the_cluster_that_its_node_joined_last(api):
    east, west = Cluster.objects.order_by("name")
    api.add("nodes", name="n1", address="127.5.0.1", credential="deploy")
    node = Node.objects.get()
    Hardware.objects.filter(name="m1").update(node=node, data_of="east", data_of_cluster=east)
    run = Run.objects.create(workflow="join", node=node, cluster=west, state="succeeded")
    run.steps.create(name="kubeadm-join", node=node, changed=True)
    assert "data of another cluster, west" in provision(api, 400, "east")["detail"]


def test_a_spared_disk_may_hold_data_unless_the_system_is_known_to_be_elsewhere():
    disks = [
        {"name": "sda", "size": 1, "serial": "A"},
        {"name": "sdb", "size": 1, "serial": "B", "spared_as": "shared"},
    ]
    for system_disks, erased, expected in (
        ([], [], "AB"),
        (["/dev/sda"], [], "AB"),
        (["serial=B"], [], "AB"),
        (["serial=A"], [], "A"),
        (["serial=B", "serial=A"], [], "AB"),
        (["serial=A", ""], [], "AB"),
        (["", "serial=A"], [], "AB"),
        ([""], ["serial=A"], "B"),
    ):
        machine = Hardware(facts={"disks": disks}, system_disks=system_disks, erased_disks=erased)
        assert may_hold_data(machine) == [f"serial={one}" for one in expected]


def test_an_empty_disk_on_the_command_line_does_not_mean_all_disks():
    given = Namespace(**{"params.disks": [""]})
    with pytest.raises(Refusal):
        WORKFLOWS["wipe"].parse(parameters.given(given, WORKFLOWS["wipe"].schema()))


def test_a_wipe_needs_known_disks_and_a_count(api):
    assert (
        "Run `inspect`"
        in api.expect(400, "POST", "runs/", {"workflow": "wipe", "hardware": ["m1"]})["remedy"]
    )
    Hardware.objects.update(facts=facts_of("m"))
    assert api.expect(400, "POST", "runs/", {"workflow": "wipe", "selector": "rack=a1"})["field"] == "count"
    assert len(api.get("hardware/?selector=rack=a1,facts/memory-gb>=64")["results"]) == 2
    assert not api.get("hardware/?selector=facts/memory-gb>64")["results"]
    assert "no fact named facts/cpu." in api.expect(400, "GET", "hardware/?selector=facts/cpu>1")["detail"]


def test_only_an_unfinished_run_takes_a_report_and_only_a_valid_one(api):
    run = Run.objects.get(pk=provision(api, 202)["id"])
    reports.expect(run, "nyh_token")

    def post(body, token="nyh_token"):
        return Client().post(f"/call/{token}/report/", body, content_type="application/json").status_code

    note = {"notes": ["one\0\nline"]}
    assert [post(note), post(note), post({"cause": "why"}), post(note, "nyh_other")] == [204, 204, 204, 401]
    assert [post("{"), post({"disks": [{"name": "../a", "size": 1}]}), post({"notes": ["a"] * 600})] == [
        400
    ] * 3
    assert (reports.of(run).notes, reports.of(run).cause) == (["oneline"], "why")
    assert Client().post("/call/nyh_token/", {"pub_key_ed25519": "x"}).status_code == 401
    Run.objects.update(state="failed")
    assert post(note) == 401


def test_machines_that_an_earlier_release_installed_hold_their_clusters_data(transactional_db):
    executor = MigrationExecutor(connection)
    try:
        apps = executor.migrate([("provisioning", "0011_bare_metal")]).apps
        machines, runs = (
            apps.get_model("nodes", "Hardware").objects,
            apps.get_model("provisioning", "Run").objects,
        )
        stack = apps.get_model("nodes", "Stack").objects.create(name="dc")
        cluster = apps.get_model("nodes", "Cluster").objects.create(name="east")
        for name, state in (("released", "succeeded"), ("never-installed", "skipped")):
            machine = machines.create(name=name, upstream_name=name, stack=stack)
            run = runs.create(
                workflow="provision", hardware=machine, cluster=cluster, finished_at=timezone.now()
            )
            run.steps.create(name="called-home", state=state)
    finally:
        MigrationExecutor(connection).migrate(executor.loader.graph.leaf_nodes())
    assert dict(Hardware.objects.values_list("name", "data_of")) == {
        "released": "east",
        "never-installed": "",
    }
