"""Workflows on a virtual machine, which has what container hosts lack: cgroup v2, swap and modules."""

import json
import os

import pytest

from tests.hosts.test_hosts_as_they_come import causes
from tests.lab import STAND_IN, Mirror, machine, wait_until
from tests.lab.images import pause_archive
from tests.lab.repository import ASKS_FOR_A_REBOOT, Repository, version_of
from tests.support import witness, workloads
from tests.support.installation import Installation
from tests.support.requirements import require
from tests.support.yard import Yard

pytestmark = [pytest.mark.slow, pytest.mark.alone, pytest.mark.timeout(3600)]

REAL_HUB = os.environ.get("NODEYARD_TEST_YURTHUB")
POD_RANGE = "10.250.0.0/24"
PATIENT = {"timeout": 900}
# A unit that loads the pause image once Nodeyard has installed containerd, since no registry is reachable.
LOAD_PAUSE = "[Service]\nExecStartPost=/usr/local/bin/ctr -n k8s.io images import /opt/pause.tar\n"


@pytest.fixture
def site(lab, cluster, tmp_path):
    require(machine.why_unavailable())
    with Mirror() as mirror, Installation(tmp_path, MIRROR_URL=mirror.url) as installation:
        mirror.add_kubernetes()
        mirror.add_runtime("v1.7.24")
        mirror.add_yurthub("v1.7.0", REAL_HUB or STAND_IN)
        installation.serve()
        with Yard(installation.api(), lab) as yard:
            yard.adopt(cluster)
            yard.api.change("clusters", "lab", containerd_version="v1.7.24", yurthub_args={})
            yield yard


def boot(site):
    host = site.machine(selinux=True)
    plugin = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": POD_RANGE}}
    host.write(
        "/etc/cni/net.d/10-lab.conflist",
        json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [plugin]}),
    )
    host.write("/opt/pause.tar", pause_archive().read_bytes())
    host.write("/etc/systemd/system/containerd.service.d/lab.conf", LOAD_PAUSE)
    return host


def run(site, workflow, host, state="succeeded", **params):
    run_id = site.api.start(workflow, host.name, cluster="lab", params=PATIENT | params)
    return site.api.finish(run_id, state, seconds=1800)


def test_a_hardened_debian_becomes_an_edge_node_and_restarts_while_cut_off(site, cluster, tmp_path, request):
    """One test, because each boot and each join takes minutes."""
    host = boot(site)
    assert host.sh("getenforce; stat -fc %T /sys/fs/cgroup") == "Enforcing\ncgroup2fs\n"
    assert host.sh("swapon --noheadings --show=NAME") == "/dev/vdb\n"
    host.write("/etc/modprobe.d/hardening.conf", "install br_netfilter /bin/true\n")

    refusal = causes(run(site, "join", host, "failed"))
    assert f"{host.name} enforces Debian's SELinux policy" in refusal
    assert "cannot load the module br_netfilter" in refusal
    host.selinux = False
    host.sh("setenforce 0; rm /etc/modprobe.d/hardening.conf; systemctl enable --now firewalld")

    refusal = causes(run(site, "join", host, "failed"))
    assert f"firewalld on {host.name} blocks port 10250" in refusal
    assert "does not forward the traffic of pods" in refusal
    host.sh(
        "firewall-cmd --permanent --add-port=10250/tcp; "
        f"firewall-cmd --permanent --zone=trusted --add-source={POD_RANGE}; firewall-cmd --reload"
    )

    run(site, "join", host, mode="edge", labels={"patched": "yes"}, kubelet_args={"fail-swap-on": "true"})

    witness.assert_openyurt_node(cluster, host)
    assert "169.254.2.1" in host.sh("ip -oneline address show type dummy")
    pod = witness.start_pod(cluster, host, "pod")
    assert "/kubepods.slice/" in host.sh("cat /proc/$(pgrep -nx pause)/cgroup")
    sandbox_and_container = host.sh("pgrep -x pause")
    host.sh("systemctl restart containerd")
    witness.start_pod(cluster, host, "later")
    assert set(sandbox_and_container.split()) < set(host.sh("pgrep -x pause").split())
    cluster.kubectl("delete", "pod", f"{host.name}-later", "--grace-period=1")

    host.sh("sync")
    with cluster.close_api_to(host.address):
        host.power_off()
        host.power_on()
        wait_until(lambda: witness.hubs(host), "YurtHub to start offline", timeout=600, interval=2)
        if REAL_HUB:  # the stand-in has no cache
            wait_until(lambda: witness.pause_processes(host) == 2, "the pod", timeout=600, interval=2)
    assert host.sh("swapon --show; sysctl -n net.bridge.bridge-nf-call-iptables") == "1\n"
    wait_until(
        lambda: witness.container_status(cluster, pod)["restartCount"], "the pod", timeout=600, interval=2
    )

    cluster.kubectl("delete", "pod", pod, "--grace-period=1")
    workloads.deploy(cluster, "patched", 2, 1, nodeSelector={"patched": "yes"})
    request.addfinalizer(lambda: cluster.kubectl("delete", "deployment,pdb", "patched"))
    site.joined(labels={"patched": "yes"})
    before = witness.boot_id(host)
    with Repository(tmp_path / "repository") as repository, workloads.ReadyPods(cluster, "patched") as pods:
        repository.install_on(host, "lab-kernel")
        repository.publish("lab-kernel", "2", postinst=ASKS_FOR_A_REBOOT)
        run(site, "patch", host)
    assert (version_of(host, "lab-kernel"), witness.boot_id(host) != before, min(pods.counts)) == (
        "2",
        True,
        1,
    )

    run(site, "reset", host)
    witness.assert_has_left(cluster, host)
    assert not host.exists("/sys/class/net/cni0")
