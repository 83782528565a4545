import subprocess

import pytest
import yaml

from nodes.models import Cluster
from provisioning.state.registration import Registration, kubelet_may_set
from provisioning.steps.kubeadm.join_configuration import join_configuration
from tests.lab import binaries
from tests.unit.certificates import certificate, new_key

CLUSTER = Cluster(
    endpoint="127.0.0.1:6443",
    ca_certificate=certificate("kubernetes", new_key()),
    cloud_provider="external",
    kubelet_args={"max-pods": "50", "v": "2"},
)
EVERYTHING = Registration(
    labels={"rack": "no", "node-role.kubernetes.io/gpu": "", "topology.kubernetes.io/zone": "1e3"},
    taints=["gpu=no:NoSchedule", "size=1e3:NoExecute"],
    node_ip="192.0.2.7",
    provider_id="metal:///7",
    kubelet_args={"v": "1e3", "fail-swap-on": "no"},
    ignore_preflight_errors=["Swap"],
)
ARGUMENTS = {
    "cloud-provider": "external",
    "fail-swap-on": "no",
    "max-pods": "50",
    "node-ip": "192.0.2.7",
    "node-labels": "rack=no,topology.kubernetes.io/zone=1e3",
    "provider-id": "metal:///7",
    "v": "1e3",
}


def text_for(version, registration=EVERYTHING, cluster=CLUSTER):
    return join_configuration(cluster, "1e3", registration, kubeadm=f"v{version}", seconds=90)


def test_v1beta3_up_to_1_30():
    document = yaml.safe_load(text_for("1.30.3"))
    assert document["apiVersion"] == "kubeadm.k8s.io/v1beta3"
    assert document["nodeRegistration"]["kubeletExtraArgs"] == ARGUMENTS
    assert document["discovery"]["timeout"] == "90s"


@pytest.mark.parametrize("version", ["1.31.0", "1.33.4"])
def test_v1beta4_from_1_31(version):
    document = yaml.safe_load(text_for(version))
    assert document["apiVersion"] == "kubeadm.k8s.io/v1beta4"
    assert document["nodeRegistration"] == {
        "name": "1e3",
        "criSocket": "unix:///run/containerd/containerd.sock",
        "ignorePreflightErrors": ["Swap"],
        "kubeletExtraArgs": [{"name": name, "value": value} for name, value in ARGUMENTS.items()],
        "taints": [
            {"key": "gpu", "value": "no", "effect": "NoSchedule"},
            {"key": "size", "value": "1e3", "effect": "NoExecute"},
        ],
    }
    assert document["discovery"] == {"file": {"kubeConfigPath": "discovery.conf"}}


def test_nothing_that_is_unset_is_passed():
    document = yaml.safe_load(text_for("1.33.4", Registration(), Cluster()))
    assert document["nodeRegistration"]["kubeletExtraArgs"] == []


def test_which_labels_a_kubelet_may_set():
    allowed = ["rack", "example.com/a", "notkubernetes.io/a", "kubernetes.io/os", "a.node.kubernetes.io/b"]
    restricted = ["node-role.kubernetes.io/a", "kubernetes.io/role", "k8s.io/a", "xnode.kubernetes.io/a"]
    assert [label for label in allowed + restricted if kubelet_may_set(label)] == allowed


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("version", ["1.30.3", "1.33.4"])
def test_the_real_kubeadm_accepts_it(tmp_path, version):
    def validate(text):
        (tmp_path / "join.yaml").write_text(text)
        (tmp_path / "discovery.conf").touch()
        command = [binaries(version) / "kubeadm", "config", "validate", "--config", tmp_path / "join.yaml"]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)

    for registration in (EVERYTHING, Registration()):
        result = validate(text_for(version, registration))
        assert (result.returncode, result.stderr) == (0, "")
    assert validate(text_for(version).replace("criSocket", "criSockets")).returncode != 0
