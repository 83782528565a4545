"""Hosts with no container runtime, with another one, and with no way out but a proxy."""

import os
import tomllib
from pathlib import Path

import pytest

from provisioning.remote import registry
from tests.hosts.test_drift import check
from tests.lab import PAUSE_IMAGE, Mirror, binaries, wait_until
from tests.lab.depot import NAME, PROXY_LOGIN, Depot
from tests.lab.images import pause_image
from tests.lab.openyurt import hub_image
from tests.lab.system import run
from tests.support import witness
from tests.support.api import changed_steps, step
from tests.support.installation import Installation
from tests.support.runs import plan_run_repeat
from tests.support.yard import Yard

pytestmark = pytest.mark.slow

LATE_DROP_IN = "/etc/systemd/system/containerd.service.d/99-site.conf"
CONFIG, LOCK = "/etc/containerd/config.toml", "/var/lib/dpkg/lock-frontend"
CONTAINERD_2, CRI_O = (os.environ.get(f"NODEYARD_TEST_{name}") for name in ("CONTAINERD2", "CRIO"))
# What no container starts without on a lab host.
LAB_SETTINGS = "# The site's own.\nrestrict_oom_score_adj = true\ndisable_apparmor = true\n"


def without_runtime(yard, own_settings=""):
    host = yard.host(kubernetes=None)
    host.sh(
        "systemctl disable --now lab-images containerd; rm /etc/systemd/system/lab-images.service; "
        "dpkg --purge containerd runc containernetworking-plugins; "
        "rm -rf /var/lib/containerd /etc/containerd /opt/lab; systemctl daemon-reload"
    )
    assert host.sh("command -v containerd ctr runc kubeadm kubelet || true") == ""
    if own_settings:
        host.write(CONFIG, own_settings)
    return host


def pack(folder, containerd, programs):
    """On another machine, which is gone before the bundle is used."""
    with Mirror() as mirror, Installation(folder, MIRROR_URL=mirror.url) as elsewhere:
        mirror.add_kubernetes()
        mirror.add_runtime(containerd, programs)
        mirror.add_yurthub("v1.7.0")
        mirror.add_image(hub_image("v1.7.0"))
        # The lab has no CoreDNS or kube-proxy: under their names there is the pause image too.
        listed = run(binaries() / "kubeadm", "config", "images", "list", "--kubernetes-version=v1.33.4")
        mirror.add_image((listed.stdout.decode().split(), *pause_image()[1:]))
        options = ("--workers-only", "--yurthub-pod", "--containerd", containerd)
        elsewhere.command("bundle", "v1.33.4", folder / "site.bundle", *options)
    return folder / "site.bundle"


@pytest.mark.parametrize(
    ("containerd", "programs", "version", "plugin"),
    [
        pytest.param("v1.7.24", None, 2, "io.containerd.grpc.v1.cri", id="1.7"),
        pytest.param(
            *("v2.1.9", Path(CONTAINERD_2 or ""), 3, "io.containerd.cri.v1.runtime"),
            id="2",
            marks=pytest.mark.skipif(not CONTAINERD_2, reason="NODEYARD_TEST_CONTAINERD2 names no folder"),
        ),
    ],
)
def test_from_a_bundle_to_an_edge_node_that_survives_a_power_cut(
    lab, cluster, tmp_path, containerd, programs, version, plugin
):
    bundle = pack(tmp_path / "elsewhere", containerd, programs)
    with Installation(tmp_path / "offline") as offline:
        offline.serve()
        offline.command("load-bundle", bundle)
        bundle.unlink()
        with Yard(offline.api(), lab) as yard:
            yard.adopt(cluster)
            yard.api.change("clusters", "lab", containerd_version=containerd)
            host = without_runtime(yard, f'version = {version}\n[plugins."{plugin}"]\n{LAB_SETTINGS}')

            plan_run_repeat(yard.api, cluster, host, "join", cluster="lab", params={"mode": "edge"})
            witness.start_pod(cluster, host, "first")
            host.power_off()
            host.power_on()

            witness.start_pod(cluster, host, "second")
            witness.assert_openyurt_node(cluster, host)
            assert host.sh("cat /proc/sys/net/ipv4/ip_forward") == "1\n"
            running = cluster.get("node", host.name)["status"]["nodeInfo"]["containerRuntimeVersion"]
            assert running.startswith(f"containerd://{containerd[1:]}")
            assert LAB_SETTINGS in host.sh(f"cat {CONFIG}")
            assert tomllib.loads(host.sh(f"cat {CONFIG}"))["version"] == version
            assert not yard.api.run("join", host.name, params={"mode": "edge"})["changed"]

            assert "hub-image" in changed_steps(
                yard.api.run("convert", host.name, params={"hub_form": "pod"})
            )
            assert "kubepods" in witness.hubs(host)[0].cgroup


