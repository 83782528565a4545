"""Neither a run nor a check reports success for a value that is not in effect on the host."""

import pytest

from tests.hosts.test_drift import CONFIG, check, drift
from tests.lab import wait_until
from tests.support import witness
from tests.support.runs import refused

SCHEDULER = "/etc/kubernetes/manifests/kube-scheduler.yaml"
API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"
ETCD = "/etc/kubernetes/manifests/etcd.yaml"
pytestmark = pytest.mark.slow


def capacity(cluster, host):
    return cluster.get("node", host.name)["status"]["capacity"]["pods"]


def command_line(host, program):
    return host.sh(f"pgrep -ax {program}", check=False)


def test_a_kubelet_setting_is_drift_until_it_is_in_effect(yard):
    api, cluster, host = yard.api, yard.cluster, yard.joined()
    run = refused(yard, host, params={"kubelet_args": {"max-pods": "50"}})
    assert "--max-pods=50 is desired" in run["error"]
    assert (api.get(f"nodes/{host.name}/")["kubelet_args"], capacity(cluster, host)) == ({}, "110")

    with yard.cluster_setting(kubelet_args={"max-pods": "50"}):
        assert "--max-pods=50 is desired" in check(api, host)["kubelet-settings"]
        host.sh(f"sleep 1; echo 'maxPods: 77' >>{CONFIG}; systemctl disable --quiet containerd")
        assert "has not read yet, has --max-pods=77" in check(api, host)["kubelet-settings"]
        api.run("repair", from_plan=api.run("repair", host.name, plan=True)["id"])
        assert witness.unit(host, "containerd") == "enabled active"
        wait_until(lambda: capacity(cluster, host) == "50", "the setting to be in effect")
        assert drift(api, host) == {}


def test_a_kubelet_setting_that_the_host_overrides_is_reported_and_not_applied(yard):
    api, host = yard.api, yard.joined()
    host.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=77\n")
    host.sh("systemctl restart kubelet")
    api.run("accept-drift", host.name)
    api.change("nodes", host.name, kubelet_args={"max-pods": "50"})
    assert "/etc/default/kubelet sets --max-pods=77" in check(api, host)["kubelet-settings"]
    assert "would override --max-pods=50" in refused(yard, host, workflow="configure")["error"]
    assert any("cannot fix a difference" in warning for warning in api.run("repair", host.name)["warnings"])


def test_a_node_joins_with_its_own_mode_and_pool(yard):
    host = yard.host({"mode": "edge", "pool": "shop", "cluster": "lab"})
    assert "Not joined yet" in yard.api.run("check", host.name)["warnings"][0]
    yard.api.run("join", host.name)
    witness.assert_openyurt_node(yard.cluster, host, pool="shop")


def test_a_mirror_that_the_hosts_own_file_overrides_is_drift(yard):
    host, path = yard.joined(), "/etc/containerd/certs.d/registry.example/hosts.toml"
    host.sh("mkdir -p /etc/containerd/certs.d/registry.example")
    host.write(path, '[host."https://own.example"]\n')
    with yard.cluster_setting(registry_mirrors={"registry.example": "https://mirror.example"}):
        assert path in check(yard.api, host)["mirrors"]


def test_accepted_drift_can_be_taken_back(yard):
    api, cluster, host = yard.api, yard.cluster, yard.joined(labels={"rack": "a1"})
    config = host.read(CONFIG)
    host.sh(f"echo 'maxPods: 7' >>{CONFIG}; systemctl disable --quiet containerd")
    cluster.kubectl("label", "node", host.name, "rack=b2", "--overwrite")
    found = check(api, host)
    plan, accepted = api.run("repair", host.name, plan=True), api.run("accept-drift", host.name)
    outdated = api.run("repair", from_plan=plan["id"], state="failed")
    assert "was edited or drift was accepted" in outdated["error"]
    api.roll_back(accepted["id"])
    assert (drift(api, host), api.get(f"nodes/{host.name}/")["labels"]) == (found, {"rack": "a1"})

    api.run("repair", host.name)
    assert (host.read(CONFIG), witness.labels(cluster, host)["rack"]) == (config, "a1")

    host.sh("systemctl disable --quiet containerd")
    api.run("accept-drift", host.name)
    (noted,) = api.get(f"drift/?node__name={host.name}")["results"]
    assert not api.expect(200, "POST", f"drift/{noted['id']}/unaccept/")["accepted"]
    api.expect(409, "POST", f"drift/{noted['id']}/unaccept/")
    api.run("repair", host.name)
    assert witness.unit(host, "containerd") == "enabled active"

    host.sh("kubeadm reset --force")
    api.roll_back(api.run("accept-drift", host.name)["id"])
    assert (api.get(f"nodes/{host.name}/")["cluster"], drift(api, host).keys()) == ("lab", {"membership"})


def test_a_flag_is_shown_and_a_secret_is_compared_without_being_shown(yard):
    api, host = yard.api, yard.joined()
    flags = "KUBELET_EXTRA_ARGS=--authorization-mode={} --vault-password {}\n"
    host.write("/etc/default/kubelet", flags.format("Webhook", "first-s3cr3t"))
    api.run("accept-drift", host.name)
    host.write("/etc/default/kubelet", flags.format("AlwaysAllow", "first-s3cr3t"))
    diff = check(api, host)["kubelet-files"]
    assert ("=AlwaysAllow" in diff, "=Webhook" in diff) == (True, True)

    host.write("/etc/default/kubelet", flags.format("Webhook", "second-s3cr3t"))
    plan = api.run("accept-drift", host.name, plan=True)
    host.write("/etc/default/kubelet", flags.format("Webhook", "third-s3cr3t"))
    assert "The plan is out of date" in api.run("accept-drift", from_plan=plan["id"], state="failed")["error"]
    assert not any("s3cr3t" in answer for answer in api.answers)


def test_edited_manifests_are_drift_and_only_the_safe_ones_are_repaired(yard):
    api, plane = yard.api, yard.cluster.control_plane
    assert check(api, plane) == {}
    before = {path: plane.read(path) for path in (SCHEDULER, API_SERVER, ETCD)}
    try:
        plane.sh(f"sed -i '/^ *- kube-scheduler$/a\\    - --v=3' {SCHEDULER}")
        wait_until(lambda: "--v=3" in command_line(plane, "kube-scheduler"), "the scheduler to restart")
        plane.write(ETCD, before[ETCD] + b"# mine\n", 0o600)
        diff = check(api, plane)["manifests"]
        assert ("-    - --v=3" in diff, "-# mine" in diff) == (True, True)

        api.run("repair", from_plan=api.run("repair", plane.name, plan=True)["id"])
        assert plane.read(SCHEDULER) == before[SCHEDULER]
        assert "--v=3" not in (running := command_line(plane, "kube-scheduler"))
        assert "--kubeconfig" in running
        assert b"# mine" in plane.read(ETCD)
        assert "by hand" in drift(api, plane)["manifests"]
        plane.write(ETCD, before[ETCD], 0o600)

        plane.sh(f"sed -i 's/\\(image: .*\\)/\\1-mine/' {SCHEDULER}")
        assert not api.run("repair", plane.name)["changed"]
        plane.write(SCHEDULER, before[SCHEDULER], 0o600)

        plane.sh(f"rm {API_SERVER}")
        wait_until(lambda: not command_line(plane, "kube-apiserver"), "the API server to stop")
        api.run("repair", plane.name, params={"host_only": True})
        assert yard.cluster.get("node", plane.name)
        assert check(api, plane) == {}
    finally:
        for path, text in before.items():
            plane.write(path, text, 0o600)
