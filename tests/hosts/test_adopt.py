import json

import pytest

from tests.support import witness
from tests.support.api import step
from tests.support.yard import Yard

ETCDCTL = (
    "etcdctl --cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/peer.crt "
    "--key /etc/kubernetes/pki/etcd/peer.key --endpoints https://127.0.0.1:2379"
)


@pytest.fixture
def empty_yard(installation, lab, cluster):
    installation.serve()
    with Yard(installation.api(), lab) as yard:
        yield yard
        yard.cluster = cluster  # so that the Nodes of its hosts are deleted


def test_adopt_discovers_merges_and_changes_nothing(empty_yard, cluster):
    yard, api, control_plane = empty_yard, empty_yard.api, cluster.control_plane
    entered, unknown = yard.boot(), yard.boot()
    for host in (entered, unknown):
        cluster.join_by_hand(host)
    cluster.kubectl("label", "node", unknown.name, "rack=b2")
    cluster.kubectl("taint", "node", unknown.name, "gpu=true:NoSchedule")
    yard.enter(control_plane, name="first.example.com")
    yard.enter(entered, name="by-address", labels={"owner": "us"})
    api.add("nodes", name=unknown.name, address="127.0.0.9", credential="lab")  # another machine of that name
    api.add("clusters", name="prod")
    disks = [witness.disk(host) for host in (control_plane, entered, unknown)]

    with cluster.close_api_to_this_machine():
        plan = api.run("adopt", "first.example.com", cluster="prod", plan=True)
        assert f"Add node prod-{unknown.name}" in step(plan, "adopt")["diff"]
        assert api.get("clusters/prod/")["version"] == ""
        assert api.run("adopt", from_plan=plan["id"])["changed"]
        assert not api.run("adopt", "first.example.com")["changed"]

    assert [witness.disk(host) for host in (control_plane, entered, unknown)] == disks
    adopted = api.get("clusters/prod/")
    assert (adopted["version"], adopted["endpoint"], adopted["cloud_provider"]) == (
        "v1.33.4",
        cluster.endpoint,
        "",
    )
    assert adopted["ca_certificate"] == control_plane.read("/etc/kubernetes/pki/ca.crt").decode()
    (member,) = json.loads(control_plane.sh(f"{ETCDCTL} member list -w json"))["members"]
    (stored,) = adopted["etcd_members"]
    assert (stored["member_id"], stored["node"]) == (f"{member['ID']:x}", "first.example.com")

    nodes = {node["kubernetes_name"]: node for node in api.get("nodes/?cluster__name=prod")["results"]}
    assert nodes.keys() == {node["metadata"]["name"] for node in cluster.get("nodes")["items"]}
    assert (nodes[control_plane.name]["name"], nodes[control_plane.name]["role"]) == (
        "first.example.com",
        "control-plane",
    )
    assert (nodes[entered.name]["name"], nodes[entered.name]["labels"]) == ("by-address", {"owner": "us"})
    discovered = nodes[unknown.name]
    assert (discovered["name"], discovered["address"]) == (f"prod-{unknown.name}", unknown.address)
    assert (discovered["labels"], discovered["taints"]) == ({"rack": "b2"}, ["gpu=true:NoSchedule"])
    assert (discovered["credential"], discovered["state"], discovered["ready"]) == ("lab", "plain", True)
    assert api.get(f"nodes/{unknown.name}/")["cluster"] is None

    # What adopt saw is now the desired state, and a node that it discovered can be worked on.
    api.run("reset", discovered["name"])
    witness.assert_has_left(cluster, unknown)

    api.add("clusters", name="twice")
    yard.enter(control_plane, name="again")
    again = api.run("adopt", "again", cluster="twice", state="failed")
    assert "has already been adopted as prod" in again["error"]
    assert "not a kubeadm control-plane node" in api.run("adopt", "by-address", state="failed")["error"]


@pytest.mark.slow
def test_a_cluster_with_a_cloud_provider_and_without_openyurt(empty_yard, cloud_cluster):
    yard, api = empty_yard, empty_yard.api
    yard.enter(cloud_cluster.control_plane)
    name = api.run("adopt", cloud_cluster.control_plane.name)["cluster"]
    assert api.get(f"clusters/{name}/")["cloud_provider"] == "external"
    host = yard.host({"provider_id": "hcloud://4711"})

    before = witness.disk(host)
    refused = api.run("join", host.name, cluster=name, params={"mode": "edge"}, state="failed")
    # The kernel that lab hosts share has no dummy interfaces.
    crd, rbac = (problem for problem in refused["problems"] if "dummy" not in problem["cause"])
    assert "NodePool CRD" in crd["cause"]
    assert "RBAC" in rbac["cause"]
    assert all("run `add-ons`" in problem["remedy"] for problem in (crd, rbac))
    assert witness.disk(host) == before

    run = api.run("join", host.name, cluster=name)
    node = cloud_cluster.get("node", host.name)
    assert "--cloud-provider=external" in witness.kubelet_arguments(host)
    assert node["spec"]["providerID"] == "hcloud://4711"
    assert {"type": "InternalIP", "address": host.address} in node["status"]["addresses"]
    assert "node.cloudprovider.kubernetes.io/uninitialized" in [
        taint["key"] for taint in node["spec"]["taints"]
    ]
    assert "node.cloudprovider.kubernetes.io/uninitialized" in run["warnings"][0]


@pytest.mark.slow
def test_where_sshd_forbids_forwarding_the_api_is_reached_directly(empty_yard, cloud_cluster):
    yard, control_plane = empty_yard, cloud_cluster.control_plane
    yard.enter(control_plane)
    control_plane.sh("echo 'AllowTcpForwarding no' >/etc/ssh/sshd_config.d/test.conf; systemctl restart ssh")
    try:
        name = yard.api.run("adopt", control_plane.name)["cluster"]
    finally:
        control_plane.sh("rm /etc/ssh/sshd_config.d/test.conf; systemctl restart ssh")
    assert yard.api.get(f"clusters/{name}/")["version"] == "v1.33.4"


@pytest.mark.slow
def test_the_admin_certificate_is_read_again_before_it_expires(empty_yard, cloud_cluster):
    api, control_plane, path = empty_yard.api, cloud_cluster.control_plane, "/etc/kubernetes/admin.conf"
    lasting = control_plane.read(path)
    user = "--client-name soon-over --org kubeadm:cluster-admins --validity-period 24h"
    control_plane.write(
        path, control_plane.sh(f"kubeadm kubeconfig user --config /root/init.yaml {user}"), 0o600
    )
    empty_yard.enter(control_plane)
    try:
        api.run("adopt", control_plane.name)
    finally:
        control_plane.write(path, lasting, 0o600)

    for _ in range(2):
        api.run("revert", control_plane.name)  # any run that asks the API server
    assert len(api.get("audit/?action=cluster.renew-access")["results"]) == 1
