"""What is recorded when a host, a kubelet or the control plane fails, on lab hosts."""

import json

import pytest

from tests.lab import wait_until
from tests.support.api import step

pytestmark = pytest.mark.slow


def test_what_cannot_be_read_is_unknown_and_nothing_is_cleared_or_confirmed(yard):
    api, plane, worker = yard.api, yard.cluster.control_plane, yard.joined(labels={"rack": "a1"})
    yard.cluster.kubectl("label", "node", worker.name, "rack-")
    api.run("check", cluster="lab")
    before, drift = api.get("clusters/lab/"), api.get(f"drift/?node__name={worker.name}")["results"]
    checked_at = api.get(f"nodes/{worker.name}/")["checked_at"]
    assert (before["etcd"]["healthy"], [one["aspect"] for one in drift]) == (1, ["labels"])
    assert None not in (checked_at, before["checked_at"], before["pools_at"])

    with yard.without_ssh_to(plane):
        run = api.run("check", cluster="lab", state="failed")
        api.run("pools", cluster="lab", state="failed")
        said = json.dumps(
            [*api.children(run).values(), api.run("etcd-health", cluster="lab", state="failed")]
        )
        node = api.get(f"nodes/{worker.name}/")

    cluster = api.get("clusters/lab/")
    etcd, (member,) = cluster["etcd"], cluster["etcd_members"]
    assert (etcd["healthy"], etcd["has_quorum"], member["healthy"]) == (None, None, None)
    assert all("over SSH" in error for error in (etcd["error"], member["error"], cluster["pools_error"]))
    assert etcd["seen_at"] == before["etcd"]["seen_at"] < etcd["health_at"]
    assert [cluster[name] for name in ("pools_at", "checked_at")] == [
        before["pools_at"],
        before["checked_at"],
    ]
    assert "restore" not in said.lower()
    assert 'nodeyard_etcd_voters{cluster="lab",healthy="unknown"} 1.0' in api.metrics()
    assert 'nodeyard_etcd_has_quorum{cluster="lab"}' not in api.metrics()

    assert "over SSH" in api.get(f"nodes/{plane.name}/")["facts_error"]
    assert (node["ready"], node["checked_at"], node["facts_error"]) == (None, checked_at, "")
    assert "over SSH" in node["ready_error"]
    assert api.get(f"drift/?node__name={worker.name}")["results"] == drift
    assert api.request("PATCH", f"nodes/{worker.name}/", {"cluster": None}).status_code == 409  # a member

    api.run("repair", worker.name)
    api.run("check", cluster="lab")
    node, etcd = api.get(f"nodes/{worker.name}/"), api.get("clusters/lab/")["etcd"]
    assert (node["ready"], node["ready_error"], etcd["healthy"], etcd["error"]) == (True, "", 1, "")
    assert api.get(f"nodes/{plane.name}/")["facts_error"] == ""


def test_a_node_from_before_its_join_until_it_is_not_ready(yard):
    api, cluster, host = yard.api, yard.cluster, yard.host({"cluster": "lab"})

    def node():
        return api.get(f"nodes/{host.name}/")

    listed = api.children(api.run("check", cluster="lab"))[host.name]
    assert (listed["changed"], "Not joined yet" in step(listed, "compare")["diff"]) == (True, True)
    assert "Not joined yet" in api.run("repair", host.name, state="failed")["error"]
    api.run("join", host.name)
    assert not api.run("check", host.name)["changed"]

    ready_at = node()["ready_at"]
    host.sh("systemctl stop kubelet")
    assert "kubelet.service is not running" in api.run("probe", host.name)["warnings"][0]
    assert (node()["ready"], node()["ready_at"] > ready_at) == (False, True)
    host.sh("systemctl start kubelet")
    wait_until(lambda: api.run("probe", host.name) and node()["ready"], "a probe to find it Ready")

    host.sh("rm /etc/cni/net.d/*")
    wait_until(lambda: "NetworkPluginNotReady" in json.dumps(cluster.get("node", host.name)), "NotReady")
    run = api.run("check", host.name)
    assert (run["changed"], node()["ready"]) == (True, False)
    assert "has no CNI configuration" in node()["ready_message"]
    assert f"is NotReady: {host.name} has no CNI configuration" in run["warnings"][0]


def test_a_stopped_kubelet_is_not_ready_whatever_the_cluster_says_and_is_repaired_without_it(yard):
    api, plane, host = yard.api, yard.cluster.control_plane, yard.joined(mode="edge")
    host.sh("systemctl stop kubelet; echo '# mine' >>/var/lib/kubelet/config.yaml")
    api.run("adopt", plane.name)
    assert api.get(f"nodes/{host.name}/")["ready"] is False

    with yard.without_ssh_to(plane):
        assert "host_only" in api.run("check", host.name, state="failed")["error"]
        assert api.get(f"nodes/{host.name}/")["ready"] is False
        repair = api.run("repair", host.name, params={"host_only": True})
        assert "did not contact the cluster" in repair["warnings"][-1]
    assert (
        host.sh("systemctl is-active kubelet; grep -c mine /var/lib/kubelet/config.yaml || true")
        == "active\n0\n"
    )
    api.run("check", cluster="lab")
