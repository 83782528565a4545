"""`recover` after every control plane is destroyed. The guide's test covers a single control plane."""

import base64
import json
import secrets

import pytest
import yaml

from tests.clusters.etcd_trouble import with_kills
from tests.clusters.plot import assert_control_planes, assert_no_secret, assert_voters
from tests.lab import CLUSTER_CONFIGURATION, Cluster, wait_until
from tests.support import witness
from tests.support.installation import Installation
from tests.support.release import as_released
from tests.support.yard import Yard

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]
NO_DUMMY = {"enable-dummy-if": "false"}
ENCRYPTION = "/etc/kubernetes/encryption/config.json"


def with_workloads(api, cluster, plain, edge):
    """Join both workers, and return the identity of a pod on each."""
    cluster.install_openyurt()
    api.change("clusters", "prod", yurthub_args=NO_DUMMY)
    api.run("join", plain.name, cluster="prod")
    api.run("join", edge.name, cluster="prod", params={"mode": "edge"})
    cluster.kubectl("create", "secret", "generic", "precious", "--from-literal=it=was here")
    pods = [witness.start_pod(cluster, host, "tenant") for host in (plain, edge)]
    return {pod: witness.identity(cluster, pod) for pod in pods}


def assert_is_back(planes, plain, edge, pods):
    cluster = Cluster(planes[0])
    assert_control_planes(*planes)
    assert base64.b64decode(cluster.get("secret", "precious")["data"]["it"]) == b"was here"
    witness.assert_plain_node(cluster, plain)
    witness.assert_openyurt_node(cluster, edge)
    for host in (plain, edge):
        witness.start_pod(cluster, host, "later")  # only a kubelet that follows the new API server can
    assert {pod: witness.identity(cluster, pod) for pod in pods} == pods
    assert "taint-eviction" not in planes[0].sh("pgrep -ax kube-controller")


@pytest.mark.alone
def test_three_control_planes_come_back_as_three_behind_another_address(plot):
    old, (plain, edge, offline) = plot.hosts(3), plot.hosts(3, images=False)
    for host in (*old, plain):
        host.load_service_images()
    with_proxy = {"cluster_config": CLUSTER_CONFIGURATION | {"proxy": {}}}
    cluster = plot.create(old, virtual_ip=plot.lab.spare_address(), verify=False, **with_proxy)
    pods = with_workloads(plot.api, cluster, plain, edge)
    plot.run("join", offline, mode="edge", verify=False)
    params = {"snapshot": plot.snapshot(), "confirm": "prod", "virtual_ip": plot.lab.spare_address()}
    for host in old[:2]:
        host.power_off()
    new = plot.hosts(3)
    for host in new:
        host.load_service_images()
    assert f"still answers at {old[2].address}" in plot.refused("recover", *new, **params)
    old[2].power_off()
    offline.power_off()

    plan = with_kills(plot, "recover", *new, **params)

    assert str(plan["summary"]["destructive"]).count("Delete the Node") == 3
    assert_is_back(new, plain, edge, pods)
    assert_voters(*new)
    assert f"https://{params['virtual_ip']}:6443" in plain.read("/etc/kubernetes/kubelet.conf").decode()
    cluster = Cluster(new[0])
    cluster.kubectl("create", "service", "clusterip", "later", "--tcp=80")
    wait_until(lambda: "default/later" in plain.sh("iptables-save"), "kube-proxy to learn of a new Service")

    offline.power_on()
    (batch,) = plot.api.get(f"runs/{plan['id'] + 1}/")["parts"]
    plot.api.finish(batch, seconds=400)
    witness.start_pod(cluster, offline, "later")
    assert not plot.run("check")["changed"], plot.api.get("drift/")
    assert_no_secret(plot)

    old[0].power_on()
    plot.api.run("probe", old[0].name)
    plot.api.expect(400, "PATCH", f"nodes/{old[0].name}/", {"cluster": "prod"})


def encrypt_by_hand(host):
    """As many teams do: in the API server's manifest, and not in kubeadm-config."""
    provider = {
        "aescbc": {"keys": [{"name": "one", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}]}
    }
    resources = [{"resources": ["secrets", "configmaps"], "providers": [provider, {"identity": {}}]}]
    kind = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    host.write(ENCRYPTION, json.dumps(kind | {"resources": resources}), 0o600)
    path, folder = "/etc/kubernetes/manifests/kube-apiserver.yaml", ENCRYPTION.rpartition("/")[0]
    pod = yaml.safe_load(host.read(path))
    (container,) = pod["spec"]["containers"]
    container["command"].append(f"--encryption-provider-config={ENCRYPTION}")
    container["volumeMounts"].append({"name": "mine", "mountPath": folder})
    pod["spec"]["volumes"].append({"name": "mine", "hostPath": {"path": folder}})
    host.write("/root/edited", yaml.safe_dump(pod))
    host.sh(f"mv /root/edited {path}; pkill -KILL -x kube-apiserver")
    ready = "pgrep -f 'encryption-provide[r]' >/dev/null && curl -skf https://127.0.0.1:6443/readyz"
    wait_until(lambda: host.sh(ready, check=False) == "ok", "the API server to encrypt")
    # This stores the ConfigMap again, now encrypted.
    Cluster(host).kubectl("annotate", "configmap", "kubeadm-config", "--namespace=kube-system", "touched=yes")


def test_a_new_nodeyard_recovers_from_the_file_of_an_earlier_release(plot, mirror, tmp_path):
    installation = Installation(tmp_path / "lost", MIRROR_URL=mirror.url)
    old, plain, edge = plot.lab.hosts(3)
    with installation, as_released(installation):
        api = installation.api()
        yard = Yard(api, plot.lab)
        for host in (old, plain, edge):
            yard.enter(host)
        cluster = Cluster.create(old, "1.33.4")
        encrypt_by_hand(old)
        api.add("clusters", name="prod")
        api.run("adopt", old.name, cluster="prod")
        pods = with_workloads(api, cluster, plain, edge)
        api.run("etcd-snapshot", cluster="prod")
    (file,) = (installation.home / "snapshots").iterdir()
    old.power_off()

    plot.api.expect(204, "DELETE", "clusters/prod/")
    assert "needs the encryption key" in plot.site.command("add-snapshot", file, check=False).stderr
    with (plot.site.home / "encryption.key").open("a") as keys:
        keys.write("\n" + (installation.home / "encryption.key").read_text())
    plot.site.command("add-snapshot", file)
    new, (store,) = plot.hosts(1), plot.etcd_hosts(1)
    plot.planned("recover", *new, snapshot=plot.snapshots[0]["name"], confirm="prod", etcd_nodes=[store.name])

    assert_is_back(new, plain, edge, pods)
    assert_voters(store)
    found = {one["name"]: (one["mode"], one["ready"]) for one in plot.api.get("nodes/")["results"]}
    assert (found[plain.name], found[edge.name], old.name in found) == (
        ("plain", True),
        ("edge", True),
        False,
    )
