"""Three control planes in each layout, changed while a client writes. Judged by the hosts and by etcd."""

import pytest
import yaml

from tests.clusters.plot import (
    CONTROL_PLANE,
    LAB_SETTINGS,
    assert_control_planes,
    assert_no_secret,
    assert_voters,
    client_urls,
    etcd_servers,
    holder,
    members,
)
from tests.lab import Cluster, layouts
from tests.support import witness
from tests.support.api import step
from tests.support.writer import Writer

pytestmark = pytest.mark.timeout(1800)
SERVED = "openssl s_client -connect 127.0.0.1:6443 2>/dev/null | openssl x509 -noout -serial"
# After "would", or after "might" if the dead member was the leader and the others have no new leader yet.
LOSES_QUORUM = "lose its quorum (1 of 2 voting members healthy"


def assert_unharmed(writer):
    print(writer)
    assert len(writer.acknowledged) > 100
    assert writer.lost() == []
    assert writer.longest_wait < 30, writer


def quorum(plan):
    return step(plan, "quorum")["diff"]


def restore_brings_back_a_deleted_object(plot, planes, meanwhile=lambda: None, **params):
    cluster = Cluster(planes[0])
    cluster.kubectl("create", "configmap", "precious", "--from-literal=it=was here")
    snapshot = plot.snapshot()
    cluster.kubectl("delete", "configmap", "precious")
    cluster.kubectl("create", "configmap", "too-late")
    meanwhile()

    plot.planned("etcd-restore", snapshot=snapshot, confirm="prod", **params)

    assert cluster.get("configmap", "precious")["data"] == {"it": "was here"}
    assert cluster.get("configmap", "too-late") is None
    for host in planes:
        cluster.wait_until_ready(host.name)
    # Only a scheduler and a kubelet that follow the restored data can do this.
    witness.start_pod(cluster, planes[-1], "after-restore")


@pytest.mark.slow
def test_one_control_plane_is_created_renewed_and_restored(plot):
    planes = plot.hosts(1)
    planes[0].sh("mv /etc/cni/net.d/10-lab.conflist /root/")
    plot.api.change("clusters", "prod", scheduler_args={"v": "1"})
    created = plot.run("create-cluster", *planes, **LAB_SETTINGS, layout="colocated")
    assert "--v=1" in planes[0].sh("pgrep -ax kube-scheduler")
    assert "because prod has no pod network yet" in step(created, "test-pod.1")["warning"]
    planes[0].sh("cp /usr/lib/cni/ptp /opt/cni/bin/; cp /root/10-lab.conflist /etc/cni/net.d/")
    assert_voters(*planes)
    served = planes[0].sh(SERVED)
    plot.planned("renew-certs")
    assert planes[0].sh(SERVED) != served
    restore_brings_back_a_deleted_object(plot, planes)
    assert_no_secret(plot)


@pytest.mark.slow
@pytest.mark.alone
def test_colocated_behind_two_virtual_ips(plot):
    planes, (spare,) = plot.hosts(3), plot.etcd_hosts(1)
    api_ip, etcd_ip = plot.lab.spare_address(), plot.lab.spare_address()
    params = LAB_SETTINGS | {"layout": "colocated", "virtual_ip": api_ip, "etcd_virtual_ip": etcd_ip}
    plan = plot.planned("create-cluster", *planes, **params)

    assert '"ignorePreflightErrors": []' in step(plan, "kubeadm-init")["diff"]
    assert_control_planes(*planes)
    assert_voters(*planes)
    assert all(etcd_servers(host) == [f"https://{etcd_ip}:2379"] for host in planes)
    assert not any(
        host.exists("/var/lib/etcd/member") or host.exists("/etc/kubernetes/pki/etcd") for host in planes
    )
    etcd = plot.inventory["etcd"]
    assert (etcd["layout"], etcd["failures_tolerated"], etcd["findings"]) == ("colocated", 1, [])

    with Writer.of(planes[0], f"{api_ip}:6443") as writer:
        cycled = holder(planes, api_ip)
        other = next(host for host in planes if host != cycled)
        before = members(cycled), cycled.sh("pgrep -x etcd")
        plot.planned("reset", cycled, **CONTROL_PLANE)
        witness.assert_has_left(Cluster(other), cycled)
        assert_voters(*planes)
        plot.planned("join", cycled, **CONTROL_PLANE)
        assert (members(cycled), cycled.sh("pgrep -x etcd")) == before
        assert_control_planes(*planes)

        dead = holder(planes, etcd_ip)
        alive = [host for host in planes if host != dead]
        dead.power_off()
        assert holder(alive, etcd_ip)
        plan = plot.planned("etcd-replace", spare, member=dead.name)
        assert "Before: 2 of 3 voting members healthy" in quorum(plan)
        assert "After: 3 of 3 voting members healthy" in quorum(plan)
        assert_voters(*alive, spare)
    assert_unharmed(writer)
    assert [one["reason"] for one in plot.snapshots] == ["before-change"] * 2

    restore_brings_back_a_deleted_object(plot, alive, without=[dead.name])
    assert_voters(*alive, spare)
    assert_no_secret(plot)


