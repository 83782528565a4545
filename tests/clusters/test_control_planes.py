"""What goes wrong when stacked control planes are made, joined and reset."""

import pytest
import requests

from tests.clusters.plot import (
    CONTROL_PLANE,
    LAB_SETTINGS,
    assert_control_planes,
    assert_voters,
    etcdctl,
    members,
)
from tests.lab import CLUSTER_CONFIGURATION, Cluster, wait_until
from tests.support import witness

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_a_creation_that_failed_is_rolled_back_and_made_again(plot):
    (host,), bystander = plot.hosts(1), plot.lab.host(None)
    params, before = (
        LAB_SETTINGS | {"layout": "colocated", "virtual_ip": plot.lab.spare_address()},
        witness.disk(host),
    )
    wrong = params | {"virtual_ip": bystander.address, "cluster_config": {"netwroking": {}}}
    error = plot.refused("create-cluster", host, **wrong)
    assert f"Another machine already uses the address {bystander.address}" in error
    assert 'unknown field "netwroking"' in error
    assert witness.disk(host) == before

    never_starts = CLUSTER_CONFIGURATION | {"apiServer": {"extraArgs": {"no-such-flag": "1"}}}
    failed = plot.run(
        "create-cluster", host, state="failed", **params | {"cluster_config": never_starts, "timeout": 15}
    )
    assert failed["problems"][0]["step"] == "kubeadm-init"
    plot.api.roll_back(failed["id"])
    assert host.sh("pgrep -l 'etcd|kube|keepalived' || true") == ""
    assert not any(
        map(host.exists, ("/etc/kubernetes/admin.conf", "/var/lib/etcd-member", "/etc/virtual-ip"))
    )

    ranges = {"pod_range": "10.50.0.0/16", "service_range": "10.60.0.0/24"}
    made = plot.run("create-cluster", host, **params | ranges | {"pod_network": "flannel"})
    cluster = Cluster(host)
    assert (
        wait_until(lambda: cluster.get("node", host.name)["spec"].get("podCIDR"), "a range") == "10.50.0.0/24"
    )
    assert cluster.get("service", "kubernetes")["spec"]["clusterIP"] == "10.60.0.1"
    (flannel,) = cluster.get("daemonsets", None, "--namespace=kube-flannel")["items"]
    assert "/opt/cni/bin" in str(flannel["spec"]["template"]["spec"]["volumes"])
    assert 'bin_dir = "/opt/cni/bin"' in host.sh("containerd config dump")
    assert plot.api.request("POST", f"runs/{made['id']}/rollback/").status_code == 409
    assert "No other control-plane node" in plot.refused("reset", host, **CONTROL_PLANE)

    headers = {"Authorization": f"Bearer {plot.api.token}"}
    kubeconfig = requests.get(f"{plot.api.url}clusters/prod/kubeconfig/", headers=headers, timeout=10).text
    host.write("/root/downloaded", kubeconfig)
    assert host.sh("kubectl --kubeconfig /root/downloaded get nodes -o name") == f"node/{host.name}\n"
    assert len(plot.api.get("audit/?action=cluster.download-kubeconfig")["results"]) == 1


def test_a_second_stacked_control_plane(plot):
    first, second = plot.hosts(2)
    cluster, api = plot.create([first], virtual_ip=plot.lab.spare_address()), plot.api

    # A member that an earlier life left at its address, and then a member of its own that cannot start.
    etcdctl(first, f"member add earlier --learner --peer-urls https://{second.address}:2380")
    second.sh("mkdir -p /var/lib/etcd; mount -t tmpfs -o ro none /var/lib/etcd")
    failed = plot.run("join", second, state="failed", timeout=45, **CONTROL_PLANE)
    changed = [step["name"] for step in failed["steps"] if step["changed"]]
    assert {"remove-stale-member", "kubeadm-join", "drop-learner"} < set(changed)
    assert_voters(first)

    # Nothing depends on kubeadm's uploaded certificates, which expire.
    assert cluster.get("secret", "kubeadm-certs", "--namespace=kube-system") is None
    second.sh("umount --lazy /var/lib/etcd")
    api.finish(api.steer(failed["id"], "resume"), seconds=400)
    assert_voters(first, second)
    assert_control_planes(first, second)

    # As a power cut leaves it just after its member got its vote.
    member = members(first)[second.name]
    second.write("/etc/kubernetes/.kubeadm-unfinished", "")
    cluster.kubectl("label", "node", second.name, "node-role.kubernetes.io/control-plane-")
    plot.run("join", second, **CONTROL_PLANE)
    assert_control_planes(first, second)
    assert members(first)[second.name] == member

    second.sh("systemctl stop api-virtual-ip")
    assert "and a running keepalived for" in plot.refused("reset", first, **CONTROL_PLANE)

    # Deleting the Node leaves its vote, and wiping the host would then stop the other one too.
    cluster.kubectl("delete", "node", second.name)
    assert second.name in members(first)
    plot.planned("reset", second, **CONTROL_PLANE)
    assert_voters(first)
    assert_control_planes(first)

    plot.run("join", second)
    assert "node-role.kubernetes.io/control-plane" not in witness.labels(cluster, second)
