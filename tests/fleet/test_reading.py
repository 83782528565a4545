"""What a fleet file may say, and what its mistakes are answered with."""

import jsonschema
import pytest
import yaml

from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from tests.fleet.files import send, text
from tests.imports.test_exports import FIXTURE, exported

FILE = """\
kind: NodeyardInventory
groups:
  - name: all
    credential: ops
    labels: {site: north, tier: 1}
    taints: [a=1:NoSchedule, b:NoSchedule]
    kubelet_config: {maxPods: 50, systemReserved: {cpu: "1"}}
  - name: shops
    mode: edge
    labels: {tier: 2}
nodes:
  - name: shop1
    address: 192.0.2.1
    groups: [all, shops]
    taints: [a=2:NoSchedule]
    kubelet_config: {serializeImagePulls: false, systemReserved: {memory: 1Gi}}
version: 1
"""


@pytest.mark.parametrize(
    "saved", [FILE.encode(), FILE.replace("\n", "\r\n").encode("utf-16"), FILE.strip().encode("utf-8-sig")]
)
def test_groups_share_their_settings(api, world, saved):
    world.apply(api, saved)
    node = Node.objects.get()
    assert (node.mode, node.labels, node.taints) == (
        "edge",
        {"site": "north", "tier": "2"},
        ["a=2:NoSchedule", "b:NoSchedule"],
    )
    reserved = {"cpu": "1", "memory": "1Gi"}
    assert node.kubelet_config == {"maxPods": 50, "systemReserved": reserved, "serializeImagePulls": False}
    assert not world.plan(api, saved)["changed"]


@pytest.mark.parametrize(
    ("old", "new", "line", "field", "said"),
    [
        ("mode: edge", "mode: egde", 9, "mode", "not a valid choice"),
        ("mode: edge", "mood: edge", 9, "mood", "unknown"),
        ("credential: ops", "credential: opz", 4, "credential", "no credential named"),
        ("[all, shops]", "[all, shop]", 14, "groups", "no group named"),
        ("mode: edge", "cluster: prd", 9, "cluster", "no cluster named"),
        ("192.0.2.1", "http://a", 13, "address", "not a valid address"),
        ('cpu: "1"', "cpu: 1", 16, "kubelet_config", "in quotes"),
        ("groups:\n", "credentials: [{name: a, password: hush}]\ngroups:\n", 2, "password", "secret"),
        ("version: 1", "", None, "version", "cut short"),
        (FILE, "# nothing\n", None, "", "empty"),
        (FILE, "kind: NodeyardInventory\nnodes: []\nversion: 1", None, "", "no items"),
        (FILE, "[all]\nhost1", 2, "", "not valid YAML"),
    ],
)
def test_an_error_names_its_place_and_nothing_is_applied(api, old, new, line, field, said):
    problem = send(api, FILE.replace(old, new), 400)["problems"][0]
    assert (problem["file"], problem["line"], problem["field"]) == ("fleet.yaml", line, field)
    assert said in problem["text"]
    assert "hush" not in str(problem)
    assert (Node.objects.count(), Run.objects.count()) == (0, 0)


def test_the_files_of_a_folder_share_their_groups(api, world):
    groups, nodes = (text(**{part: yaml.safe_load(FILE)[part]}) for part in ("groups", "nodes"))
    refused = send(api, {"a.yaml": nodes, "b.yaml": groups.replace("edge", "egde")}, 400)
    assert "b.yaml, line " in refused["detail"]
    assert "of a.yaml" in send(api, {"a.yaml": nodes, "b.yaml": groups, "c.yaml": nodes}, 400)["detail"]
    world.apply(api, {"a.yaml": nodes, "b.yaml": groups})
    assert Node.objects.get().mode == "edge"


def test_an_export_is_short_fits_the_schema_and_differs_in_nothing(prod, world):
    prod.add_node("waiting", cluster="prod", kubelet_config={"maxPods": 5, "clusterDomain": "1"})
    Node.objects.filter(name="w1").update(facts={"kubelet": "v1.31.0"})
    export = exported(prod)
    nodes = {one["name"]: one for one in yaml.safe_load(export)["nodes"]}
    assert nodes["w1"] == {
        "name": "w1",
        "address": "127.0.0.1",
        "port": 1,
        "credential": "ops",
        "cluster": "prod",
        "upgrade": False,
    }
    assert nodes["waiting"]["join"] is False
    for document in (export, FILE, FIXTURE.read_text()):
        jsonschema.validate(yaml.safe_load(document), prod.get("applies/schema/"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(FILE.replace("edge", "egde")), prod.get("applies/schema/"))

    plan = world.plan(prod, export, prune=True)
    assert (plan["changed"], plan["parts"], plan["summary"]["text"]) == (False, [], "Plan: no changes.")
    assert not world.apply(prod, export, prune=True)["changed"]
    assert exported(prod) == export


def test_no_truncated_export_is_accepted(prod):
    lines = exported(prod).splitlines(keepends=True)
    for count in range(len(lines)):
        send(prod, "".join(lines[:count]), 400, prune=True)


def test_an_export_with_machines_differs_in_nothing(racks, world):
    assert not world.plan(racks, exported(racks))["changed"]
    world.apply(racks, text(hardware=[{"name": "m1", "labels": {"rack": "z"}}]))
    assert racks.get("hardware/m1/")["labels"] == {"rack": "z"}


def test_an_omitted_field_is_left_alone_and_a_given_one_is_replaced(fleet, world):
    fleet.change("nodes", "a", port=23, taints=["a:NoSchedule"])
    world.apply(
        fleet,
        text(
            nodes=[{"name": "a", "labels": {"new": "yes"}}],
            clusters=[{"name": "east", "runc_version": "1.2.3"}],
        ),
    )
    node = Node.objects.get(name="a")
    assert (node.port, node.taints, node.labels) == (23, ["a:NoSchedule"], {"new": "yes"})
    assert Cluster.objects.get().runc_version == "v1.2.3"


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"nodes": [{"name": "w1", "role": "control-plane"}]}, "cannot change from worker"),
        ({"nodes": [{"name": "cp1", "mode": "edge"}]}, "cannot be an edge node"),
        ({"clusters": [{"name": "prod", "version": "v1.31.0"}]}, "older than the current"),
        (
            {"clusters": [{"name": "prod", "version": "v1.33.4", "upgrade": {"drian": "skip"}}]},
            "no parameter",
        ),
        (
            {
                "clusters": [{"name": "new"}],
                "nodes": [{"name": "n", "address": "::1", "credential": "ops", "cluster": "new"}],
            },
            "no control plane",
        ),
        (
            {
                "credentials": [{"name": "c", "username": "u"}],
                "nodes": [{"name": "n", "address": "::1", "credential": "c", "cluster": "prod"}],
            },
            "has no key",
        ),
    ],
)
def test_what_cannot_be_made_real_is_refused(prod, parts, said):
    assert said in send(prod, text(**parts), 400)["detail"]
