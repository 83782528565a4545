"""What the released Nodeyard stored about real hosts still means the same."""

import pytest

from tests.clusters.plot import LAB_SETTINGS
from tests.hosts.test_drift import check, drift
from tests.lab import ETCD_VERSION, wait_until
from tests.support import witness, workloads
from tests.support.release import as_released
from tests.support.yard import Yard

pytestmark = pytest.mark.slow


def test_accepted_drift_stays_accepted_and_a_planned_run_resumes(installation, lab, cluster, request):
    with as_released(installation):
        api = installation.api()
        yard = Yard(api, lab)
        request.addfinalizer(yard.__exit__)
        yard.adopt(cluster)
        edge, leaving = (
            yard.joined(mode="edge", labels={"old": "yes"}),
            yard.joined(labels={"leaving": "yes"}),
        )
        edge.sh("systemctl disable --quiet containerd; sysctl -qw net.ipv4.ip_forward=0")
        edge.sh("sed -i 's/^Restart=.*/Restart=on-abort/' /etc/systemd/system/yurthub.service")
        api.run("accept-drift", edge.name)
        accepted = {one["aspect"]: one["accepted"] for one in api.get("drift/")["results"]}
        assert accepted == {"units": True, "host": True, "wiring": True}
        assert "ready_at" not in api.get(f"nodes/{edge.name}/")  # so this is the release

        workloads.deploy(cluster, "guarded", 1, 1, nodeSelector={"leaving": "yes"})
        request.addfinalizer(lambda: cluster.kubectl("delete", "deployment", "guarded"))
        cluster.kubectl("cordon", leaving.name)  # or preflight would refuse the plan
        plan = api.run("reset", leaving.name, plan=True, params={"timeout": 5})
        stopped = api.run("reset", from_plan=plan["id"], state="failed")
        unused = api.run("revert", edge.name, plan=True)

    installation.serve()
    assert check(api, edge) == {}
    assert not api.run("repair", edge.name)["changed"]
    api.change("nodes", edge.name, labels={})
    api.run("configure", edge.name, params={"verify": False})
    assert "old" not in witness.labels(cluster, edge)  # the migration knows that the release set it
    edge.sh("systemctl disable --quiet kubelet")
    assert check(api, edge).keys() == {"units"}

    refusal = api.expect(409, "POST", "runs/", {"workflow": "revert", "from_plan": unused["id"]})
    assert "plan" in refusal["remedy"].lower()
    cluster.kubectl("delete", "pdb", "guarded")
    api.finish(api.steer(stopped["id"], "resume"))
    witness.assert_has_left(cluster, leaving)
    assert drift(api, leaving) == {}


def test_programs_that_the_release_put_where_selinux_forbids_them_are_moved(installation, lab, request):
    with as_released(installation):
        api = installation.api()
        yard = Yard(api, lab)
        request.addfinalizer(yard.__exit__)
        host, address = yard.host(), lab.spare_address()
        host.load_control_plane_images()
        host.sh("rm /usr/bin/etcd")
        api.add("clusters", name="prod")
        params = {"layout": "colocated", "virtual_ip": address, "etcd_version": f"v{ETCD_VERSION}"}
        api.run("create-cluster", host.name, cluster="prod", params=LAB_SETTINGS | params)
    former, etcd = (
        ("/usr/local/lib/etcd-member/etcd", "/etc/virtual-ip/api-check.sh"),
        host.sh("pgrep -x etcd"),
    )
    assert all(map(host.exists, former))

    installation.serve()
    assert api.run("check", host.name)["changed"]
    assert drift(api, host).keys() == {"places"}
    api.run("repair", host.name)

    assert not any(map(host.exists, former))
    assert host.sh("pgrep -x etcd") == etcd
    host.power_off()
    host.power_on()
    wait_until(lambda: host.sh(f"curl -skm 5 https://{address}:6443/readyz", check=False) == "ok", "the API")
    assert host.sh("readlink /proc/$(pgrep -x etcd)/exe") == "/opt/etcd-member/bin/etcd\n"
