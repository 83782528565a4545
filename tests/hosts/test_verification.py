"""A run succeeds only if the node runs pods, and `check` says why a node does not."""

from contextlib import contextmanager

import pytest

from tests.lab import PAUSE_IMAGE, wait_until
from tests.support import aging, witness
from tests.support.api import step

NETWORK = "/etc/cni/net.d/10-lab.conflist"


def pods_on(cluster, host):
    return cluster.get("pods", None, "-A", f"--field-selector=spec.nodeName={host.name}")["items"]


def findings(yard, host):
    assert yard.api.run("check", host.name)["changed"]
    return {
        one["aspect"]: one["diff"] for one in yard.api.get("drift/")["results"] if one["node"] == host.name
    }


@contextmanager
def pods_forbidden_on(cluster, host):
    api, name = "admissionregistration.k8s.io/v1", {"name": f"no-pods-on-{host.name}"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    validation = {"expression": f"object.spec.?nodeName.orValue('') != '{host.name}'", "message": "Not here"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    binding = {"policyName": name["name"], "validationActions": ["Deny"]}
    objects = [
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": name, "spec": policy},
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": name, "spec": binding},
    ]
    cluster.apply(*objects)
    try:
        yield
    finally:
        cluster.delete(*objects)


def test_a_join_ends_with_a_pod_that_ran_and_is_gone(yard, cluster):
    host = yard.host()
    plan = yard.api.run("join", host.name, cluster="lab", plan=True)
    assert "kube-system/nodeyard-test-" in step(plan, "test-pod")["diff"]

    with pods_forbidden_on(cluster, host):
        unproven = yard.api.run("join", from_plan=plan["id"])
    assert "has not verified that" in step(unproven, "test-pod")["warning"]
    assert "Not here" in step(unproven, "test-pod")["warning"]

    def proven():
        run = yard.api.run("join", host.name)
        return not step(run, "test-pod")["warning"] and run

    run = wait_until(proven, "the policy to lapse")
    assert not run["changed"]
    assert f"ran {PAUSE_IMAGE} with the address 10.244.{host.number}." in yard.api.log(run["id"], "test-pod")
    assert (pods_on(cluster, host), witness.pause_processes(host)) == ([], 0)


@pytest.mark.slow
def test_a_ready_node_that_starts_no_pod_fails_in_the_runtimes_words(yard, cluster):
    host = yard.host()
    host.sh(f"cp {NETWORK} /root/; sed -i 's|10.244.{host.number}.0/24|10.244.{host.number}.0/31|' {NETWORK}")

    failed = yard.api.run("join", host.name, cluster="lab", state="failed", params={"timeout": 900})

    assert witness.is_ready(cluster.get("node", host.name))
    assert f"The test pod cannot start on {host.name}" in failed["error"]
    assert "too small to allocate from" in failed["error"]
    assert pods_on(cluster, host) == []
    cluster.apply(witness.workload("DaemonSet", host.name, host))
    try:
        wait_until(
            lambda: "SandBox" in cluster.kubectl("describe", "pods", f"-lapp={host.name}"), "its event"
        )
        assert "too small to allocate from" in findings(yard, host)["pods"]
        host.sh(f"cp /root/10-lab.conflist {NETWORK}")
        yard.api.finish(yard.api.steer(failed["id"], "resume"))
        assert yard.api.get("drift/")["results"] == []
    finally:
        cluster.kubectl("delete", "daemonset", host.name)


@pytest.mark.slow
def test_a_kubelet_that_the_api_server_cannot_reach_fails_the_run(yard, cluster):
    host = yard.host()
    host.sh("iptables -A INPUT -i eth0 -p tcp --dport 10250 -j DROP")

    failed = yard.api.run("join", host.name, cluster="lab", state="failed")

    assert f"cannot reach the kubelet of {host.name} at {host.address}" in failed["error"]
    assert "test-pod" not in [
        one["name"] for one in yard.api.run("join", host.name, params={"verify": False})["steps"]
    ]
    host.sh("iptables -F INPUT")
    yard.api.run("join", host.name)


@pytest.mark.slow
def test_configure_moves_a_node_to_an_address_that_the_api_server_reaches(yard, cluster):
    host, closed = yard.host(), yard.lab.spare_address()
    host.sh(f"ip address add {closed}/32 dev eth0; iptables -A INPUT -i eth0 -d {closed} -j DROP")
    failed = yard.api.run("join", host.name, cluster="lab", params={"node_ip": closed}, state="failed")
    assert f"cannot reach the kubelet of {host.name} at {closed}" in failed["error"]
    assert "`configure`" in failed["error"]

    yard.api.change("nodes", host.name, node_ip=host.address)
    yard.api.run("configure", host.name)

    addresses = cluster.get("node", host.name)["status"]["addresses"]
    assert [one["address"] for one in addresses if one["type"] == "InternalIP"] == [host.address]
    assert cluster.kubectl("get", "--raw", f"/api/v1/nodes/{host.name}/proxy/healthz") == "ok"


@pytest.mark.slow
def test_check_gives_the_cause(yard, cluster, mirror):
    host = yard.joined()

    def cause():
        run = yard.api.run("check", host.name)
        assert run["changed"]
        assert yard.api.get(f"nodes/{host.name}/")["ready_message"] in step(run, "readiness")["warning"]
        return step(run, "readiness")["diff"]

    def until_not_ready():
        wait_until(lambda: not witness.is_ready(cluster.get("node", host.name)), "the node to be NotReady")

    host.sh("mv /usr/lib/cni/ptp /usr/lib/cni/loopback /root/")
    assert (
        "looks for CNI plugins in /usr/lib/cni, and does not find loopback, ptp"
        in findings(yard, host)["pods"]
    )
    mirror.add_runtime()
    yard.api.run("repair", host.name)
    assert not yard.api.run("check", host.name)["changed"]

    host.sh("mv /usr/sbin/runc /root/")
    assert "starts every container with runc, which the host does not have" in findings(yard, host)["pods"]
    assert "with runc" in yard.api.run("repair", host.name, state="failed")["error"]
    host.sh(f"mv /root/runc /usr/sbin/; ctr -n k8s.io images remove {PAUSE_IMAGE}")
    assert f"does not have its pause image, {PAUSE_IMAGE}" in findings(yard, host)["pods"]
    host.sh("ctr -n k8s.io images import /opt/lab/pause.tar")

    host.write("/etc/cni/net.d/00-old.conflist", '{"cniVersion": "0.4.0", "plug')
    host.sh("systemctl restart containerd")
    until_not_ready()
    assert "/etc/cni/net.d/00-old.conflist, which is not valid" in cause()
    host.sh(f"rm /etc/cni/net.d/00-old.conflist; mv {NETWORK} /root/")
    assert f"{host.name} has no CNI configuration, and no DaemonSet" in cause()
    host.sh(f"mv /root/10-lab.conflist {NETWORK}")

    host.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--no-such-flag\n")
    host.sh("systemctl restart kubelet")
    wait_until(lambda: "activating" in witness.unit(host, "kubelet"), "the kubelet to exit")
    assert "kubelet.service keeps exiting" in (said := cause())
    assert "unknown flag: --no-such-flag" in said.splitlines()[0]
    host.sh("rm /etc/default/kubelet; systemctl stop containerd kubelet")
    assert f"containerd.service is not running on {host.name}" in cause()

    host.sh("systemctl mask containerd")
    assert "systemctl unmask containerd" in cause()
    assert "systemctl unmask containerd" in yard.api.run("repair", host.name, state="failed")["error"]

    host.sh(
        "mount -t tmpfs -o size=64k full /var/log; systemctl unmask containerd; systemctl start containerd"
    )
    assert f"The file system /var/log on {host.name} is full" in cause()
    host.sh("umount --lazy /var/log; systemctl start kubelet")

    cluster.wait_until_ready(host.name)
    with cluster.close_api_to(host.address):
        until_not_ready()
        assert f"{host.name} cannot connect to the API server at {cluster.endpoint}" in cause()
        ca_key = cluster.control_plane.read(f"{aging.PKI}/ca.key")
        aging.age(host, "/var/lib/kubelet/pki/kubelet-client-current.pem", ca_key, days=-1)
        assert f"The client certificate of the kubelet on {host.name} expired" in cause()
