import signal

import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import step

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def database_on(cluster, host, request):
    cluster.apply(witness.workload("StatefulSet", "database", host, tolerations=[]))
    request.addfinalizer(lambda: cluster.kubectl("delete", "statefulset", "database", "--wait=false"))
    (pod,) = wait_until(lambda: witness.ready_pods(cluster, "database"), "the database")
    return pod["metadata"]["uid"]


def assert_took_over(cluster, spare, name, pod_before):
    assert cluster.get("node", name)["status"]["nodeInfo"]["bootID"] == witness.boot_id(spare)
    assert not cluster.get("node", name)["spec"].get("taints")
    (pod,) = wait_until(lambda: witness.ready_pods(cluster, "database"), "the database to return")
    assert (pod["metadata"]["uid"] != pod_before, pod["status"]["hostIP"]) == (True, spare.address)


def test_an_edge_node_is_replaced_only_once_it_is_off(open_site, cluster, request):
    site, yard = open_site("embedded", LEASE_SECONDS=4)
    api, spare = yard.api, yard.host()
    old = yard.joined(mode="edge", pool="replaced", labels={"rack": "a1"}, verify=False)
    pod, params = database_on(cluster, old, request), {"spare": spare.name, "confirm": old.name}
    cluster.kubectl("label", "node", old.name, "by-hand=yes")

    assert "answers over SSH" in api.run("replace", old.name, params=params, state="failed")["error"]
    with yard.without_ssh_to(old):
        assert (
            "still sending heartbeats" in api.run("replace", old.name, params=params, state="failed")["error"]
        )
    assert cluster.get("pod", "database-0")["metadata"]["uid"] == pod

    old.power_off()
    with yard.without_ssh_to(spare):
        assert not api.run("replace", old.name, params=params, state="failed")["changed"]
    spare.sh("systemd-run --unit squatter systemd-socket-activate --listen 10250 true")
    refused = api.run("replace", old.name, params=params, state="failed")
    assert ("10250" in refused["error"], refused["changed"]) == (True, False)
    spare.sh("systemctl stop squatter")
    plan = api.run("replace", old.name, params=params, plan=True)
    assert ("by-hand" in " ".join(plan["warnings"]), "a1" in step(plan, "record")["diff"]) == (True, True)
    assert [bool(step(plan, name)["changes"]) for name in ("install-kubelet", "kubeadm-join")] == [
        False,
        True,
    ]
    assert (
        "default/database-0"
        in next(one for one in plan["steps"] if one["name"].startswith("free-pods"))["diff"]
    )
    for point in ("free-pods.after", "delete-node.after", "take-identity.after", "kubeadm-join.during"):
        site.arm(f"replace.{point}", signal.SIGKILL)
    _, kills = site.see_through(api, api.start("replace", from_plan=plan["id"]))

    assert kills == 4
    assert_took_over(cluster, spare, old.name, pod)
    wanted = {"rack": "a1", witness.EDGE_LABEL: "true", witness.POOL_LABEL: "replaced"}
    assert witness.labels(cluster, old).items() >= wanted.items()
    assert witness.goes_through_hub(spare)
    assert [api.get(f"nodes/{host.name}/")["cluster"] for host in (old, spare)] == [None, "lab"]
    assert not api.run("check", spare.name)["changed"]


def test_a_failing_machine_is_drained_and_fenced_by_its_bmc(rack, cluster, request):
    api, old, spare = rack.api, rack.machine(), rack.machine()
    rack.sync()
    rack.run("provision", old, labels={"rack": "a1"}, verify=False)
    pod = database_on(cluster, old.host, request)

    old.bmc_fails = True
    plan = api.run("replace", old.name, params={"machine": spare.name}, plan=True)
    assert {"fence", "erase-disk"} <= {change["kind"] for one in plan["steps"] for change in one["changes"]}
    failed = api.run("replace", from_plan=plan["id"], state="failed")
    assert (f"confirm set to {old.name}" in failed["error"], spare.events) == (True, [])
    assert step(failed, "claim")["state"] == "skipped"
    assert cluster.get("node", old.name)

    old.bmc_fails = False
    api.finish(api.steer(failed["id"], "resume"))
    assert old.state == "off"
    assert_took_over(cluster, spare.host, old.name, pod)
    assert witness.labels(cluster, old)["rack"] == "a1"
    for machine in (old, spare):
        rack.stack.assert_is_disarmed(machine.name)
