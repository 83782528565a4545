"""Reading the kubeadm configuration that a cluster stores for later joins and upgrades."""

from typing import Any

import yaml

from provisioning.errors import Failure
from provisioning.remote.kube import Kube, Object
from provisioning.steps.base.context import Context

PATH = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"
KEY = "ClusterConfiguration"


def config_map(kube: Kube) -> Object:
    stored = kube.get(PATH)
    if stored is None:
        raise Failure(
            "The cluster has no ConfigMap kube-system/kubeadm-config.",
            "Only clusters that were created with kubeadm or k3s can be adopted.",
        )
    return stored


def read(kube: Kube) -> dict[str, Any]:
    return yaml.safe_load(config_map(kube)["data"][KEY])


def of_kubelets(ctx: Context) -> dict[str, Any]:
    """Return the KubeletConfiguration that kubeadm gives to every kubelet of the cluster."""
    if not ctx.cluster.endpoint:  # this run is creating the cluster
        return ctx.blueprint.kubelet_config
    stored = ctx.kube.get("/api/v1/namespaces/kube-system/configmaps/kubelet-config")
    return yaml.safe_load(stored["data"]["kubelet"]) if stored else {}


def image_repository(ctx: Context) -> str:
    given = read(ctx.kube).get("imageRepository") if ctx.cluster.endpoint else ctx.blueprint.image_repository
    return given or "registry.k8s.io"


def external_etcd(configuration: dict[str, Any]) -> dict[str, Any]:
    """Return the settings for an external etcd, or {} if etcd is stacked."""
    return (configuration.get("etcd") or {}).get("external") or {}


def extra_arguments(component: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Return each flag's name and value, in order. A name can repeat, such as service-account-issuer."""
    arguments = (component or {}).get("extraArgs") or {}
    if isinstance(arguments, list):  # v1beta4; v1beta3 has a map
        return [(argument["name"], argument["value"]) for argument in arguments]
    return list(arguments.items())


def pod_ranges(ctx: Context) -> list[str]:
    if not ctx.cluster.endpoint:
        return ctx.blueprint.pod_range.split(",")
    networking = {} if ctx.cluster.is_k3s else read(ctx.kube).get("networking") or {}
    return (networking.get("podSubnet") or "").replace(",", " ").split()


COMPONENTS = ("apiServer", "controllerManager", "scheduler")
