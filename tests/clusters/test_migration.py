"""`etcd-migrate` and `etcd-defrag` on three control planes, while a client writes."""

import pytest
import yaml

from tests.clusters import etcd_trouble
from tests.clusters.etcd_trouble import with_kills
from tests.clusters.plot import (
    assert_control_planes,
    assert_no_secret,
    assert_voters,
    client_urls,
    etcd_servers,
    members,
)
from tests.clusters.test_layouts import assert_unharmed
from tests.lab import Cluster
from tests.support.api import step
from tests.support.writer import Writer

pytestmark = [pytest.mark.slow, pytest.mark.alone, pytest.mark.timeout(3600)]
MIB = 1 << 20


def stored_etcd(host):
    stored = Cluster(host).get("configmap", "kubeadm-config", "--namespace=kube-system")
    return yaml.safe_load(stored["data"]["ClusterConfiguration"])["etcd"]


def assert_layout(plot, layout, planes, hosts):
    assert_voters(*hosts)
    assert_control_planes(*planes)
    is_stacked, etcd = layout == "stacked", plot.inventory["etcd"]
    servers = ["https://127.0.0.1:2379"] if is_stacked else client_urls(*hosts)
    assert [etcd_servers(host) for host in planes] == [servers] * len(planes)
    assert list(stored_etcd(planes[0])) == ["local" if is_stacked else "external"]
    for host in planes:
        of_pod = ("/var/lib/etcd/member", "/etc/kubernetes/manifests/etcd.yaml", "/etc/kubernetes/pki/etcd")
        assert [host.exists(path) for path in of_pod] == [is_stacked] * 3
        assert host.exists("/var/lib/etcd-member") == (layout == "colocated")
    assert (etcd["layout"], etcd["migrating_to"], etcd["findings"]) == (layout, "", [])
    assert {etcd_trouble.quota(host) for host in hosts} == {3000 * MIB}
    assert not plot.run("check")["changed"], plot.api.get("drift/")


def test_through_every_layout_and_back_with_a_client_writing(plot):
    planes, stores, address = plot.hosts(3), plot.etcd_hosts(3), plot.lab.spare_address()
    plot.create(planes, virtual_ip=address)
    plot.run("check")

    with Writer.of(planes[0], f"{address}:6443") as writer:
        leader = next(one["node"] for one in plot.inventory["etcd_members"] if one["is_leader"])
        plan = plot.planned("etcd-defrag", min_free_mib=0, quota_mib=3000)
        log = plot.api.log(plan["id"] + 1, "defragment")
        order = [line.split()[1] for line in log.splitlines() if line.startswith("Defragmenting")]
        assert (sorted(order), order[-1]) == (sorted(host.name for host in planes), leader)

        plan = with_kills(plot, "etcd-migrate", layout="external", etcd_nodes=[host.name for host in stores])
        assert f"--+-> etcd on {stores[0].name} (service)" in step(plan, "topology")["diff"]
        assert_layout(plot, "external", planes, stores)

        with_kills(plot, "etcd-migrate", layout="stacked")
        assert_layout(plot, "stacked", planes, planes)
        assert not any(host.exists("/var/lib/etcd-member") for host in stores)
        assert not plot.run("etcd-migrate", layout="stacked")["changed"]

        identities = {name: one["ID"] for name, one in members(planes[0]).items()}
        with_kills(plot, "etcd-migrate", kills=3, layout="colocated")
        assert_layout(plot, "colocated", planes, planes)
        plot.planned("etcd-migrate", layout="stacked")
        assert_layout(plot, "stacked", planes, planes)
        assert {name: one["ID"] for name, one in members(planes[0]).items()} == identities
    assert_unharmed(writer)
    assert_no_secret(plot)
