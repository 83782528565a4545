"""What a join plans for hosts that the lab cannot be. NODEYARD_REWRITE_GOLDEN=1 writes the files anew."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from nodes.models import Cluster, Node
from provisioning.engine.masking import Masker
from provisioning.remote.sections import MARK
from provisioning.steps.cluster.pod_network import flannel
from provisioning.steps.host import host_setup
from provisioning.steps.host.cni import USUAL_FOLDERS
from tests.unit.hosts import RUNNING, host

GOLDEN = Path(__file__).with_name("golden")
CONFIG, SWAPS = "/etc/containerd/config.toml", "Filename Type Size Used Priority\n"
APT, DNF = ("apt-get", "ip", "update-ca-certificates"), ("dnf", "yum", "ip", "nft", "update-ca-trust")
SITE = {
    "proxy": "http://proxy.example:3128",
    "no_proxy": ["10.0.0.0/8"],
    "registry_mirrors": {"docker.io": "https://a.example/v2/hub,http://b.example:5000"},
    "trusted_cas": "the site's CA",
}
OLDER = {"containerd_version": "v1.7.28", "version": "v1.30.4"}
UBUNTU_SWAP = {"/etc/fstab": "/swap.img\tnone\tswap\tsw\t0\t0\n", "/proc/swaps": f"{SWAPS}/swap.img file\n"}
RHEL_SWAP = {
    "/etc/fstab": "/dev/mapper/rl-swap none swap defaults 0 0\n",
    "/proc/swaps": f"{SWAPS}/dev/dm-1\n",
}
ANY_OBJECT = {"data": {"kubelet": "{}", "ClusterConfiguration": "{}"}, "spec": {"clusterIPs": ["10.96.0.1"]}}
CASES = {
    "debian-arm64-fresh": (host(programs=("apt-get", "ip"), architecture="arm64"), SITE),
    "ubuntu-amd64-fresh": (host(programs=(*APT, "iptables", "nft"), files=UBUNTU_SWAP), {}),
    "ubuntu-arm64-fresh-1.7": (host(programs=APT, files=UBUNTU_SWAP, architecture="arm64"), OLDER),
    "ubuntu-amd64-docker": (
        host(
            programs=(*APT, "containerd", "iptables"),
            units={"containerd": RUNNING},
            files={CONFIG: '# From containerd.io.\ndisabled_plugins = ["cri"]\n'},
        ),
        {},
    ),
    "rhel-amd64-fresh-1.7": (host(programs=DNF, files=RHEL_SWAP), SITE | OLDER),
    "rhel-arm64-fresh": (host(programs=DNF, files=RHEL_SWAP, architecture="arm64"), {}),
    "rhel-amd64-cri-o": (host(programs=DNF, units={"crio": RUNNING}), SITE),
}


def plan(facts, settings):
    cluster = Cluster(**{"version": "v1.33.4", "endpoint": "api.example:6443"} | settings)
    config = facts.files.get(CONFIG, "")
    folders = "".join(f"\n{MARK} folder {folder}\n{folder}\n" for folder in USUAL_FOLDERS)
    answers = {
        "version": b"containerd containerd.io v2.1.4",
        "lock-holder": b"",
        "files": b"",
        "containerd-settings": f"\n{MARK} dump\n{config}".encode(),
        "cni": folders.encode(),
    }
    ctx = SimpleNamespace(
        facts=facts,
        cluster=cluster,
        version=cluster.version,
        node=Node(),
        run=SimpleNamespace(workflow="join", params={}),
        inputs=SimpleNamespace(blueprint=None),
        kube=SimpleNamespace(get=lambda _: ANY_OBJECT, list=lambda _: flannel(["10.244.0.0/16"])),
        shell=SimpleNamespace(read=lambda script: answers[script.name]),
        fetch=lambda artifact: SimpleNamespace(name=f"of {artifact.location}"),
        will_change=lambda *_: False,
        with_facts=lambda read: read(ctx),
        until_next_change=lambda read: read(ctx),
        last_command_failed=False,
    )
    diffs = {step.name: step.check(ctx).diff for step in host_setup.steps(kubelet_args={})}
    return "".join(f"## {name}\n{diff}" for name, diff in diffs.items() if diff)


@pytest.mark.parametrize("name", CASES)
def test_the_plan_is_the_golden_one(name):
    golden, planned = GOLDEN / f"{name}.txt", plan(*CASES[name])
    if os.environ.get("NODEYARD_REWRITE_GOLDEN"):
        golden.write_text(planned)
    assert planned == golden.read_text()


def test_cri_os_own_entry_for_a_registry_is_not_replaced():
    own = {"/etc/containers/registries.conf": '[[registry]]\nlocation = "docker.io"\nblocked = true\n'}
    mirrors = dict.fromkeys(("docker.io", "quay.io"), "https://a.example")
    planned = plan(host(programs=DNF, units={"crio": RUNNING}, files=own), {"registry_mirrors": mirrors})
    assert ("quay.io" in planned, "docker.io" in planned) == (True, False)


def test_the_longest_login_of_a_proxy_is_hidden():
    planned = plan(CASES["ubuntu-amd64-fresh"][0], SITE | {"proxy_login": "a:hush" + "%" * 494})
    assert ("hush" in planned, "hush" in Masker().text(planned)) == (True, False)
