"""Reboots of workers, under each drain policy."""

import pytest

from tests.lab import wait_until
from tests.support import witness, workloads
from tests.support.api import step
from tests.support.runs import refused
from tests.support.witness import boot_id, is_cordoned

pytestmark = pytest.mark.slow


def test_workers_go_one_by_one_within_a_budget(yard, request):
    api, cluster = yard.api, yard.cluster
    hosts = [yard.joined(labels={"batch": "yes"}, mode=mode) for mode in ("plain", "edge")]
    workloads.deploy(cluster, "rebooted", 2, 1, nodeSelector={"batch": "yes"})
    request.addfinalizer(lambda: cluster.kubectl("delete", "deployment,pdb", "rebooted"))
    boots = [boot_id(host) for host in hosts]

    with workloads.ReadyPods(cluster, "rebooted") as pods:
        plan = api.run("reboot", selector="batch=yes", plan=True)
        assert [boot_id(host) for host in hosts] == boots
        api.finish(api.start("reboot", from_plan=plan["id"]), seconds=400)

    assert min(pods.counts) == 1
    for host, before in zip(hosts, boots, strict=True):
        assert before != boot_id(host) == cluster.get("node", host.name)["status"]["nodeInfo"]["bootID"]
        assert host.sh("journalctl --list-boots --quiet | wc -l").strip() == "2"
        assert not is_cordoned(cluster, host)
    witness.assert_openyurt_node(cluster, hosts[1])


def test_a_one_node_site_keeps_its_pods_once_its_pool_says_so(yard, request):
    api, cluster, host = yard.api, yard.cluster, yard.joined(mode="edge", pool="kiosk")
    workloads.deploy(cluster, "kiosk", 2, 1, nodeSelector={witness.POOL_LABEL: "kiosk"})
    request.addfinalizer(lambda: cluster.kubectl("delete", "deployment,pdb", "kiosk"))
    pods, before = {pod["metadata"]["uid"] for pod in witness.ready_pods(cluster, "kiosk")}, boot_id(host)
    host.sh("systemctl disable --quiet yurthub")

    error = refused(yard, host, workflow="reboot")["error"]
    assert "any other node, and evicting it would violate the PodDisruptionBudget default/kiosk" in error
    assert "yurthub on" in error
    host.sh("systemctl enable --quiet yurthub")
    cluster.kubectl("cordon", host.name)

    with yard.cluster_setting(drain_policies={"kiosk": "skip"}):
        run = api.run("reboot", host.name)

    assert step(run, "drain")["diff"].count("no other node can run it") == 2
    assert boot_id(host) != before
    assert is_cordoned(cluster, host)
    assert {
        pod["metadata"]["uid"] for pod in cluster.get("pods", None, "--selector=app=kiosk")["items"]
    } == pods


def test_a_batch_stops_at_a_host_that_stays_away_and_resumes_there(yard):
    api, cluster = yard.api, yard.cluster
    first, second = yard.joined(), yard.joined()
    boots = boot_id(first), boot_id(second)
    first.sh("systemctl disable --quiet ssh; systemctl mask --quiet ssh.socket")

    run = api.run("reboot", first.name, second.name, params={"boot_timeout": 30}, state="failed")

    assert [one["state"] for one in api.children(run).values()] == ["failed", "cancelled"]
    assert (is_cordoned(cluster, first), boot_id(second)) == (True, boots[1])
    rebooted = wait_until(
        lambda: first.sh("systemctl start ssh && cat /proc/sys/kernel/random/boot_id", check=False).strip(),
        "its boot",
    )
    assert rebooted != boots[0]

    api.finish(api.steer(run["id"], "resume"))
    assert (boot_id(first), boot_id(second) != boots[1]) == (rebooted, True)
    assert (is_cordoned(cluster, first), is_cordoned(cluster, second)) == (False, False)


def test_a_new_machine_id_does_not_pass_for_nothing_to_drain(yard, request):
    api, cluster, host = yard.api, yard.cluster, yard.joined(labels={"cloned": "yes"})
    workloads.deploy(cluster, "guarded", 1, 1, nodeSelector={"cloned": "yes"})
    request.addfinalizer(lambda: cluster.kubectl("delete", "deployment,pdb", "guarded"))
    (pod,), before = witness.ready_pods(cluster, "guarded"), boot_id(host)
    host.sh("umount /etc/machine-id || true; tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id")

    assert "PodDisruptionBudget default/guarded" in api.run("reboot", host.name, state="failed")["error"]

    # With neither id to go by, the Node may be another machine's.
    host.sh("systemctl stop kubelet")
    other_boot = '{"status": {"nodeInfo": {"bootID": "another"}}}'
    cluster.kubectl("patch", "node", host.name, "--subresource=status", "--patch", other_boot)
    for policy in ("evict", "skip", "force"):
        assert (
            "may be running on another machine"
            in api.run("reboot", host.name, params={"drain": policy}, state="failed")["error"]
        )
    assert (boot_id(host), witness.pause_processes(host)) == (before, 2)
    assert "deletionTimestamp" not in cluster.get("pod", pod["metadata"]["name"])["metadata"]
