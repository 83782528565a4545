import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import step


@pytest.fixture
def objects(cluster):
    """Applies objects to the cluster, and deletes them after the test."""
    applied = []

    def apply(*new):
        applied.extend(new)
        cluster.apply(*new)

    yield apply
    for one in applied:
        cluster.kubectl("delete", one["kind"], one["metadata"]["name"], "--wait=false", "--ignore-not-found")


def budget(name, **spec):
    spec["selector"] = {"matchExpressions": [{"key": "app", "operator": "In", "values": [name]}]}
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": spec,
    }


@pytest.mark.slow
def test_a_disruption_budget_is_named_and_only_force_goes_on(yard, cluster, objects):
    api, host = yard.api, yard.joined()
    name = f"{host.name}-db"
    # Without tolerations, so that a replacement does not land on the cordoned node.
    objects(witness.workload("Deployment", name, host, tolerations=[]), budget(name, minAvailable=1))
    wait_until(
        lambda: cluster.get("pdb", name)["status"]["currentHealthy"] == 1, "the budget to count its pod"
    )
    (pod,) = witness.ready_pods(cluster, name)
    pod_name = pod["metadata"]["name"]
    blocks = f"PodDisruptionBudget default/{name} does not allow the eviction of default/{pod_name}"

    # As it is, it can never allow the eviction: nothing is changed at all.
    run = api.run("reset", host.name, state="failed")
    assert (blocks in run["error"], run["changed"]) == (True, False)

    # With a second replica on its way it might: the drain waits, gives up, and can be rolled back.
    cluster.kubectl("taint", "node", host.name, "full:NoSchedule")
    cluster.kubectl("scale", "deployment", name, "--replicas=2")
    wait_until(lambda: cluster.get("pdb", name)["status"]["expectedPods"] == 2, "the budget to expect two")
    run = api.run("reset", host.name, params={"timeout": 5}, state="failed")
    assert (blocks in run["error"], run["problems"][0]["step"]) == (True, "drain")
    assert [one["metadata"]["uid"] for one in witness.ready_pods(cluster, name)] == [pod["metadata"]["uid"]]
    assert witness.is_ready(cluster.get("node", host.name))

    rollback = api.finish(api.steer(run["id"], "rollback"))
    assert rollback["warnings"] == ["Not undone: Drain the node."]
    assert "unschedulable" not in cluster.get("node", host.name)["spec"]

    forced = api.run("reset", host.name, params={"force": True})
    assert "by force" in api.log(forced["id"], "drain")
    witness.assert_has_left(cluster, host)


@pytest.mark.slow
def test_a_daemonsets_pod_is_stopped_and_its_configuration_is_no_data(yard, cluster, objects):
    host = yard.joined()
    name = f"{host.name}-agent"
    volumes = [
        {"name": "config", "configMap": {"name": "kube-root-ca.crt"}},
        {"name": "scratch", "emptyDir": {"medium": "Memory"}},
    ]
    mounts = [
        {"name": "config", "mountPath": "/ca.crt", "subPath": "ca.crt"},
        {"name": "scratch", "mountPath": "/scratch"},
    ]
    objects(witness.workload("Deployment", f"{name}-that-tolerates-a-cordon", host))
    wait_until(lambda: witness.ready_pods(cluster, f"{name}-that-tolerates-a-cordon"), "the Deployment's pod")
    objects(witness.workload("DaemonSet", name, host, volumes=volumes, container={"volumeMounts": mounts}))
    wait_until(lambda: witness.ready_pods(cluster, name), "the DaemonSet's pod")
    assert witness.pause_processes(host) == 4
    assert "volume-subpaths" in host.sh("cat /proc/self/mountinfo")

    yard.enter(host, name="twin", kubernetes_name=host.name)
    refused = yard.api.run("reset", "twin", cluster="lab", state="failed")
    assert (f"Run `reset` on {host.name} instead" in refused["error"], refused["changed"]) == (True, False)

    run = yard.api.run("reset", host.name)

    assert f"Stop the pod default/{name}" in step(run, "kubeadm-reset")["diff"]
    witness.assert_has_left(cluster, host)
    assert witness.ready_pods(cluster, name) == []


