"""Requests for `configure`, and the record of edits that await it."""

import pytest

from nodes.models import Cluster, Node
from provisioning.engine.models import Run
from tests.teams.people import person


def edits(api, name):
    return api.get(f"nodes/{name}/")["unchecked_edits"]


def test_an_edit_is_noted_on_the_joined_nodes_that_it_concerns(prod):
    prod.add_node("spare", cluster="prod")
    prod.change("clusters", "prod", yurthub_args={"v": "3"}, snapshots_kept=3)
    prod.change("nodes", "w2", labels={"a": "1"}, port=23)
    prod.change("nodes", "spare", labels={"a": "1"})
    assert [edits(prod, name) for name in ("w1", "w2", "spare")] == ["", "labels yurthub_args", ""]


def test_parameters_edit_what_the_node_has(prod):
    config = {"maxPods": 9, "systemReserved": {"cpu": "1", "memory": "1Gi"}}
    prod.change(
        "nodes",
        "w1",
        labels={"a": "1", "b": "2"},
        taints=["a=1:NoSchedule", "b:NoExecute"],
        kubelet_config=config,
    )
    params = {
        "labels": {"c": "3"},
        "remove_labels": ["a"],
        "taints": ["a=2:NoSchedule"],
        "remove_taints": ["b"],
    }
    params |= {"kubelet_config": {"maxPods": None, "systemReserved": {"cpu": None}}, "mode": "edge"}
    assert Run.objects.get(pk=prod.start("configure", "w1", params=params)).scope["node_edits"] == {
        "labels": {"b": "2", "c": "3"},
        "taints": ["a=2:NoSchedule"],
        "kubelet_config": {"systemReserved": {"memory": "1Gi"}},
        "mode": "edge",
        "pool": "default-edge",
    }


def test_a_clusters_settings_are_recorded_first_and_only_by_an_admin(prod):
    request = {"workflow": "configure", "cluster": "prod", "params": {"kubelet_args": {"v": "2"}}}
    operator = person("bob", prod="operator")
    operator.refused(403, "POST", "runs/", request)
    batch = Run.objects.get(pk=prod.expect(202, "POST", "runs/", request)["id"])
    assert [run.subject for run in batch.members()] == ["prod", "cp1", "cp2", "cp3", "w1", "w2"]
    assert (batch.batch["in_turn"], batch.batch["first_alone"]) == (4, True)
    assert {str(run.scope["cluster_edits"]) for run in batch.members()} == {str(request["params"])}
    assert not any(run.scope.get("node_edits") for run in batch.members())


@pytest.mark.parametrize(
    ("nodes", "params", "said"),
    [
        ([], {"labels": {"a": "1"}}, "single nodes"),
        (["w1"], {"pool": "shop"}, "plain node"),
        (["cp1"], {"mode": "edge"}, "cannot be an edge node"),
        (["w2"], {"remove_labels": ["apps.openyurt.io/nodepool"]}, "OpenYurt settings"),
        (["w1"], {"kubelet_config": {"max-pods": 5}}, "camel case"),
        (["w1"], {"kubelet_config": {"systemReserved": {"cpu": 1}}}, "in quotes"),
    ],
)
def test_bad_parameters_are_refused(prod, nodes, params, said):
    request = {"workflow": "configure", "cluster": "prod", "nodes": nodes, "params": params}
    assert said in prod.refused(400, "POST", "runs/", request)["detail"]


def test_accepted_drift_stays_until_its_setting_is_edited(prod):
    node = Node.objects.get(name="w1")
    Cluster.objects.get().drift.create(node=node, aspect="host", accepted=True, found_at=node.created_at)

    def steps():
        return {one["name"] for one in prod.get(f"runs/{prod.start('configure', 'w1', plan=True)}/")["steps"]}

    assert "proxy" not in steps()
    prod.change("clusters", "prod", proxy="http://127.0.0.1:1")
    assert "proxy" in steps()
