"""The cluster's side: NodePools, autonomy, and yurt-manager."""

import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import changed_steps, step
from tests.support.witness import EDGE_LABEL, POOL_LABEL

FOREVER, DURATION = "node.beta.openyurt.io/autonomy", "node.openyurt.io/autonomy-duration"


def autonomy(cluster, host):
    found = cluster.get("node", host.name)["metadata"]["annotations"]
    return {name: found[name] for name in (FOREVER, DURATION) if name in found}


def test_pools_are_created_and_listed(site):
    api, cluster, name = site.api, site.cluster, f"made-{site.tag.replace('.', '-')}"
    run = api.run("create-pool", cluster="lab", params={"name": name, "host_network": True})
    spec = cluster.get("nodepool", name)["spec"]
    assert (spec["type"], spec["hostNetwork"]) == ("Edge", True)
    assert {"name": name, "mode": "edge", "host_network": True} in api.get("clusters/lab/")["pools"]
    assert not api.run("create-pool", cluster="lab", params={"name": name, "host_network": True})["changed"]
    clash = api.run("create-pool", cluster="lab", params={"name": name, "mode": "cloud"}, state="failed")
    assert "a different type or hostNetwork setting" in clash["error"]

    api.roll_back(run["id"])
    wait_until(lambda: cluster.get("nodepool", name) is None, "the pool to go")
    api.run("pools", cluster="lab")
    listed = sorted(pool["metadata"]["name"] for pool in cluster.get("nodepools")["items"])
    assert sorted(pool["name"] for pool in api.get("clusters/lab/")["pools"]) == listed


@pytest.mark.releases("real", "v1.7")
def test_autonomy_is_set_and_a_node_moves_unless_yurt_manager_forbids_it(site):
    api, cluster = site.api, site.cluster
    host = site.joined(mode="edge", pool="north", autonomy="1h30m")
    assert autonomy(cluster, host) == {DURATION: "1h30m"}
    assert changed_steps(api.run("convert", host.name, params={"autonomy": "forever"})) == [
        "record",
        "autonomy",
    ]
    assert autonomy(cluster, host) == {FOREVER: "true"}
    agent = witness.workload("DaemonSet", f"{host.name}-agent", host)
    agent["spec"]["template"]["spec"]["nodeSelector"][POOL_LABEL] = "north"
    cluster.apply(agent)
    (pod,) = wait_until(lambda: witness.ready_pods(cluster, f"{host.name}-agent"), "the pool's pod")

    if site.keeps_pools:
        run = api.run("convert", host.name, params={"pool": "south"}, state="failed")
        assert ("does not let a node change its pool" in run["error"], run["changed"]) == (True, False)
    else:
        plan, _ = site.carry_out("convert", host, pool="south")
        assert f"default/{pod['metadata']['name']} may be deleted" in step(plan, "workloads")["diff"]
        assert witness.labels(cluster, host)[POOL_LABEL] == "south"
        assert "--nodepool-name=south" in witness.hubs(host)[0].arguments
        site.assert_hub(host)
    cluster.delete(agent)

    run = api.run("revert", host.name)
    site.assert_plain(host)
    assert autonomy(cluster, host) == {}
    assert any(f"{POOL_LABEL}=north stays" in one for one in run["warnings"]) == site.keeps_pools


@pytest.mark.releases("real-v1.7")
def test_a_conversion_by_yurt_manager_is_not_raced(site):
    api, cluster, host = site.api, site.cluster, site.joined()
    api.run("create-pool", cluster="lab", params={"name": "theirs"})
    as_admin = ("label", "node", host.name, f"{EDGE_LABEL}=true", f"{POOL_LABEL}=theirs")
    assert not cluster.kubectl(*as_admin, check=False), "the webhook is not at work"
    cluster.kubectl("label", "node", host.name, f"{POOL_LABEL}=theirs")
    job = ("job", f"node-servant-conversion-{host.name}", "-n", "kube-system")
    wait_until(lambda: cluster.get(*job), "yurt-manager's Job")

    for workflow, params in (("convert", {"pool": "theirs"}), ("revert", {})):
        run = api.run(workflow, host.name, params=params, state="failed")
        assert ("yurt-manager is converting" in run["error"], run["changed"]) == (True, False)
    cluster.kubectl("label", "node", host.name, f"{POOL_LABEL}-")
    cluster.kubectl("delete", *job, "--wait=false")


@pytest.mark.releases("real", "v1.7")
def test_a_convert_is_rolled_back_even_where_the_pool_must_stay(site):
    host = site.joined()
    run = site.api.run("convert", host.name, params={"pool": f"pool-of-{host.name}"})
    site.api.roll_back(run["id"])
    site.assert_plain(host)