@pytest.mark.slow
@pytest.mark.alone
def test_stacked_behind_a_virtual_ip(plot):
    *planes, spare = plot.hosts(4)
    api_ip = plot.lab.spare_address()
    plot.planned("create-cluster", *planes, **LAB_SETTINGS, virtual_ip=api_ip)
    assert_control_planes(*planes)
    assert_voters(*planes)
    assert plot.inventory["etcd"]["layout"] == "stacked"
    assert not plot.run("create-cluster", *planes, **LAB_SETTINGS, virtual_ip=api_ip)["changed"]

    with Writer.of(planes[0], f"{api_ip}:6443") as writer:
        leader = next(one["node"] for one in plot.inventory["etcd_members"] if one["is_leader"])
        (cycled,), others = (
            [host for host in planes if host.name == leader],
            [h for h in planes if h.name != leader],
        )
        plan = plot.planned("reset", cycled, **CONTROL_PLANE)
        assert "After: 2 of 2 voting members healthy" in quorum(plan)
        assert "Moving the etcd leadership" in plot.api.log(plan["id"] + 1, "remove-member")
        witness.assert_has_left(Cluster(others[0]), cycled)
        assert_voters(*others)
        assert not cycled.exists("/var/lib/etcd/member")
        plot.planned("join", cycled, **CONTROL_PLANE)
        assert_voters(*planes)

        # The address leaves a host whose API server hangs, though the host is well.
        hung = holder(planes, api_ip)
        hung.sh("pkill -STOP -x kube-apiserver")
        assert holder([host for host in planes if host != hung], api_ip)
        hung.sh("pkill -CONT -x kube-apiserver")

        dead = holder(planes, api_ip)
        alive = [host for host in planes if host != dead]
        dead.power_off()
        assert holder(alive, api_ip)
        assert LOSES_QUORUM in plot.refused("reset", alive[0], force=True, **CONTROL_PLANE)
        assert "so no member can be added" in plot.refused("join", spare, **CONTROL_PLANE)
        plot.planned("etcd-replace", spare, member=dead.name, host_gone=True, confirm=dead.name)
        assert_voters(*alive, spare)
        assert_control_planes(*alive, spare)
    assert_unharmed(writer)

    restore_brings_back_a_deleted_object(plot, [*alive, spare])
    assert_voters(*alive, spare)
    assert_no_secret(plot)


@pytest.mark.slow
@pytest.mark.alone
def test_external_behind_a_load_balancer(plot):
    planes, (*stores, spare) = plot.hosts(3), plot.etcd_hosts(4)
    endpoint = f"{layouts.load_balancer(plot.lab, planes).address}:6443"
    params = {"layout": "external", "endpoint": endpoint, "etcd_nodes": [host.name for host in stores]}
    plot.planned("create-cluster", *planes, **LAB_SETTINGS | params)
    assert_control_planes(*planes)
    assert_voters(*stores)
    assert all(etcd_servers(host) == client_urls(*stores) for host in planes)
    assert plot.inventory["etcd"]["layout"] == "external"

    with Writer.of(planes[0], endpoint) as writer:
        plot.planned("reset", planes[0], **CONTROL_PLANE)
        witness.assert_has_left(Cluster(planes[1]), planes[0])
        plot.planned("join", planes[0], **CONTROL_PLANE)

        dead, *alive = stores
        dead.power_off()
        assert LOSES_QUORUM in plot.refused("etcd-remove", alive[0])
        plot.planned("etcd-replace", spare, member=dead.name)
    assert_unharmed(writer)
    assert_voters(*alive, spare)
    assert_control_planes(*planes)
    assert all(etcd_servers(host) == client_urls(*alive, spare) for host in planes)
    assert stored_endpoints(planes[0]) == client_urls(*alive, spare)

    def lose_quorum():
        for host in alive:
            host.power_off()
        assert "No etcd member is known to be healthy" in plot.refused("etcd-remove", member=alive[0].name)

    restore_brings_back_a_deleted_object(plot, planes, lose_quorum, without=[host.name for host in alive])
    assert_voters(spare)
    assert all(etcd_servers(host) == client_urls(spare) for host in planes)
    assert stored_endpoints(planes[0]) == client_urls(spare)
    assert_no_secret(plot)


def stored_endpoints(host):
    stored = Cluster(host).get("configmap", "kubeadm-config", "--namespace=kube-system")
    return sorted(yaml.safe_load(stored["data"]["ClusterConfiguration"])["etcd"]["external"]["endpoints"])
