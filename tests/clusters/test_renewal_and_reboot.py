"""Certificates and reboots of control planes, while a client writes. Judged by the ports and the hosts."""

from datetime import UTC, datetime

import pytest

from tests.clusters.plot import (
    assert_control_planes,
    assert_no_secret,
    assert_voters,
    client_urls,
    etcd_servers,
)
from tests.lab import wait_until
from tests.support import aging, witness
from tests.support.aging import PKI
from tests.support.api import step
from tests.support.witness import boot_id
from tests.support.writer import Writer

pytestmark = [pytest.mark.alone, pytest.mark.slow, pytest.mark.timeout(1800)]

KUBEADMS = (
    *(f"{PKI}/apiserver.crt", f"{PKI}/apiserver-kubelet-client.crt"),
    *(f"/etc/kubernetes/{name}.conf" for name in ("admin", "controller-manager", "scheduler")),
)
OF_OUR_ETCD = ("/etc/etcd-member/pki/member.crt", f"{PKI}/external-etcd/client.crt")
OF_STACKED_ETCD = (f"{PKI}/etcd/server.crt", f"{PKI}/etcd/peer.crt", f"{PKI}/apiserver-etcd-client.crt")
PORTS = (6443, 2379, 2380)


def age_all(host, days, of_etcd, etcd_ca_key):
    for paths, key in ((KUBEADMS, f"{PKI}/ca.key"), (of_etcd, etcd_ca_key)):
        for path in paths:
            aging.age(host, path, host.read(key), days)


def days_of_access(plot):
    def own():
        return [one for one in plot.api.get("certificates/")["results"] if one["name"] == "Nodeyard's access"]

    (access,) = wait_until(own, "Nodeyard's own certificate to be recorded", timeout=90)
    return (datetime.fromisoformat(access["expires_at"]) - datetime.now(UTC)).days


def test_three_control_planes_with_colocated_etcd_keep_answering(plot):
    api, planes, address = plot.api, plot.hosts(3), plot.lab.spare_address()
    cluster = plot.create(planes, layout="colocated", virtual_ip=address)
    for host in planes:
        age_all(host, 10, OF_OUR_ETCD, "/etc/etcd-member/pki/ca.key")
    plot.run("adopt", planes[0])
    assert not plot.run("check")["changed"]
    assert days_of_access(plot) == 9
    assert {aging.days_left_at(host, 2379) for host in planes} == {9}
    cluster.kubectl("cordon", planes[1].name)
    boots = [boot_id(host) for host in planes]
    processes = [
        host.sh("pgrep -x 'kube-apiserver|kube-controller|kube-scheduler'").split() for host in planes
    ]

    with Writer.of(planes[0], f"{address}:6443") as writer:
        plan = plot.run("renew-certs", plan=True)
        api.finish(api.start("renew-certs", from_plan=plan["id"]), seconds=600)
    print("renew-certs:", writer)
    assert (writer.lost(), writer.longest_wait < 15) == ([], True), writer
    for host, before in zip(planes, processes, strict=True):
        assert min(aging.days_left_at(host, port) for port in PORTS) > 360
        assert min(aging.days_left_in(host, path) for path in (*KUBEADMS, *OF_OUR_ETCD)) > 360
        now = host.sh("pgrep -x 'kube-apiserver|kube-controller|kube-scheduler'").split()
        assert (len(now), set(now) & set(before)) == (3, set())
    assert days_of_access(plot) > 360
    ends = [datetime.fromisoformat(one["expires_at"]) for one in api.get("certificates/")["results"]]
    assert (min(ends) - datetime.now(UTC)).days > 360

    with Writer.of(planes[0], f"{address}:6443") as writer:
        plan = plot.run("reboot", plan=True)
        assert (
            "etcd while the node is down: 2 of 3 voting members healthy"
            in step(api.children(plan)[planes[0].name], "quorum")["diff"]
        )
        api.finish(api.start("reboot", from_plan=plan["id"]), seconds=900)
    print("reboot:", writer)
    assert (writer.lost(), writer.longest_wait < 15) == ([], True), writer
    assert not {boot_id(host) for host in planes} & set(boots)
    assert_control_planes(*planes)
    assert_voters(*planes)
    assert [bool(cluster.get("node", host.name)["spec"].get("unschedulable")) for host in planes] == [
        False,
        True,
        False,
    ]

    # An API server's list of members is drift like any other.
    manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
    planes[2].sh(f"sed -i -E 's|(--etcd-servers=[^,]*),.*|\\1|' {manifest}")
    wait_until(
        lambda: planes[2].sh("pgrep -f 'etcd-servers=[^ ,]* '", check=False), "the API server to restart"
    )
    assert plot.run("check")["changed"]
    assert [(one["node"], one["aspect"]) for one in api.get("drift/")["results"]] == [
        (planes[2].name, "etcd-endpoints")
    ]
    plot.run("repair")
    assert etcd_servers(planes[2]) == client_urls(*planes)
    assert api.get("drift/")["results"] == []

    planes[2].power_off()
    before = boot_id(planes[0])
    assert "lose its quorum" in plot.refused("reboot", planes[0])
    assert boot_id(planes[0]) == before
    assert_no_secret(plot)


def test_a_cluster_whose_certificates_have_all_expired_comes_back(plot):
    (plane,) = plot.hosts(1)
    cluster = plot.create([plane])
    aging.age(plane, "/etc/kubernetes/admin.conf", plane.read(f"{PKI}/ca.key"), 20 / 86400)
    plot.run("adopt", plane)
    age_all(plane, -1, OF_STACKED_ETCD, f"{PKI}/etcd/ca.key")
    plane.sh("pkill -KILL -x kube-apiserver")
    wait_until(lambda: days_of_access(plot) < 0, "Nodeyard's own access to lapse")
    failed = plot.run("check", plane, state="failed")
    assert "`renew-certs`" in failed["error"]
    assert f"certificates on {plane.name} have expired" in step(failed, "certificates")["warning"]

    plot.run("renew-certs")

    assert min(aging.days_left_at(plane, port) for port in PORTS) > 360
    wait_until(
        lambda: plane.sh("curl -sk https://127.0.0.1:6443/readyz", check=False) == "ok", "the API server"
    )
    witness.start_pod(cluster, plane, "after-renewal")
    assert not plot.run("check")["changed"]

    before = boot_id(plane)
    run = plot.run("reboot")
    assert "The Kubernetes API will be unavailable" in step(run, "quorum")["warning"]
    assert boot_id(plane) != before
    assert_control_planes(plane)


def test_drift_that_took_the_api_down_is_found_and_repaired(plot):
    (plane,) = plot.hosts(1)
    plot.create([plane], layout="colocated")
    assert not plot.run("check")["changed"]
    plane.sh("systemctl disable --quiet --now etcd-member")

    assert "with host_only" in plot.run("check", plane, state="failed")["error"]
    assert [one["aspect"] for one in plot.api.get("drift/")["results"]] == ["units"]

    # As a restore that stopped half-way leaves it.
    held = "/etc/kubernetes/held-manifests"
    plane.write(f"{held}/kube-apiserver.yaml", "")
    assert "`etcd-restore` run has stopped" in plot.refused("repair", plane, host_only=True)
    plane.sh(f"rm -r {held}")

    plot.planned("repair", plane, host_only=True)
    assert_voters(plane)
    assert plot.api.get("drift/")["results"] == []
