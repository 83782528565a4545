"""Building the configuration for `kubeadm init`."""

from typing import Any

from nodes.desired import merged
from nodes.models import Cluster
from provisioning.remote import paths
from provisioning.state.blueprint import Blueprint
from provisioning.state.registration import Registration
from provisioning.steps.base.kubeadm_config import COMPONENTS, extra_arguments
from provisioning.steps.kubeadm.join_configuration import (
    as_arguments,
    as_text,
    header,
    node_registration,
    speaks_v1beta4,
)


def init_configuration(
    blueprint: Blueprint,
    cluster: Cluster,
    name: str,
    registration: Registration,
    *,
    kubeadm: str,
    advertise: str,
    endpoint: str,
    etcd_endpoints: list[str],
) -> str:
    """Return the configuration as YAML. If `etcd_endpoints` is empty, etcd is stacked."""
    settings = Cluster(cloud_provider=blueprint.cloud_provider, kubelet_args=cluster.kubelet_args)
    init = header("InitConfiguration", kubeadm) | {
        "localAPIEndpoint": {"advertiseAddress": advertise},
        "nodeRegistration": node_registration(
            settings, name, registration, kubeadm=kubeadm, control_plane=True
        ),
        "bootstrapTokens": [{"ttl": "1m"}],  # kubeadm requires a token, but each join creates its own
    }
    if blueprint.patches:
        init["patches"] = {"directory": blueprint.patches}
    if speaks_v1beta4(kubeadm):
        waits = ("controlPlaneComponentHealthCheck", "kubeletHealthCheck")
        init["timeouts"] = dict.fromkeys(waits, f"{blueprint.timeout}s")
    generated = header("ClusterConfiguration", kubeadm) | {
        "clusterName": cluster.name,
        "kubernetesVersion": blueprint.version,
        "controlPlaneEndpoint": endpoint,
        "networking": {"podSubnet": blueprint.pod_range, "serviceSubnet": blueprint.service_range},
        "etcd": _etcd(blueprint, etcd_endpoints, kubeadm),
    }
    if blueprint.image_repository:
        generated["imageRepository"] = blueprint.image_repository
    document = merged(generated, blueprint.cluster_config)
    for component in COMPONENTS:
        given = document.get(component) or {}
        arguments = extra_arguments(given)
        if component == "controllerManager" and blueprint.cloud_provider:
            others = [argument for argument in arguments if argument[0] != "cloud-provider"]
            arguments = [*others, ("cloud-provider", blueprint.cloud_provider)]
        if arguments:
            document[component] = given | {"extraArgs": as_arguments(arguments, kubeadm)}
    kubelet = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    return as_text(init, document, kubelet | blueprint.kubelet_config)


def _etcd(blueprint: Blueprint, endpoints: list[str], kubeadm: str) -> dict[str, Any]:
    if endpoints:
        files = dict(zip(("caFile", "certFile", "keyFile"), paths.ETCD_CLIENT_FILES, strict=True))
        return {"external": {"endpoints": endpoints, **files}}
    local = {"extraArgs": as_arguments(blueprint.etcd_args.items(), kubeadm)}
    tag = {"imageTag": f"{blueprint.etcd_version.removeprefix('v')}-0"} if blueprint.etcd_version else {}
    return {"local": local | tag}
