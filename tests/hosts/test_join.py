import hashlib
import tomllib

import pytest

from tests.conftest import KUBERNETES
from tests.lab import LabError, binaries, wait_until
from tests.support import witness
from tests.support.api import changed_steps, step


@pytest.mark.slow
def test_a_host_with_nothing_but_ssh_joins_while_the_api_port_is_closed(yard, cluster, mirror):
    host = yard.host(minimal=True, fields={"name": "minimal", "kubernetes_name": "minimal.example.com"})
    assert (
        host.sh(
            "for one in python3 python curl wget kubectl kubeadm kubelet; do command -v $one || true; done"
        )
        == ""
    )

    with cluster.close_api_to_this_machine():
        run = yard.api.run("join", "minimal", cluster="lab")

    assert witness.is_ready(cluster.get("node", "minimal.example.com"))
    assert witness.unit(host, "kubelet") == "enabled active"
    for program in ("kubeadm", "kubelet"):
        expected = hashlib.sha256((binaries(KUBERNETES) / program).read_bytes()).hexdigest()
        assert host.sh(f"sha256sum /usr/bin/{program}").split()[0] == expected

    downloads = len(mirror.requests)
    assert {"install-kubeadm", "kubelet-unit"} < set(changed_steps(run))
    rollback = yard.api.roll_back(run["id"])
    assert rollback["warnings"] == []
    assert cluster.get("node", "minimal.example.com") is None
    assert (
        host.sh("ls /usr/bin/kube* /etc/systemd/system/kubelet* /etc/sysctl.d/*nodeyard* 2>/dev/null || true")
        == ""
    )
    assert yard.api.get("nodes/minimal/")["cluster"] is None

    yard.api.run("join", "minimal", cluster="lab", plan=True)
    assert len(mirror.requests) == downloads
    yard.api.expect(204, "DELETE", "nodes/minimal/")