def test_behind_a_proxy_it_waits_for_the_package_lock_and_pulls_from_a_private_mirror(
    yard, cluster, mirror, shared_installation
):
    api, depot = yard.api, Depot(yard.boot(kubernetes=None))
    depot.push(PAUSE_IMAGE, "pause:3.10")
    depot.push(PAUSE_IMAGE, "team/app:1")
    mirror.add_runtime("v1.7.24")
    host = without_runtime(yard, f'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n{LAB_SETTINGS}')
    host.sh("dpkg --purge --force-depends iptables nftables; rm -f /etc/apt/sources.list.d/*")
    host.write("/etc/apt/sources.list", depot.offer("iptables"))
    holds = f"import fcntl, time; fcntl.lockf(f := open('{LOCK}', 'w'), fcntl.LOCK_EX); time.sleep(600)"
    host.sh(f'systemd-run --unit=first-upgrade python3 -c "{holds}"')
    mirrors = {"registry.k8s.io": f"https://{NAME}", "images.lab.invalid": f"https://{NAME}/v2/team"}
    settings = {"proxy": depot.proxy, "registry_mirrors": mirrors, "trusted_cas": depot.ca}

    with yard.cluster_setting(containerd_version="v1.7.24", **settings):
        api.change("clusters", "lab", proxy_login=PROXY_LOGIN)
        try:
            run_id = api.start("join", host.name, cluster="lab")
            waiting = api.until(run_id, lambda run: "package lock" in (run["waiting_for"] or ""))[
                "waiting_for"
            ]
            assert "python3 (process" in waiting
            assert witness.unit(host, "first-upgrade") == "transient active"
            host.sh("systemctl stop first-upgrade")
            joined = api.finish(run_id)
            assert not api.run("join", host.name)["changed"]
            host.write(LATE_DROP_IN, "[Service]\nEnvironmentFile=/etc/default/site-proxy\n")
            host.write("/etc/default/site-proxy", "HTTPS_PROXY=http://former.lab.invalid:3128\n")
            host.sh("systemctl daemon-reload")
            assert "/etc/default/site-proxy on" in check(api, host)["overrides"]
            host.sh(f"rm {LATE_DROP_IN}; systemctl daemon-reload")
        finally:
            api.change("clusters", "lab", proxy_login="")

    assert step(joined, "packages")["diff"] == "apt-get install iptables\n"
    app = {"image": "images.lab.invalid/app:1", "imagePullPolicy": "Always"}
    witness.start_pod(cluster, host, "pod", container=app)
    assert host.sh("stat -c %a /etc/nodeyard/proxy.env") == "600\n"
    assert ",10.96.0.1," in host.sh("grep ^NO_PROXY /etc/nodeyard/proxy.env")
    emptied = api.run("join", host.name)
    assert {"trusted-cas", "proxy", "registry-mirrors"} <= set(changed_steps(emptied))
    assert not host.exists("/etc/nodeyard/proxy.env")
    api.chunks(run_id), api.chunks(emptied["id"]), api.get("audit/?limit=1000")
    assert PROXY_LOGIN.partition(":")[2] not in "".join(api.answers) + shared_installation.output


def test_an_image_from_a_real_registry_is_saved_as_containerd_imports_it(hosts_only, tmp_path, monkeypatch):
    depot = Depot(hosts_only.boot(kubernetes=None))
    depot.push(PAUSE_IMAGE, "team/app:1")
    (tmp_path / "ca.crt").write_text(depot.ca)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.crt"))
    name = f"{depot.host.address}/team/app:1"

    registry.save(registry.Reference.parse(name), "amd64", tmp_path / "app.tar")

    depot.host.load_images((tmp_path / "app.tar").read_bytes())
    assert name in depot.host.sh("ctr -n k8s.io images check --quiet").split()