@pytest.mark.slow
def test_a_mounted_data_volume_stops_the_reset(yard, cluster):
    api, host = yard.api, yard.host()
    host.sh("mkdir /var/big-disk; ln -s /var/big-disk /var/lib/kubelet")  # mounts then go by another path
    api.run("join", host.name, cluster="lab")
    pod = witness.start_pod(cluster, host, "pod")
    orphan = "/var/lib/kubelet/plugins/kubernetes.io/csi/ceph/global mount"
    host.sh(
        f"mkdir -p /var/data '{orphan}'; echo precious >/var/data/marker; mount --bind /var/data '{orphan}'"
    )

    run = api.run("reset", host.name, params={"force": True}, state="failed")
    assert (orphan in run["error"], run["changed"]) == (True, False)

    # One of a pod that the drain evicts, whose driver then fails to unmount it.
    uid = cluster.get("pod", pod)["metadata"]["uid"]
    stuck = f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~csi/pv/mount"
    host.sh(f"umount '{orphan}'; mkdir -p {stuck}; mount --bind /var/data {stuck}")
    run_id = api.start("reset", host.name, params={"timeout": 15})
    api.until(run_id, lambda run: step(run, "drain")["changed"])
    cluster.kubectl("delete", "pod", pod, "--force", "--ignore-not-found")
    run = api.finish(run_id, "failed")
    assert (stuck in run["error"], run["problems"][0]["step"]) == (True, "volumes-released")

    # Someone unmounts it, but has let pods back in the meantime: a resume drains again.
    cluster.kubectl("uncordon", host.name)
    latecomer = witness.start_pod(cluster, host, "latecomer")
    assert stuck in api.finish(api.steer(run_id, "resume"), "failed")["error"]
    host.sh(f"umount {stuck}")
    api.finish(api.steer(run_id, "resume"))
    assert f"Evicted default/{latecomer}" in api.log(run_id, "drain")
    witness.assert_has_left(cluster, host)
    assert host.read("/var/data/marker") == b"precious\n"


@pytest.mark.slow
def test_an_etcd_on_the_host_is_never_harmed(yard, cluster):
    api, host = yard.api, yard.joined()
    host.sh("systemctl start etcd; etcdctl put precious yes; touch /var/lib/etcd/marker")
    process = host.sh("pgrep -x etcd")

    host.write("/etc/kubernetes/manifests/store.yaml", "spec:\n  containers:\n  - command:\n    - etcd\n")
    host.write("/etc/kubernetes/pki/store/server.key", "key")
    host.sh("echo ETCD_KEY_FILE=/etc/kubernetes/pki/store/server.key >>/etc/default/etcd")
    run = api.run("reset", host.name, params={"force": True}, state="failed")
    static_pod, keys = (problem["cause"] for problem in run["problems"])
    assert "etcd as a static pod (/etc/kubernetes/manifests/store.yaml)" in static_pod
    assert "keeps files at /etc/kubernetes/pki/store/server.key" in keys
    assert not run["changed"]

    host.sh("rm /etc/kubernetes/manifests/store.yaml; sed -i /ETCD_KEY_FILE=/d /etc/default/etcd")
    api.run("reset", host.name)
    witness.assert_has_left(cluster, host)
    assert (host.sh("pgrep -x etcd"), host.exists("/var/lib/etcd/marker")) == (process, True)
    assert host.sh("systemctl restart etcd; etcdctl get precious --print-value-only") == "yes\n"


@pytest.mark.slow
def test_a_replacement_takes_the_name_of_a_dead_machine(yard, cluster):
    api, dead = yard.api, yard.joined()
    pod, gone = witness.start_pod(cluster, dead, "pod"), {"host_gone": True, "confirm": dead.name}
    untyped = api.request(
        "POST", "runs/", {"workflow": "reset", "nodes": [dead.name], "params": {"host_gone": True}}
    )
    assert (untyped.status_code, untyped.json()["field"]) == (400, "params.confirm")
    alive = api.run("reset", dead.name, params=gone, state="failed")
    assert ("is still sending heartbeats" in alive["error"], alive["changed"]) == (True, False)

    dead.power_off()
    api.run("reset", dead.name, params=gone)
    assert (cluster.get("node", dead.name), cluster.get("pod", pod)) == (None, None)

    replacement = yard.host({"kubernetes_name": dead.name})
    api.run("join", replacement.name, cluster="lab")
    successor = cluster.get("node", dead.name)
    assert successor["status"]["nodeInfo"]["machineID"] == replacement.sh("cat /etc/machine-id").strip()

    # Neither a repeat, nor cleaning the old machine if it comes back, touches the successor.
    assert not api.run("reset", dead.name, cluster="lab", params=gone)["changed"]
    dead.power_on()
    old_machine = dead.sh("cat /etc/machine-id").strip()
    wait_until(
        lambda: cluster.get("node", dead.name)["status"]["nodeInfo"]["machineID"] == old_machine,
        "the old kubelet to write into its successor's Node",
    )
    api.run("reset", dead.name, cluster="lab")
    assert not dead.exists("/etc/kubernetes/kubelet.conf")
    now = cluster.get("node", dead.name)
    assert (now["metadata"]["uid"], now["spec"].get("unschedulable")) == (successor["metadata"]["uid"], None)


def test_a_control_plane_is_not_reset(yard, cluster):
    yard.enter(cluster.control_plane, name="disguised", kubernetes_name=cluster.control_plane.name)
    run = yard.api.run("reset", "disguised", cluster="lab", state="failed")
    assert ("is a control-plane node" in run["error"], run["changed"]) == (True, False)
    yard.api.expect(204, "DELETE", "nodes/disguised/")
