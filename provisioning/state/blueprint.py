"""The settings of a cluster that a run is creating."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Blueprint:
    """The settings that were requested for a new cluster."""

    version: str  # if empty, it is the version of kubeadm on the first node, or else the default
    pod_range: str
    service_range: str
    pod_network: str
    manifests: str
    image_repository: str
    cloud_provider: str
    etcd_version: str
    etcd_args: dict[str, str]
    cluster_config: dict[str, Any]
    kubelet_config: dict[str, Any]
    skip_phases: list[str]
    timeout: int
    first_node_id: int = 0
    endpoint: str = ""  # if empty, it is the address of the first node
    patches: str = ""  # a folder on the first node, with kubeadm patches for its static pods
