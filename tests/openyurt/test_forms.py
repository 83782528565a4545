"""YurtHub in each of its forms."""

import json
from contextlib import contextmanager

import pytest

from tests.lab import wait_until
from tests.support import witness
from tests.support.api import changed_steps, step

KUBELET_FILES = "/var/lib/kubelet/*.env /var/lib/kubelet/*.yaml /var/lib/kubelet/pki /etc/kubernetes/*.conf"
SLEEPS = ["/usr/libexec/lab-interpreter", "-c", "import time; time.sleep(3600)"]
READS_THE_API = """
import ssl, time, urllib.request
folder = "/var/run/secrets/kubernetes.io/serviceaccount/"
headers = {"Authorization": "Bearer " + open(folder + "token").read()}
tls = ssl.create_default_context(cafile=folder + "ca.crt")
tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
url = "https://127.0.0.1:10268/api/v1/namespaces/default/configmaps/greeting"
answer = urllib.request.urlopen(urllib.request.Request(url, headers=headers), context=tls)
print(answer.read().decode(), flush=True)
time.sleep(3600)
"""


def kubelet(host):
    """Changes if a file of the kubelet's is written, or if it restarts."""
    files = f"{KUBELET_FILES} /usr/lib/systemd/system/kubelet.service* /etc/systemd/system/kubelet*"
    return host.sh(f"find {files} -printf '%p %T@ %i\\n' || true; systemctl show -p MainPID kubelet")


@contextmanager
def no_token_can_be_made(cluster):
    metadata = {"name": "no-secrets", "namespace": "kube-system"}
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": metadata,
        "spec": {"hard": {"secrets": 0}},
    }
    cluster.apply(quota)
    trial = ("-n", "kube-system", "create", "secret", "generic", "trial", "--dry-run=server")
    wait_until(lambda: not cluster.kubectl(*trial, check=False), "the quota to hold")
    try:
        yield
    finally:
        cluster.delete(quota)


@pytest.mark.timeout(1200)
def test_a_hub_goes_through_every_form_and_no_workload_restarts(site):
    cluster, host = site.cluster, site.joined()
    tokens, flags = witness.tokens(cluster), host.read(witness.FLAGS)
    pod = witness.start_pod(cluster, host, "pod")
    container = witness.identity(cluster, pod)

    with no_token_can_be_made(cluster):
        plan, _ = site.carry_out("convert", host)
    assert step(plan, "workloads")["diff"] == "No workloads will restart.\n"
    site.assert_hub(host)

    site.carry_out("convert", host, hub_identity="token")
    site.assert_hub(host, token=True)
    assert witness.tokens(cluster) == tokens

    site.carry_out("convert", host, hub_clients="workloads")
    site.assert_hub(host, token=True, redirected=False)

    site.carry_out("convert", host, hub_form="pod")
    site.assert_hub(host, "pod", token=True, redirected=False)
    node = site.api.get(f"nodes/{host.name}/")
    assert (node["state"], node["hub_form"], node["hub_identity"]) == ("edge", "pod", "token")

    site.carry_out("convert", host, hub_form=site.usual_form, hub_identity="certificate")
    site.assert_hub(host)
    assert cluster.get("daemonsets", None, "-A", "--selector=k8s-app=yurthub")["items"] == []

    site.carry_out("revert", host)
    site.assert_plain(host)
    assert (host.read(witness.FLAGS), witness.tokens(cluster)) == (flags, tokens)
    assert witness.identity(cluster, pod) == container


@pytest.mark.releases("real", "v1.6")
def test_a_cloud_node_on_a_token_takes_new_flags_and_comes_back_after_a_power_cut(site):
    host = site.joined(mode="cloud", hub_identity="token")
    site.assert_hub(host, mode="cloud", token=True)

    with site.yard.cluster_setting(yurthub_args={"enable-dummy-if": "false", "v": "4"}):
        run = site.api.run("convert", host.name, params={"mode": "cloud"})
    assert "hub-token" not in changed_steps(run)
    assert "--v=4" in witness.hubs(host)[0].arguments
    site.api.roll_back(run["id"])
    assert "--v=2" in witness.hubs(host)[0].arguments

    host.power_off()
    host.power_on()
    witness.start_pod(site.cluster, host, "pod")
    site.assert_hub(host, mode="cloud", token=True)
    site.api.run("reset", host.name)
    witness.assert_has_left(site.cluster, host)
    assert witness.hubs(host) == []


