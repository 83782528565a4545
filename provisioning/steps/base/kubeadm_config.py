"""Reading the kubeadm configuration that a cluster stores for later joins and upgrades."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import yaml

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.documents import load_yaml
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
    return load_yaml(config_map(kube)["data"][KEY])


def update(kube: Kube, edit: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Store the result of `edit`. The API server refuses this if somebody else has written meanwhile."""
    stored = config_map(kube)
    stored["data"][KEY] = yaml.safe_dump(edit(yaml.safe_load(stored["data"][KEY])))
    kube.replace(PATH, stored)


def with_arguments(
    section: dict[str, Any] | None, flags: Mapping[str, Sequence[str]], api_version: str
) -> dict[str, Any]:
    """Return a component's section in which these flags have these values."""
    arguments = [pair for pair in extra_arguments(section) if pair[0] not in flags]
    arguments += [(name, value) for name, values in flags.items() for value in values]
    listed = [{"name": name, "value": value} for name, value in arguments]
    return (section or {}) | {"extraArgs": dict(arguments) if api_version.endswith("v1beta3") else listed}


def of_kubelets(ctx: Context) -> dict[str, Any]:
    """Return the KubeletConfiguration that kubeadm gives to every kubelet of the cluster."""
    if not ctx.cluster.endpoint:  # this run is creating the cluster
        return ctx.blueprint.kubelet_config
    stored = ctx.until_next_change(_config_map_of_kubelets)
    return load_yaml(stored["data"]["kubelet"]) if stored else {}


def _config_map_of_kubelets(ctx: Context) -> Object | None:
    return ctx.kube.get("/api/v1/namespaces/kube-system/configmaps/kubelet-config")


def image_repository(ctx: Context) -> str:
    given = read(ctx.kube).get("imageRepository") if ctx.cluster.endpoint else ctx.blueprint.image_repository
    return given or "registry.k8s.io"


def has_other_folder(configuration: dict[str, Any]) -> bool:
    """Whether the certificates are not in kubeadm's usual folder, as with Kubespray."""
    return bool(configuration.get("certificatesDir", paths.PKI) != paths.PKI)


def external_etcd(configuration: dict[str, Any]) -> dict[str, Any]:
    """Return the settings for an external etcd, or {} if etcd is stacked."""
    return (configuration.get("etcd") or {}).get("external") or {}


def extra_arguments(component: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Return each flag's name and value, in order. A name can repeat, such as service-account-issuer."""
    arguments = (component or {}).get("extraArgs") or {}
    if isinstance(arguments, list):  # v1beta4; v1beta3 has a map
        return [(argument["name"], argument["value"]) for argument in arguments]
    return list(arguments.items())


def mounted_paths(configuration: dict[str, Any], written: Collection[str]) -> list[str]:
    """Return the paths that the control plane's pods need on a host, besides the files in `written`."""
    return [
        volume["hostPath"]
        for component in COMPONENTS
        for volume in (configuration.get(component) or {}).get("extraVolumes") or []
        if not volume.get("pathType", "").endswith("OrCreate")
        and not any(f"{path}/".startswith(volume["hostPath"].rstrip("/") + "/") for path in written)
    ]


def pod_ranges(ctx: Context) -> list[str]:
    if not ctx.cluster.endpoint:
        return ctx.blueprint.pod_range.replace(",", " ").split()
    networking = {} if ctx.cluster.is_k3s else read(ctx.kube).get("networking") or {}
    return (networking.get("podSubnet") or "").replace(",", " ").split()


COMPONENTS = ("apiServer", "controllerManager", "scheduler")
