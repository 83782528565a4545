import base64
import json

import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import changed_steps, step
from tests.support.witness import EDGE_LABEL, FLAGS, POOL_LABEL

BREAK_PROXY = "/run/yurthub-stand-in/break-proxy"
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null"
WIRING = (
    *(FLAGS, "/var/lib/openyurt/kubelet.conf", "/usr/local/bin/yurthub"),
    *("/etc/systemd/system/yurthub.service", "/etc/systemd/system/yurthub.service.d/10-yurthub.conf"),
)


@pytest.fixture
def label_rules(cluster):
    """The API server refuses what yurt-manager's webhook refuses, and what its controller would act on."""

    def has(which, label):
        return f"('{label}' in {which}.metadata.labels)"

    rules = [
        f"{has('object', EDGE_LABEL)} == {has('object', POOL_LABEL)}",
        f"{has('object', EDGE_LABEL)} == {has('oldObject', EDGE_LABEL)} || "
        "request.userInfo.username == 'system:node:' + object.metadata.name",
    ]
    nodes = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "openyurt-labels"}}
    policy = {
        "matchConstraints": {"resourceRules": [nodes]},
        "validations": [{"expression": rule} for rule in rules],
    }
    objects = (
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        common
        | {
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": "openyurt-labels", "validationActions": ["Deny"]},
        },
    )
    cluster.apply(*objects)
    as_admin = (
        "label",
        "node",
        cluster.control_plane.name,
        "--dry-run=server",
        f"{EDGE_LABEL}=true",
        f"{POOL_LABEL}=a",
    )
    wait_until(lambda: not cluster.kubectl(*as_admin, check=False), "the rules to hold")
    yield
    cluster.delete(*objects)


@pytest.mark.slow
def test_both_ways_to_an_edge_node_leave_the_same_files(yard, cluster, label_rules):
    at_once, in_two_steps = yard.joined(mode="edge", pool="shop"), yard.joined()
    yard.api.run("convert", in_two_steps.name, params={"pool": "shop"})

    def wiring(host):
        modes = host.sh(f"stat -c '%a %U' {' '.join(WIRING)}")
        return modes, [host.read(path).replace(host.name.encode(), b"NAME") for path in WIRING]

    assert wiring(at_once) == wiring(in_two_steps)
    for host in (at_once, in_two_steps):
        witness.assert_openyurt_node(cluster, host, pool="shop")
    assert not yard.api.run("convert", at_once.name)["changed"]
    assert not yard.api.run("join", in_two_steps.name, params={"mode": "edge"})["changed"]

    yard.api.run("revert", at_once.name)
    witness.assert_plain_node(cluster, at_once)
    yard.api.run("reset", in_two_steps.name)
    witness.assert_has_left(cluster, in_two_steps)


@pytest.mark.slow
def test_a_cloud_node_comes_back_after_a_power_cut(yard, cluster):
    host = yard.joined(mode="cloud")
    host.power_off()
    host.power_on()

    witness.start_pod(cluster, host, "pod")
    witness.assert_openyurt_node(cluster, host, "cloud")
    assert not yard.api.run("join", host.name, params={"mode": "cloud"})["changed"]
    assert yard.api.get(f"nodes/{host.name}/")["state"] == "cloud"


@pytest.mark.slow
def test_revert_keeps_what_others_changed_in_the_meantime(yard, cluster):
    host = yard.joined()
    original = host.read(FLAGS)
    host.sh("echo 'AllowTcpForwarding no' >/etc/ssh/sshd_config.d/test.conf; systemctl restart ssh")
    yard.api.run("convert", host.name)

    def edited(flags):
        return flags.replace(b'ARGS="', b'ARGS="--v=3 ') + b"# caf\xe9\n"

    host.write(FLAGS, edited(host.read(FLAGS)), 0o640)
    host.sh("rm /var/lib/openyurt/kubelet.conf")
    host.sh("iptables -t nat -N TUNNEL-PORT; iptables -t nat -A OUTPUT -j TUNNEL-PORT")

    assert "TUNNEL-PORT" in yard.api.run("revert", host.name)["warnings"][0]
    assert host.read(FLAGS) == edited(original)
    assert host.sh(f"stat -c %a {FLAGS}") == "640\n"
    witness.assert_plain_node(cluster, host)