@pytest.mark.slow
def test_labels_taints_and_arguments_reach_the_node(yard, cluster):
    host = yard.host({"name": "spare", "labels": {"rack": "no"}, "kubelet_args": {"max-pods": "42"}})
    yard.api.change("nodes", "spare", name=host.name)  # its Node must get the new name
    params = {
        # A kubelet that is given the first of these exits.
        "labels": {"node-role.kubernetes.io/worker": "", "topology.kubernetes.io/zone": "1e3"},
        "taints": ["dedicated=gpu:NoSchedule"],
        "node_ip": host.address,
        "provider_id": "tinkerbell://default/one",
    }
    with yard.cluster_setting(
        kubelet_args={"max-pods": "7", "eviction-soft-grace-period": "memory.available=1m"}
    ):
        yard.api.run("join", host.name, cluster="lab", params=params)

    node, arguments = cluster.get("node", host.name), witness.kubelet_arguments(host)
    assert node["metadata"]["labels"].items() >= (params["labels"] | {"rack": "no"}).items()
    assert {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"} in node["spec"]["taints"]
    assert (node["spec"]["providerID"], node["status"]["capacity"]["pods"]) == (
        "tinkerbell://default/one",
        "42",
    )
    assert {f"--node-ip={host.address}", "--eviction-soft-grace-period=memory.available=1m"} < set(arguments)
    assert "--node-labels=rack=no,topology.kubernetes.io/zone=1e3" in arguments

    again = yard.api.run(
        "join", host.name, params={"labels": {"rack": "b"}, "taints": ["dedicated=cpu:NoSchedule"]}
    )
    assert changed_steps(again) == ["record", "labels-and-taints"]
    assert witness.labels(cluster, host)["rack"] == "b"
    taints = cluster.get("node", host.name)["spec"]["taints"]  # not-ready may linger for a few seconds
    assert [taint["value"] for taint in taints if taint["key"] == "dedicated"] == ["cpu"]


@pytest.mark.slow
def test_containerd_is_configured_and_enabled_and_keeps_the_users_settings(yard, cluster):
    host, path = yard.host(), "/etc/containerd/config.toml"
    theirs = host.read(path).decode().replace("SystemdCgroup = true", "SystemdCgroup = false # ours")
    host.write(path, 'disabled_plugins = ["io.containerd.grpc.v1.cri"]\n' + theirs)
    host.sh("systemctl disable --now containerd")

    yard.api.run("join", host.name, cluster="lab")

    assert witness.unit(host, "containerd") == "enabled active"
    assert host.read(path).decode() == "disabled_plugins = []\n" + theirs.replace(
        "false # ours", "true # ours"
    )
    assert tomllib.loads(host.sh("containerd config dump"))["disabled_plugins"] == []
    witness.start_pod(cluster, host, "pod")


@pytest.mark.slow
def test_a_failed_join_deletes_its_token_and_can_be_resumed(yard, cluster):
    host, tokens = yard.host(), witness.tokens(cluster)
    host.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=-1\n")  # rejected only at its start

    run = yard.api.run("join", host.name, cluster="lab", params={"timeout": 10}, state="failed")
    assert run["problems"][0]["step"] == "kubeadm-join"
    assert step(run, "delete-token")["changed"]
    assert witness.tokens(cluster) == tokens
    assert host.exists("/etc/kubernetes/pki/ca.crt")  # over which a plain second `kubeadm join` would trip

    host.sh("rm /etc/default/kubelet")
    resumed = yard.api.finish(yard.api.steer(run["id"], "resume"))
    witness.assert_plain_node(cluster, host)
    assert witness.tokens(cluster) == tokens
    attempts = {one["name"]: len(one["attempts"]) for one in resumed["steps"]}
    assert (attempts["kernel"], attempts["create-token"], attempts["kubeadm-join"]) == (1, 2, 2)
    assert {chunk["attempt"] for chunk in yard.api.chunks(run["id"]) if chunk["step"] == "kubeadm-join"} == {
        1,
        2,
    }


@pytest.mark.slow
def test_a_join_that_kubeadm_left_unfinished_gives_a_node_that_it_can_upgrade(yard, cluster):
    host = yard.host()
    # The real kubeadm, as if it had lost the API server just before its last request.
    annotation = "kubeadm.alpha.kubernetes.io/cri-socket"
    host.write(
        "/usr/local/bin/kubeadm",
        '#!/bin/sh -e\n/usr/bin/kubeadm "$@"\n[ "$1" != join ] || exit 1\n',
        0o755,
    )
    failed = yard.api.run("join", host.name, cluster="lab", state="failed")
    cluster.kubectl("annotate", "node", host.name, f"{annotation}-")
    # On a worker node, kubeadm reads the annotation from 1.34.
    host.write("/opt/kubeadm", (binaries("1.34.3") / "kubeadm").read_bytes(), 0o755)
    with pytest.raises(LabError, match="cri-socket"):
        host.sh("/opt/kubeadm upgrade node --dry-run")

    yard.api.finish(yard.api.steer(failed["id"], "resume"))

    host.sh("/opt/kubeadm upgrade node --dry-run")
    annotations = cluster.get("node", host.name)["metadata"]["annotations"]
    assert annotations[annotation].endswith("/run/containerd/containerd.sock")


@pytest.mark.slow
def test_a_stopped_controller_manager_is_named(yard, cluster):
    host, control_plane, tokens = yard.host(), cluster.control_plane, witness.tokens(cluster)
    manifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml"
    control_plane.sh(f"mv {manifest} /var/tmp/")
    try:
        wait_until(
            lambda: not control_plane.sh("pgrep -x kube-controller || true"), "the controller manager to end"
        )
        run = yard.api.run("join", host.name, cluster="lab", params={"timeout": 15}, state="failed")
    finally:
        control_plane.sh(f"mv /var/tmp/kube-controller-manager.yaml {manifest}")
    assert "has not issued it" in run["error"]
    assert "kube-controller-manager" in run["error"]
    assert witness.tokens(cluster) == tokens
    yard.api.run("join", host.name, cluster="lab")


@pytest.mark.slow
def test_a_run_stops_if_its_plan_no_longer_holds(yard, cluster):
    host = yard.joined()
    plan = yard.api.run("reset", host.name, plan=True)
    pod = witness.start_pod(cluster, host, "unplanned")

    run = yard.api.run("reset", from_plan=plan["id"], state="failed")

    assert "The plan is out of date" in run["error"]
    assert not run["changed"]
    assert witness.is_ready(cluster.get("pod", pod))
    assert "unschedulable" not in cluster.get("node", host.name)["spec"]


@pytest.mark.slow
def test_an_older_cluster_gets_its_own_version(hosts_only, lab, mirror):
    api, older = hosts_only.api, lab.cluster(version="1.31.4")
    mirror.add_kubernetes("1.31.4")
    hosts_only.enter(older.control_plane)
    name = api.run("adopt", older.control_plane.name)["cluster"]
    host = hosts_only.host(kubernetes=None)

    api.run("join", host.name, cluster=name)
    assert older.get("node", host.name)["status"]["nodeInfo"]["kubeletVersion"] == "v1.31.4"
    api.run("reset", host.name)
    witness.assert_has_left(older, host)
    older.control_plane.remove()
