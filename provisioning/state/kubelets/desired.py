"""A kubelet's desired settings: those of its cluster, then those of its pool, then its own."""

import json
from collections.abc import Mapping
from typing import Any

from nodes.desired import merged
from nodes.models import Cluster, Node
from provisioning.remote import paths
from provisioning.state.registration import Registration

CONFIG_FOLDER_FLAG = "config-dir"
FIRST_WITH_DROP_INS = 30
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}


def _of_pool(cluster: Cluster, node: Node, name: str) -> dict[str, Any]:
    return dict(cluster.pool_settings.get(node.node_pool, {}).get(name, {}))


def configuration(cluster: Cluster, node: Node) -> dict[str, Any]:
    return merged(
        merged(cluster.kubelet_config, _of_pool(cluster, node, "kubelet_config")), node.kubelet_config
    )


def drop_in(cluster: Cluster, node: Node) -> str | None:
    """Return the text of the KubeletConfiguration drop-in, or None if the node needs none."""
    fields = configuration(cluster, node)
    return json.dumps(HEADER | fields, indent=2, sort_keys=True) + "\n" if fields else None


def arguments(cluster: Cluster, node: Node, own: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the extra arguments. `own` replaces the node's kubelet_args."""
    folder = {CONFIG_FOLDER_FLAG: paths.KUBELET_CONFIG_FOLDER} if configuration(cluster, node) else {}
    shared = folder | cluster.kubelet_args | _of_pool(cluster, node, "kubelet_args")
    return {**shared, **(node.kubelet_args if own is None else own)}


def flags(cluster: Cluster, node: Node, requested: Registration | None = None) -> dict[str, str]:
    """Return the extra arguments, and the flags that have fields of their own in the inventory."""
    source = requested or node
    named = {
        "cloud-provider": cluster.cloud_provider,
        "node-ip": source.node_ip,
        "provider-id": source.provider_id,
    }
    return arguments(cluster, node, source.kubelet_args) | {name: one for name, one in named.items() if one}