@pytest.mark.slow
def test_the_kubelet_is_put_back_if_the_node_is_not_healthy_behind_the_hub(yard, cluster):
    host = yard.joined()
    original = host.read(FLAGS)
    host.write(BREAK_PROXY, "")

    run = yard.api.run("convert", host.name, params={"timeout": 15}, state="failed")

    assert run["problems"][0]["step"] == "kubelet-healthy"
    assert any("connected the kubelet directly to the API server again" in one for one in run["warnings"])
    assert host.read(FLAGS) == original
    assert EDGE_LABEL not in witness.labels(cluster, host)
    witness.start_pod(cluster, host, "pod")

    host.sh(f"rm {BREAK_PROXY}")
    yard.api.finish(yard.api.steer(run["id"], "resume"))
    witness.assert_openyurt_node(cluster, host)

    yard.api.roll_back(run["id"])
    witness.assert_plain_node(cluster, host)
    assert host.read(FLAGS) == original


@pytest.mark.slow
def test_a_hub_that_does_not_start_leaves_the_kubelet_alone_and_can_be_reverted(yard, cluster):
    host = yard.joined()
    kubelet = host.sh("systemctl show -p MainPID kubelet")
    with yard.cluster_setting(yurthub_args={"enable-dummy-if": "false", "no-such-flag": "1"}):
        run = yard.api.run("convert", host.name, state="failed")
    assert "YurtHub keeps stopping" in run["error"]
    assert "no-such-flag" in run["error"]

    revert = yard.api.run("revert", host.name)
    assert changed_steps(revert) == ["record", "remove-hub"]
    witness.assert_plain_node(cluster, host)
    assert host.sh("systemctl show -p MainPID kubelet") == kubelet
    assert yard.api.request("POST", f"runs/{run['id']}/resume/").json()["run"] == revert["id"]


@pytest.mark.slow
def test_only_the_hubs_own_request_is_approved_and_foreign_state_is_cleared(yard, cluster):
    host = yard.joined()
    subject = f"-subj /O=system:nodes/CN=system:node:{host.name}"
    domains = ("", ".default", ".default.svc", ".default.svc.cluster.local")
    hub_names = ",".join(f"DNS:kubernetes{domain}" for domain in domains)
    as_node = (f"--as=system:node:{host.name}", "--as-group=system:nodes")
    forgeries = {
        f"{host.name}-by-admin": (hub_names, ()),
        f"{host.name}-more-names": (f"{hub_names},IP:{cluster.control_plane.address}", as_node),
    }
    for name, (names, identity) in forgeries.items():
        request = host.sh(f"openssl req -new {NEW_KEY} {subject} -addext subjectAltName={names}")
        spec = {
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
            "request": base64.b64encode(request.encode()).decode(),
        }
        kind = {"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest"}
        document = json.dumps(kind | {"metadata": {"name": name}, "spec": spec})
        cluster.kubectl("create", "--validate=false", "--filename=-", *identity, input=document)
    host.write(
        "/var/lib/yurthub/pki/yurthub-server-current.pem", host.sh(f"openssl req -x509 {NEW_KEY} {subject}")
    )
    host.write("/etc/kubernetes/cache/stale", "")
    host.write("/etc/systemd/system/yurthub.service", "[Service]\nExecStart=/usr/bin/sleep 1000\n")
    host.sh("systemctl start yurthub")  # as an old hub would still be running

    run = yard.api.run("convert", host.name)

    assert step(run, "hub-old-state")["changed"]
    assert not host.exists("/etc/kubernetes/cache/stale")
    serving = cluster.get("csr", None, "--field-selector=spec.signerName=kubernetes.io/kubelet-serving")[
        "items"
    ]
    own = [
        one
        for one in serving
        if host.name in one["metadata"]["name"] or one["spec"]["username"].endswith(host.name)
    ]
    approved = [one["metadata"]["name"] for one in own if one["status"].get("conditions")]
    assert (len(own), len(approved)) == (3, 1)
    assert approved[0] not in forgeries
    witness.assert_openyurt_node(cluster, host)