@pytest.mark.releases("real", "v1.7")
def test_a_regular_pod_needs_no_token_and_leaves_the_kubelet_untouched(site):
    cluster, host = site.cluster, site.joined()
    before = kubelet(host)

    with no_token_can_be_made(cluster):
        site.carry_out("convert", host, hub_form="pod")
    site.assert_hub(host, "pod", redirected=False)
    if site.is_real:  # the stand-in has no port for pods
        assert read_by_a_workload(site, host)["data"] == {"from": "the cloud"}
    assert kubelet(host) == before

    site.carry_out("revert", host)
    site.assert_plain(host)
    assert cluster.get("daemonsets", None, "-A", "--selector=k8s-app=yurthub")["items"] == []
    assert kubelet(host) == before


def read_by_a_workload(site, host):
    cluster = site.cluster
    cluster.kubectl("create", "configmap", "greeting", "--from-literal=from=the cloud")
    cluster.kubectl("create", "role", "reader", "--verb=get", "--resource=configmaps")
    cluster.kubectl("create", "rolebinding", "reader", "--role=reader", "--serviceaccount=default:default")
    container = {"image": site.image, "command": ["/usr/libexec/lab-interpreter", "-c", READS_THE_API]}
    pod = witness.start_pod(cluster, host, "reader", hostNetwork=True, container=container)
    return json.loads(wait_until(lambda: cluster.kubectl("logs", pod), "the workload's answer"))


@pytest.mark.releases("real")
def test_cut_off_and_power_cycled_only_an_edge_node_starts_its_pod_again(site):
    cluster, edge, plain = site.cluster, site.joined(mode="edge"), site.joined()
    for host in (edge, plain):
        witness.start_pod(cluster, host, "pod", container={"image": site.image, "command": SLEEPS})

    def runs_its_pod(host):
        return bool(host.sh("pgrep -x lab-interpreter || true"))

    assert runs_its_pod(edge)
    assert runs_its_pod(plain)
    with cluster.close_api_to(edge.address, plain.address):
        for host in (plain, edge):
            host.power_off()
            host.power_on()
        wait_until(lambda: runs_its_pod(edge), "the edge node's pod", timeout=240, interval=1)
        assert witness.unit(plain, "kubelet") == "enabled active"
        assert (runs_its_pod(plain), witness.pause_processes(plain)) == (False, 0)
    wait_until(lambda: runs_its_pod(plain), "the plain node's pod, now that it can ask", interval=1)


@pytest.mark.releases("stand-in-v1.6")
def test_a_new_version_turns_a_static_pod_into_a_service(site):
    host = site.joined(mode="edge")
    pod = witness.start_pod(site.cluster, host, "pod")
    container = witness.identity(site.cluster, pod)
    with site.yard.cluster_setting(yurthub_version="v1.7.0"):
        _, run = site.carry_out("convert", host)
    site.assert_hub(host, "service")
    assert witness.identity(site.cluster, pod) == container
    refusal = site.api.request("POST", f"runs/{run['id']}/rollback/")
    assert (refusal.status_code, "cannot be restored" in refusal.text) == (409, True)


@pytest.mark.releases("v1.6")
def test_a_pod_that_does_not_start_is_told_and_the_kubelet_stays_direct(site):
    host = site.joined()
    before = kubelet(host)
    with site.yard.cluster_setting(yurthub_args={"enable-dummy-if": "false", "no-such-flag": "1"}):
        error = site.api.run("convert", host.name, state="failed")["error"]
    assert "keeps stopping" in error
    assert "no-such-flag" in error
    with site.yard.cluster_setting(yurthub_image="localhost:1/yurthub"):
        run = site.api.run("convert", host.name, state="failed")
    assert "cannot pull localhost:1/yurthub:v1.6.1" in run["error"]

    site.api.run("revert", host.name)
    assert (witness.hubs(host), host.sh("ls /etc/kubernetes/manifests || true"), kubelet(host)) == (
        [],
        "",
        before,
    )


def test_state_from_another_ca_is_cleared_under_a_running_hub(site):
    host = site.joined(mode="edge", hub_identity="token")
    new = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null"
    host.sh(f"openssl req -x509 {new} -subj /CN=kubernetes -out /var/lib/yurthub/pki/ca.crt")
    host.write("/etc/kubernetes/cache/stale", "")

    site.carry_out("convert", host)

    assert not host.exists("/etc/kubernetes/cache/stale")
    assert host.read("/var/lib/yurthub/pki/ca.crt") == host.read("/etc/kubernetes/pki/ca.crt")
    site.assert_hub(host, token=True)
