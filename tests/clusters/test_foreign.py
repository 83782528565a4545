"""Clusters that others made: every workflow works on them, or refuses before its first change."""

import pytest
import yaml

from tests.clusters.plot import CONTROL_PLANE, assert_control_planes, assert_voters, members
from tests.lab import layouts, wait_until
from tests.lab.haproxy import proxy_api_servers
from tests.support import witness
from tests.support.writer import Writer

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_a_cluster_laid_out_as_kubespray_does_it(plot):
    cluster, (spare,), api = layouts.kubespray_like(plot.lab, etcd_apart=True), plot.hosts(1), plot.api
    plane, worker, store = cluster.control_plane, cluster.worker, cluster.etcd_host
    stored = cluster.get("configmap", "kubeadm-config", "--namespace=kube-system")
    configuration = yaml.safe_load(stored["data"]["ClusterConfiguration"]) | {"etcd": {"local": {}}}
    cluster.apply(stored | {"data": {"ClusterConfiguration": yaml.safe_dump(configuration)}})
    disks = [witness.disk(host) for host in (*cluster.hosts, spare)]

    warnings = " ".join(plot.adopt(plane)["warnings"])
    assert f"says that etcd is stacked, but the API servers use https://{store.address}:2379" in warnings
    (member,) = plot.inventory["etcd_members"]
    found = api.get(f"nodes/{member['node']}/")
    assert (found["address"], found["role"], found["cluster"]) == (store.address, "etcd", "prod")
    assert (member["healthy"], member["is_leader"], member["version"]) == (True, True, "v3.5.16")
    assert (member["setup"]["unit"], member["at_risk"]) == ("etcd.service", ["/var/lib/etcd"])
    assert plot.inventory["etcd"]["layout"] == "external"
    assert not plot.run("adopt", plane)["changed"]
    assert not plot.run("check")["changed"], api.get("drift/")
    assert any("/etc/ssl/etcd/" in one["name"] for one in api.get("certificates/")["results"])

    assert "take-over" in plot.refused("etcd-add", spare)
    assert "take-over" in plot.refused("etcd-remove", member="etcd1")
    assert "take-over" in plot.refused("etcd-replace", spare, member="etcd1")
    assert "take-over" in plot.refused("join", spare, **CONTROL_PLANE)
    assert "take-over" in plot.refused("reset", plane, **CONTROL_PLANE)
    assert f"Run `take-over` on {worker.name}" in plot.refused("convert", worker)
    assert "kube-proxy expects a proxy" in plot.refused("join", spare)
    assert not plot.run("revert", worker)["changed"]
    assert [witness.disk(host) for host in (*cluster.hosts, spare)] == disks

    cluster.kubectl("create", "configmap", "precious")
    snapshot = plot.snapshot()
    cluster.kubectl("delete", "configmap", "precious")
    proxy_api_servers(spare, "127.0.0.1", [plane])
    plot.run("join", spare)
    # With its only member down and without its data, just the inventory knows how it is run.
    store.sh("systemctl stop etcd; rm -r /var/lib/etcd/member")
    store.sh("mv /etc/systemd/system/etcd.service /root; systemctl mask etcd")
    assert "lacks etcd.service" in plot.refused("etcd-restore", snapshot=snapshot, confirm="prod")
    store.sh("systemctl unmask etcd; mv /root/etcd.service /etc/systemd/system; systemctl daemon-reload")
    restored = plot.run("etcd-restore", snapshot=snapshot, confirm="prod")
    assert cluster.get("configmap", "precious")
    assert store.sh("ps -o user= -C etcd").split() == ["etcd"]
    warnings = " ".join(restored["warnings"])
    assert f"run `join` on these nodes, which joined after the snapshot: {spare.name}." in warnings
    witness.start_pod(cluster, worker, "after-restore")
    spare.sh("systemctl restart kubelet")
    cluster.wait_until_ready(spare.name)

    plot.run("reset", worker)
    witness.assert_has_left(cluster, worker)
    plot.planned("join", worker)
    witness.assert_plain_node(cluster, worker)
    assert "--config=/var/lib/kubelet/config.yaml" in witness.kubelet_arguments(worker)


def test_an_external_etcd_that_kubeadm_made_outlives_its_control_plane(plot):
    cluster = layouts.kubeadm_made_external_etcd(plot.lab)
    first, host = cluster.control_planes
    assert "Running `kubeadm reset` by hand" in " ".join(plot.adopt(first)["warnings"])
    (member,) = plot.inventory["etcd_members"]
    assert plot.inventory["etcd"]["layout"] == "colocated"
    assert {"/var/lib/etcd", "/etc/kubernetes/pki/etcd/server.key"} < set(member["at_risk"])

    def its_own():
        return members(host), host.sh(
            "sha256sum /etc/kubernetes/pki/etcd/* /etc/kubernetes/manifests/etcd.yaml"
        )

    before, process = its_own(), host.sh("pgrep -x etcd")
    with Writer.of(first, cluster.endpoint) as writer:
        plot.planned("reset", host, **CONTROL_PLANE)
        assert cluster.get("node", host.name) is None
        assert host.sh("pgrep -l '^kube-' || true") == ""
        assert not any(map(host.exists, ("/etc/kubernetes/pki/ca.key", "/etc/kubernetes/admin.conf")))
        assert (its_own(), host.sh("pgrep -x etcd")) == (before, process)
    assert writer.lost() == []
    assert writer.longest_wait < 30, writer
    assert not plot.run("reset", host, **CONTROL_PLANE)["changed"]

    # With no control plane around it, it must still come back by itself.
    host.power_off()
    host.power_on()
    wait_until(
        lambda: first.sh("curl -sk https://127.0.0.1:6443/readyz", check=False) == "ok", "etcd's return"
    )

    process = host.sh("pgrep -x etcd")
    plot.planned("join", host, **CONTROL_PLANE)
    assert_control_planes(first, host)
    assert (its_own(), host.sh("pgrep -x etcd")) == (before, process)
    assert not host.exists("/etc/systemd/system/etcd-kubelet.service")
    assert writer.lost() == []

    plot.planned("etcd-migrate", layout="colocated")
    assert_voters(first, host)
    assert members(host)[host.name]["ID"] == before[0][host.name]["ID"]
    assert not any(map(host.exists, ("/var/lib/etcd/member", "/etc/kubernetes/pki/etcd")))
    assert (plot.inventory["etcd"]["findings"], writer.lost()) == ([], [])