@pytest.mark.slow
def test_new_hub_arguments_restart_it_and_a_revert_can_be_rolled_back(yard, cluster):
    host = yard.joined(mode="edge")
    with yard.cluster_setting(yurthub_args={"enable-dummy-if": "false", "v": "4"}):
        assert changed_steps(yard.api.run("convert", host.name)) == ["hub-unit", "hub-service"]
    hub = host.sh("cat /proc/$(systemctl show -p MainPID --value yurthub)/cmdline").split("\0")
    assert {"--v=4", f"--server-addr=https://{cluster.endpoint}"} < set(hub)

    revert = yard.api.run("revert", host.name)
    yard.api.roll_back(revert["id"])
    witness.assert_openyurt_node(cluster, host)
    assert yard.api.get(f"nodes/{host.name}/")["mode"] == "edge"


@pytest.mark.slow
def test_a_working_hub_is_put_back_if_its_replacement_does_not_start(yard, cluster, mirror, tmp_path):
    host = yard.joined(mode="edge")
    files, kubelet = (
        f"sha256sum /usr/local/bin/*yurthub* /usr/local/bin/.yurt* {' '.join(WIRING)}",
        "pgrep -x kubelet",
    )
    before = host.sh(files, check=False), host.sh(kubelet)
    (broken := tmp_path / "yurthub").write_text("#!/bin/sh\necho 'error: a bad build' >&2\nexit 1\n")
    mirror.add_yurthub("v1.7.9", broken)
    mirror.add_yurthub("v1.7.8")

    with yard.cluster_setting(yurthub_version="v1.7.9", yurthub_args={"enable-dummy-if": "false", "v": "4"}):
        run = yard.api.run("configure", host.name, state="failed")
        assert ("a bad build" in run["error"], len(run["problems"])) == (True, 1)
        assert (host.sh(files, check=False), host.sh(kubelet)) == before
        witness.assert_openyurt_node(cluster, host)

        yard.api.change("clusters", "lab", yurthub_version="v1.7.8")
        yard.api.run("configure", host.name)
    assert b'VERSION = "v1.7.8"' in host.read("/usr/local/bin/yurthub")
    assert "--v=4" in host.sh("cat /proc/$(systemctl show -p MainPID --value yurthub)/cmdline").split("\0")
    assert not host.exists("/usr/local/bin/.yurthub.previous")
    witness.assert_openyurt_node(cluster, host)


@pytest.mark.slow
def test_a_node_with_an_unknown_runtime_is_left_alone(yard):
    host = yard.joined()
    host.sh("ln -s /run/containerd/containerd.sock /run/other.sock")
    host.write(
        "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--container-runtime-endpoint=unix:///run/other.sock\n"
    )
    host.sh("systemctl restart kubelet")
    assert "neither containerd nor CRI-O" in yard.api.run("convert", host.name, state="failed")["error"]


@pytest.mark.slow
def test_a_control_plane_becomes_a_cloud_node_and_keeps_its_processes(hosts_only, lab):
    api, own = hosts_only.api, lab.cluster()
    own.install_openyurt()
    host = own.control_plane
    hosts_only.enter(host)
    api.change("clusters", api.run("adopt", host.name)["cluster"], yurthub_args={"enable-dummy-if": "false"})
    processes = host.sh("pgrep -x 'etcd|kube-apiserver'")

    api.run("convert", host.name, params={"mode": "cloud"})
    witness.assert_openyurt_node(own, host, "cloud")
    api.run("revert", host.name)
    witness.assert_plain_node(own, host)
    assert host.sh("pgrep -x 'etcd|kube-apiserver'") == processes
    host.remove()
