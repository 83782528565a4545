"""Services, DNS and traffic between hosts, with the real kube-proxy and CoreDNS."""

import os
from pathlib import Path

import pytest

from nodes.releases import DEFAULT_KUBERNETES
from provisioning.steps.cluster.pod_network import flannel_images
from tests.clusters.plot import LAB_SETTINGS
from tests.lab import Cluster, add_ons, binaries, images
from tests.support import traffic, witness
from tests.support.api import step

FLANNEL, ETCD_3_6 = (os.environ.get(f"NODEYARD_TEST_{name}") for name in ("FLANNEL", "ETCD36"))
DEFAULT = DEFAULT_KUBERNETES.removeprefix("v")
KUBELET_CONFIG = LAB_SETTINGS["kubelet_config"]


def chains(host):
    return {line.split()[0][1:] for line in host.sh("iptables-save").splitlines() if line.startswith(":")}


@pytest.mark.slow
def test_pods_on_two_hosts_reach_each_other_by_a_services_name(plot):
    (plane,), (worker,) = plot.hosts(1), plot.hosts(1, images=False)
    for host in (plane, worker):
        host.load_service_images()
        host.route_pods_to(plane, worker)
    worker.sh("iptables -N SITE; iptables -A INPUT -j SITE; iptables -A SITE -p tcp --dport 23 -j DROP")

    plot.run("create-cluster", plane, pod_network="none", kubelet_config=KUBELET_CONFIG)
    plot.run("join", worker)

    cluster = Cluster(plane)
    on_plane, on_worker = traffic.serve(cluster, plane), traffic.serve(cluster, worker)
    assert traffic.answer(cluster, on_worker, on_plane) == plane.name
    assert traffic.answer(cluster, on_plane, on_worker) == worker.name

    assert "KUBE-SERVICES" in chains(worker)
    plan = plot.planned("reset", worker)
    assert "iptables chains" in step(plan, "clean-network")["diff"]
    assert [name for name in chains(worker) if name.startswith("KUBE-")] == []
    assert "-A INPUT -j SITE\n-A SITE -p tcp -m tcp --dport 23 -j DROP" in worker.sh("iptables-save")
    assert worker.exists("/etc/cni/net.d/10-lab.conflist")


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(
    not (FLANNEL and ETCD_3_6), reason="NODEYARD_TEST_FLANNEL or NODEYARD_TEST_ETCD36 is unset"
)
def test_the_default_cluster_has_a_working_flannel_also_after_a_reset_and_a_join(plot, mirror):
    mirror.add_runtime()
    mirror.add_kubernetes(DEFAULT)
    plane, worker = plot.hosts(2, images=False, kubernetes=None)
    plane.load_control_plane_images(DEFAULT)
    plane.load_images(images.archive_of([add_ons.etcd_image(DEFAULT, Path(ETCD_3_6))]))
    plane.write("/usr/local/bin/kubectl", (binaries(DEFAULT) / "kubectl").read_bytes(), 0o755)
    for host in (plane, worker):
        host.load_service_images(DEFAULT)
        host.load_images(images.archive_of(add_ons.flannel_images(Path(FLANNEL), *flannel_images())))
        host.sh("rm /etc/cni/net.d/*")
    # As `provision` leaves a machine: Debian's containerd, which reads /usr/lib/cni, and no CNI plugins.
    worker.sh("dpkg --purge containernetworking-plugins")

    plot.planned("create-cluster", plane, kubelet_config=KUBELET_CONFIG)
    rules = "table inet site { chain input { type filter hook input priority 0; udp dport 8472 drop; }; }\n"
    worker.write("/etc/nftables.conf", rules)
    worker.sh("systemctl start nftables")
    worker.write("/etc/cni/net.d/10-containerd-net.conflist", '{"plugins": [{"type": "bridge"}]}')
    refusal = plot.refused("join", worker)
    assert f"nftables on {worker.name} blocks port 8472/udp" in refusal
    assert "comes before Flannel's CNI configuration" in refusal
    worker.sh("nft flush chain inet site input; rm /etc/cni/net.d/*")
    plot.planned("join", worker)

    cluster = Cluster(plane)
    on_plane, on_worker = traffic.serve(cluster, plane), traffic.serve(cluster, worker)
    assert traffic.answer(cluster, on_worker, on_plane) == plane.name
    assert traffic.answer(cluster, on_plane, on_worker) == worker.name
    assert not plot.run("check")["changed"]
    assert plot.inventory["version"] == DEFAULT_KUBERNETES
    assert plot.inventory["etcd_members"][0]["version"].startswith("v3.6.")
    first_range = cluster.get("node", worker.name)["spec"]["podCIDR"]

    plot.planned("reset", worker)
    witness.assert_has_left(cluster, worker)
    assert (
        sorted(worker.sh("ls /sys/class/net /etc/cni/net.d | grep -e flannel -e cni0 || true").split()) == []
    )
    assert "10.244." not in worker.sh("ip route")
    assert [name for name in chains(worker) if name.startswith(("KUBE-", "FLANNEL"))] == []

    plot.planned("join", worker)
    assert cluster.get("node", worker.name)["spec"]["podCIDR"] != first_range
    again = traffic.serve(cluster, worker, "again")
    assert traffic.answer(cluster, again, on_plane) == plane.name
    assert traffic.answer(cluster, on_plane, again) == worker.name
