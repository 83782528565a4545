import subprocess

import pytest
import yaml

from nodes.models import Cluster
from provisioning.errors import Failure
from provisioning.state.blueprint import Blueprint
from provisioning.state.registration import Registration
from provisioning.steps.cluster.init_configuration import init_configuration
from provisioning.steps.kubeadm.join_configuration import join_configuration
from tests.lab import binaries
from tests.unit.test_join_configuration import CLUSTER


def text_for(version, etcd_endpoints, **cluster_config):
    blueprint = Blueprint(
        version=f"v{version}",
        pod_range="10.1.0.0/16",
        service_range="10.2.0.0/16",
        pod_network="flannel",
        manifests="",
        image_repository="images.example/k8s",
        cloud_provider="external",
        etcd_version="v3.5.16",
        etcd_args={"snapshot-count": "1000"},
        cluster_config={
            "networking": {"dnsDomain": "no"},
            "apiServer": {"extraArgs": {"v": "2"}},
            "controllerManager": {"extraArgs": [{"name": "v", "value": "3"}]},
        }
        | cluster_config,
        kubelet_config={"maxPods": 50},
        skip_phases=[],
        timeout=90,
    )
    where = {"advertise": "192.0.2.7", "endpoint": "api.example:6443", "etcd_endpoints": etcd_endpoints}
    registration = Registration(taints=["a=b:NoExecute"])
    return init_configuration(
        blueprint, Cluster(name="prod"), "one", registration, kubeadm=f"v{version}", **where
    )


def test_overrides_are_merged_and_the_cloud_provider_skips_the_api_server():
    init, cluster, kubelet = yaml.safe_load_all(text_for("1.30.3", []))
    assert cluster["networking"] == {
        "podSubnet": "10.1.0.0/16",
        "serviceSubnet": "10.2.0.0/16",
        "dnsDomain": "no",
    }
    assert cluster["apiServer"]["extraArgs"] == {"v": "2"}
    assert cluster["controllerManager"]["extraArgs"] == {"cloud-provider": "external", "v": "3"}
    assert cluster["etcd"] == {"local": {"extraArgs": {"snapshot-count": "1000"}, "imageTag": "3.5.16-0"}}
    assert init["nodeRegistration"]["kubeletExtraArgs"] == {"cloud-provider": "external"}
    assert [taint["key"] for taint in init["nodeRegistration"]["taints"]] == [
        "a",
        "node-role.kubernetes.io/control-plane",
    ]
    assert kubelet["maxPods"] == 50


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize("version", [pytest.param("1.30.3", marks=pytest.mark.slow), "1.33.4"])
def test_the_real_kubeadm_accepts_each_layout_and_a_control_planes_join(version, tmp_path):
    (tmp_path / "discovery.conf").touch()
    options = {"kubeadm": f"v{version}", "seconds": 90, "advertise": "192.0.2.7"}
    join = join_configuration(CLUSTER, "two", Registration(), **options)
    for text in (text_for(version, []), text_for(version, ["https://192.0.2.8:2379"]), join):
        command = [binaries(version) / "kubeadm", "config", "validate", "--config", "/dev/stdin"]
        result = subprocess.run(
            command, input=text, capture_output=True, text=True, check=False, cwd=tmp_path
        )
        assert (result.returncode, result.stderr) == (0, "")


def test_a_repeated_flag_keeps_all_of_its_values_in_order():
    issuers = [{"name": "service-account-issuer", "value": f"https://{name}.example"} for name in "ba"]
    _, cluster, _ = yaml.safe_load_all(text_for("1.33.4", [], apiServer={"extraArgs": issuers}))
    assert cluster["apiServer"]["extraArgs"] == issuers
    with pytest.raises(Failure, match="service-account-issuer is repeated"):
        text_for("1.30.3", [], apiServer={"extraArgs": issuers})
