import signal

import pytest

from tests.lab.mirror import CONTAINERD_PROGRAMS
from tests.lab.repository import ASKS_FOR_A_REBOOT, version_of
from tests.lab.rootfs import rootfs
from tests.support import witness, workloads
from tests.support.api import changed_steps, step
from tests.support.witness import boot_id

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def updates(api, host):
    node = api.get(f"nodes/{host.name}/")
    return node["pending_updates"], node["reboot_required"]


def test_a_batch_installs_what_its_plan_lists_through_kills(open_site, cluster, repository, request):
    site, yard = open_site("embedded", LEASE_SECONDS=4)
    api, hosts = yard.api, [yard.joined(labels={"patched": "yes"}, verify=False) for _ in range(2)]
    rebooted, updated = hosts
    api.run("check", rebooted.name)
    assert (updates(api, rebooted), "no package repository" in api.answers[-1]) == ((None, False), True)

    repository.install_on(rebooted, "lab-kernel", "kubelet", "lab-late")
    repository.install_on(updated, "lab-tool", "lab-held", "lab-rival", "lab-pushy")
    updated.sh("apt-mark hold lab-held")
    repository.publish("lab-kernel", "2", postinst=f"echo setting up; sleep 4; {ASKS_FOR_A_REBOOT}")
    repository.publish("lab-tool", "2", fields="Depends: lab-library\n")
    repository.publish("lab-pushy", "2", fields="Conflicts: lab-rival\n")
    for name in ("kubelet", "lab-held", "lab-library"):
        repository.publish(name, "2")
    workloads.deploy(cluster, "patched", 2, 1, nodeSelector={"patched": "yes"})
    request.addfinalizer(lambda: cluster.kubectl("delete", "deployment,pdb", "patched"))
    boots, disk = [boot_id(host) for host in hosts], witness.disk(updated)

    assert not api.run("check", selector="patched=yes")["changed"]
    assert [updates(api, host) for host in hosts] == [(1, False), (2, False)]
    plan = api.run("patch", selector="patched=yes", plan=True)
    planned = api.children(plan)[updated.name]
    assert step(planned, "update-packages")["diff"] == "Install lab-library 2\nUpdate lab-tool 1 -> 2\n"
    assert "lab-held, lab-pushy" in step(planned, "find-updates")["diff"]
    assert witness.disk(updated) == disk

    repository.publish("lab-late", "2")
    repository.publish("lab-tool", "3")
    for point in ("update-packages.during", "reboot.during"):
        site.arm(f"patch.{point}", signal.SIGKILL)
    with workloads.ReadyPods(cluster, "patched") as pods:
        _, kills = site.see_through(api, api.start("patch", from_plan=plan["id"]))

    assert (kills, min(pods.counts)) == (2, 1)
    assert [version_of(rebooted, name) for name in ("lab-kernel", "kubelet", "lab-late")] == ["2", "1", "1"]
    assert [version_of(updated, f"lab-{name}") for name in ("tool", "library", "held", "rival")] == [*"2211"]
    assert (updated.sh("apt-mark showhold"), "lab-library" in updated.sh("apt-mark showauto")) == (
        "lab-held\n",
        True,
    )
    assert rebooted.sh("journalctl --list-boots --quiet | wc -l").strip() == "2"
    assert [boot_id(host) == before for host, before in zip(hosts, boots, strict=True)] == [False, True]
    assert [updates(api, host) for host in hosts] == [(1, False), (1, False)]
    assert not any(witness.is_cordoned(cluster, host) for host in hosts)

    rebooted.sh("apt-mark hold lab-late")
    assert changed_steps(api.run("patch", rebooted.name)) == []

    repository.publish("lab-tool", "4", postinst="test -e /var/tmp/fixed && touch /run/reboot-required")
    failed = api.run("patch", updated.name, params={"reboot": False}, state="failed")
    assert witness.is_cordoned(cluster, updated)
    assert api.get(f"nodes/{updated.name}/")["cordon_reason"].startswith(f"patch, run {failed['id']}")
    updated.write("/var/tmp/fixed", "")
    assert "a pending reboot" in api.finish(api.steer(failed["id"], "resume"))["warnings"][-1]
    assert (updates(api, updated), updated.sh("dpkg --audit"), boot_id(updated)) == ((0, True), "", boots[1])

    updated.sh("echo 'deb [trusted=yes] http://127.0.0.1:1/ ./' >/etc/apt/sources.list.d/down.list")
    assert "could not be listed" in api.run("patch", updated.name, state="failed")["error"]
    api.run("check", updated.name)
    assert updates(api, updated) == (None, True)
    api.run("reboot", updated.name, params={"verify": False, "drain": "skip"})
    assert updates(api, updated) == (None, False)


def test_a_runtime_that_nodeyard_installed_is_upgraded(yard, mirror, tmp_path):
    api, cluster, host = yard.api, yard.cluster, yard.host()
    host.sh(
        "systemctl disable --now containerd; cd /usr; "
        "rm bin/containerd* bin/ctr lib/systemd/system/containerd.service"
    )
    host.sh("systemctl daemon-reload")
    for name in CONTAINERD_PROGRAMS:  # the lab has only one containerd, so the later one differs by a byte
        (tmp_path / name).write_bytes((rootfs() / "usr/bin" / name).read_bytes() + b"\0")
    mirror.add_runtime("v1.7.24")
    mirror.add_runtime("v1.7.99", tmp_path)
    with yard.cluster_setting(containerd_version="v1.7.24"):
        # With systemd's driver, a restart of containerd drops the sandboxes of a container host.
        params = {"verify": False, "kubelet_args": {"cgroup-driver": "cgroupfs"}}
        api.run("join", host.name, cluster="lab", params=params)
        host.sh("/usr/local/bin/ctr -n k8s.io images import /opt/lab/pause.tar")
        pod = witness.start_pod(cluster, host, "stays")
        before = witness.identity(cluster, pod)
        assert changed_steps(api.run("patch", host.name)) == []

        api.change("clusters", "lab", containerd_version="v1.7.99")
        assert changed_steps(api.run("patch", host.name)) == ["cordon", "upgrade-runtime", "uncordon"]
        running = host.sh("wc -c </proc/$(systemctl show -p MainPID --value containerd)/exe")
        assert (int(running), witness.identity(cluster, pod)) == (
            (tmp_path / "containerd").stat().st_size,
            before,
        )
        assert changed_steps(api.run("patch", host.name)) == []
