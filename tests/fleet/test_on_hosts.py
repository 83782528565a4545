"""A fleet file on lab hosts. The cluster and its hosts show whether the file has become real."""

import signal

import pytest

from tests.clusters.plot import LAB_SETTINGS, assert_control_planes
from tests.fleet.files import planned, send, text
from tests.hosts.test_configure import taints, wait_for_capacity
from tests.lab import Cluster
from tests.support import witness

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]


def entry(host, **fields):
    return {"name": host.name, "address": host.address, "groups": ["all"], **fields}


def test_from_empty_hosts_to_a_cluster_and_then_an_edit(plot):
    api, (plane, plain, edge, spare) = plot.api, plot.lab.hosts(4)
    plane.load_control_plane_images()
    cluster, groups = Cluster(plane), [{"name": "all", "cluster": "prod", "credential": "lab"}]
    settings = {"name": "prod", "create": LAB_SETTINGS, "yurthub_args": {"enable-dummy-if": "false"}}
    settings["scheduler_args"] = {"v": "1"}
    nodes = [
        entry(plane, role="control-plane", labels={"rack": "a1"}),
        entry(plain, taints=["db:NoSchedule"], kubelet_config={"maxPods": 50}),
        entry(edge, mode="edge", pool="shop"),
        entry(spare),
    ]
    file = text(clusters=[settings], groups=groups, nodes=nodes)

    # A new cluster has no OpenYurt, so the edge node's join is refused until it is installed.
    run = api.finish(api.start("apply", from_plan=planned(api, file)["id"]), "failed", seconds=1200)
    assert (edge.name in run["error"], "NodePool CRD" in run["error"]) == (True, True)
    cluster.install_openyurt()
    api.finish(api.steer(run["id"], "resume"), seconds=1200)
    assert_control_planes(plane)
    witness.assert_plain_node(cluster, plain)
    witness.assert_openyurt_node(cluster, edge, pool="shop")
    wait_for_capacity(cluster, plain, "50")
    assert ("--v=1" in plane.sh("pgrep -ax kube-scheduler"), taints(cluster, plain)) == (True, {"db"})
    assert "node-role.kubernetes.io/control-plane" in witness.labels(cluster, plane)
    for same in (file, api.request("GET", "exports/inventory/").text):
        assert planned(api, same, prune=True)["summary"]["text"] == "Plan: no changes."

    nodes[1] |= {"taints": [], "kubelet_config": {"maxPods": 60}, "mode": "edge"}
    nodes[2] |= {"labels": {"till": "2"}}
    file = text(clusters=[settings], groups=groups, nodes=nodes[:3])
    edge.sh("systemctl stop ssh")
    plan = planned(api, file, prune=True)
    assert plan["summary"]["deferred"] == [edge.name]
    plot.site.arm("configure.apply-kubelet-settings.during", signal.SIGKILL)
    run = api.start("apply", from_plan=plan["id"])
    assert plot.site.see_through(api, run)[1] == 1
    assert edge.name in " ".join(api.finish(run)["warnings"])
    wait_for_capacity(cluster, plain, "60")
    witness.assert_openyurt_node(cluster, plain)
    witness.assert_has_left(cluster, spare)
    assert (taints(cluster, plain), api.request("GET", f"nodes/{spare.name}/").status_code) == (set(), 404)

    edge.sh("systemctl start ssh")
    api.finish(send(api, file)["id"], seconds=600)
    assert witness.labels(cluster, edge)["till"] == "2"
    assert not api.finish(send(api, file, prune=True)["id"])["changed"]


def test_an_existing_cluster_is_adopted_and_gets_the_files_values(installation, lab, cluster):
    installation.serve()
    api, plane = installation.api(), cluster.control_plane
    api.add("credentials", name="lab", username=lab.username, private_key=lab.private_key)
    groups = [{"name": "all", "cluster": "old", "credential": "lab"}]
    file = text(
        clusters=[{"name": "old"}],
        groups=groups,
        nodes=[entry(plane, role="control-plane", labels={"row": "7"})],
    )
    try:
        api.finish(api.start("apply", from_plan=planned(api, file)["id"]))
        assert (
            witness.labels(cluster, plane).items()
            >= {"row": "7", "node-role.kubernetes.io/control-plane": ""}.items()
        )
        assert not planned(api, file)["changed"]
    finally:
        cluster.kubectl("label", "node", plane.name, "row-")