def test_swap_is_off_now_and_after_a_reboot_and_a_rollback_gives_it_back(yard, cluster):
    """A lab host has this machine's swap, so /proc/swaps, swapoff and swapon are stand-ins."""
    host, heading = yard.host(), "Filename Type Size Used Priority"
    fstab = b"# the swap file\n/swap.img none swap sw,noauto 0 0\ntmpfs /mnt/swap tmpfs noauto 0 0\n"
    host.write("/etc/fstab", fstab)
    shown = "mountpoint -q /proc/swaps || mount --bind /run/swaps /proc/swaps"
    host.write("/usr/local/sbin/swapoff", f"#!/bin/sh\necho {heading} >/run/swaps\n{shown}\n", 0o755)
    host.write("/usr/local/sbin/swapon", "#!/bin/sh\necho /swap.img file 1024 0 -2 >>/run/swaps\n", 0o755)
    host.sh("ln -sf /usr/local/sbin/swapoff /usr/local/sbin/swapon /usr/sbin")  # never the real ones

    host.sh("swapoff; swapon")

    plan = yard.api.run("join", host.name, cluster="lab", plan=True)
    assert step(plan, "swap")["verdict"] == "done", "the lab's kubelets put up with swap"
    joined = yard.api.run("join", host.name, cluster="lab", params={"kubelet_args": {"fail-swap-on": "true"}})
    assert host.sh("cat /proc/swaps") == f"{heading}\n"
    assert host.read("/etc/fstab") == fstab.replace(
        b"/swap.img", b"# Off for the kubelet, by Nodeyard: /swap.img"
    )

    host.power_off()
    host.power_on()
    wait_until(lambda: host.exists("/run/swaps"), "the kubelet's unit to switch off other swap")
    witness.start_pod(cluster, host, "pod")

    yard.api.roll_back(joined["id"])
    assert host.read("/etc/fstab") == fstab
    assert "/swap.img" in host.sh("cat /run/swaps")


@pytest.mark.skipif(not CRI_O, reason="NODEYARD_TEST_CRIO names no folder")
def test_cri_o_is_kept_through_a_whole_life(yard, cluster):
    depot, host = Depot(yard.boot(kubernetes=None)), yard.host()
    depot.push(PAUSE_IMAGE, "pause:3.10")
    host.sh("systemctl disable --now lab-images containerd; dpkg --purge containerd; rm -rf /etc/containerd")
    for path in Path(CRI_O).iterdir():
        host.write(f"/usr/{'lib' if '.so' in path.name else 'bin'}/{path.name}", path.read_bytes(), 0o755)
    own = (
        '[crio.runtime]\ndefault_runtime = "runc"\nenable_criu_support = false\n'
        '[crio.runtime.runtimes.runc]\nmonitor_path = "/usr/bin/conmon"\n'
        f'[crio.image]\npause_image = "{PAUSE_IMAGE}"\n[crio.network]\nplugin_dirs = ["/usr/lib/cni"]\n'
    )
    host.write("/etc/crio/crio.conf", own)
    host.write("/etc/containers/policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
    host.write("/etc/containers/registries.conf", "")
    unit = "[Service]\nType=notify\nExecStart=/usr/bin/crio\n[Install]\nWantedBy=multi-user.target\n"
    host.write("/etc/systemd/system/crio.service", unit)
    host.sh("systemctl daemon-reload; systemctl start crio")

    mirrors = {"registry.k8s.io": f"https://{depot.host.address}"}
    with yard.cluster_setting(registry_mirrors=mirrors, trusted_cas=depot.ca):
        plan_run_repeat(yard.api, cluster, host, "join", cluster="lab", params={"mode": "edge"})
    assert cluster.get("node", host.name)["status"]["nodeInfo"]["containerRuntimeVersion"].startswith("cri-o")
    assert (host.sh("command -v containerd || true"), host.sh("cat /etc/crio/crio.conf")) == ("", own)
    assert witness.unit(host, "crio") == "enabled active"
    pod = witness.start_pod(cluster, host, "pod")

    yard.api.run("revert", host.name)
    wait_until(
        lambda: witness.container_status(cluster, pod)["restartCount"] == 1, "the container to be back"
    )
    yard.api.run("reset", host.name)
    witness.assert_has_left(cluster, host)
