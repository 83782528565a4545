"""Where a kubelet's setting in effect is read from, on hosts of each kind."""

from dataclasses import replace
from fnmatch import fnmatch

import pytest

from provisioning.remote import paths
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.state.kubelets.kubeadm import KubeadmKubelet
from provisioning.state.kubelets.settings import PROVIDED_NODE_IP, Settings
from tests.unit.hosts import RUNNING, host

STARTED = replace(RUNNING, started_at=5)
CONFIGURATION = """
maxPods: 50
failSwapOn: false
clusterDNS: [10.96.0.10, 10.96.0.11]
runtimeRequestTimeout: 2m0s
evictionHard: {memory.available: 100Mi, nodefs.available: 10%}
featureGates: {One: true, Other: false}
authorization: {mode: Webhook}
"""


def node(provider_id="", **annotations):
    addresses = [{"type": "InternalIP", "address": one} for one in ("192.0.2.7", "2001:db8::7")]
    return {
        "metadata": {"annotations": annotations},
        "spec": {"providerID": provider_id},
        "status": {"addresses": addresses},
    }


def of_kubeadm(flags, its_node=None):
    facts = host(kubelet_flags={"config": "/own/kubelet.yaml"} | flags, units={"kubelet": STARTED})
    return Settings(KubeadmKubelet(facts), its_node or node(), lambda _: {"/own/kubelet.yaml": CONFIGURATION})


@pytest.mark.parametrize(
    ("name", "same", "other"),
    [
        ("max-pods", "50", "5"),
        ("fail-swap-on", "False", "true"),
        ("cluster-dns", "10.96.0.10,10.96.0.11", "10.96.0.10"),
        ("runtime-request-timeout", "120s", "2s"),
        ("eviction-hard", "nodefs.available<10%,memory.available<100Mi", "memory.available<100Mi"),
        ("feature-gates", "Other=false", "Other=true"),
        ("authorization-mode", "Webhook", "AlwaysAllow"),
        ("node-ip", "2001:DB8:0::7", "192.0.2.8"),
    ],
)
def test_without_a_flag_the_file_or_the_node_says(name, same, other):
    settings = of_kubeadm({})
    assert (settings.has(name, same), settings.has(name, other)) == (True, False)


def test_a_flag_wins_over_the_file_but_not_over_the_nodes_provider_id():
    settings = of_kubeadm({"max-pods": "70", "provider-id": "new://1"}, node("old://1"))
    assert (settings.value_of("max-pods"), settings.value_of("provider-id")) == ("70", "old://1")
    assert settings.value_of("cloud-provider") is None


def test_a_stopped_kubelet_is_judged_by_what_it_would_start_with():
    unit = replace(
        RUNNING,
        active=False,
        environment_files=("/etc/kubernetes/kubelet.env",),
        command=("kubelet", "$ADDRESS", "$ARGS"),
    )
    text = '# ARGS="--max-pods=1"\nADDRESS="--node-ip=192.0.2.9"\nARGS="--v 2 \\\n--max-pods=60 \\\n "\n'
    text += "UNUSED=--v=9\n"
    kubelet = KubeadmKubelet(host(units={"kubelet": unit}))
    settings = Settings(kubelet, node(), lambda wanted: dict.fromkeys(wanted, text))
    assert [settings.value_of(name) for name in ("node-ip", "v", "max-pods")] == ["192.0.2.9", "2", "60"]


def test_a_k3s_agent_has_what_its_files_said_when_it_started():
    files = {paths.K3S_CONFIG: "node-ip: 192.0.2.9\nkubelet-arg: [max-pods=50, --v=2]\n"}
    facts = host(files=files, units={"k3s-agent": STARTED})
    settings = Settings(K3sKubelet(facts), node(**{PROVIDED_NODE_IP: "192.0.2.9"}), dict)
    found = [settings.value_of(name) for name in ("node-ip", "max-pods", "v", "cloud-provider")]
    assert (found, settings.unread_file("max-pods")) == (["192.0.2.9", "50", "2", "external"], "")

    edited = Settings(K3sKubelet(replace(facts, changed_at={paths.K3S_CONFIG: 9.0})), node(), dict)
    assert (edited.unread_file("max-pods"), edited.unread_file("provider-id")) == (paths.K3S_CONFIG, "")


def test_a_drop_in_of_the_configuration_wins_over_the_main_file():
    files = {
        "/own/kubelet.yaml": CONFIGURATION,
        "/own/d/20.conf": "maxPods: 20",
        "/own/d/10.conf": "maxPods: 10",
    }
    facts = host(
        kubelet_flags={"config": "/own/kubelet.yaml", "config-dir": "/own/d"}, units={"kubelet": STARTED}
    )

    def read(patterns):
        return {path: text for path, text in files.items() if any(fnmatch(path, one) for one in patterns)}

    settings = Settings(KubeadmKubelet(facts), node(), read)
    assert (settings.value_of("max-pods"), settings.value_of("fail-swap-on")) == ("20", "false")
