"""The inventory's fields that are settings of a joined node, and which of them await a comparison."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from nodes.models import HAS_NODE, JOINED, Cluster, Named, Node, NodeRole

CONTROL_PLANE_ARGUMENTS = ("api_server_args", "controller_manager_args", "scheduler_args")
OPENYURT = ("mode", "pool", "hub_form", "hub_identity", "hub_clients", "autonomy")
# For each field, the aspect of drift that compares it. `configure` applies all of these.
OF_NODE = {
    **dict.fromkeys(("labels", "taints"), "labels"),
    **dict.fromkeys(("node_ip", "provider_id", "kubelet_args", "kubelet_config"), "kubelet-settings"),
    **dict.fromkeys(OPENYURT, "wiring"),
}
OF_CLUSTER = {
    **dict.fromkeys(
        ("cloud_provider", "kubelet_args", "kubelet_config", "pool_settings"), "kubelet-settings"
    ),
    **dict.fromkeys(("proxy", "proxy_login", "no_proxy", "registry_mirrors", "trusted_cas"), "host"),
    **dict.fromkeys(("yurthub_version", "yurthub_image", "yurthub_args"), "wiring"),
    **dict.fromkeys(CONTROL_PLANE_ARGUMENTS, "control-plane-args"),
}
ASPECTS = OF_NODE | OF_CLUSTER

Item = TypeVar("Item", Node, Cluster)


def edited(item: Item, edits: Mapping[str, Any]) -> Item:
    """Return the item as it would be after the edits. The item itself is not changed."""
    result = copy.copy(item) if edits else item
    for name, value in edits.items():
        setattr(result, name, value)
    return result


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def concerning(node: Node, cluster_fields: Iterable[str]) -> set[str]:
    """Return those of a cluster's fields that are settings of this node."""
    others = set() if node.role == NodeRole.CONTROL_PLANE else set(CONTROL_PLANE_ARGUMENTS)
    if node.mode == "plain":
        others |= {"pool_settings", "yurthub_version", "yurthub_image", "yurthub_args"}
    return (OF_CLUSTER.keys() & cluster_fields) - others


def note_edits(item: Named, fields: Iterable[str]) -> None:
    """Record on each joined node that these fields have changed. Call this inside a transaction."""
    if isinstance(item, Node) and item.is_member and OF_NODE.keys() & fields:
        item.unchecked_edits = unchecked_after(item, fields)
        Node.objects.filter(pk=item.pk).update(unchecked_edits=item.unchecked_edits)
    elif isinstance(item, Cluster) and (names := OF_CLUSTER.keys() & fields):
        members = item.nodes.filter(HAS_NODE, state__in=JOINED).only(
            "cluster", "role", "mode", "unchecked_edits"
        )
        by_edits: dict[str, list[int]] = defaultdict(list)
        for node in members.order_by("pk").select_for_update(no_key=True):  # in the order that runs use
            by_edits[_with(node, concerning(node, names))].append(node.pk)
        for edits, ids in by_edits.items():
            Node.objects.filter(pk__in=ids).update(unchecked_edits=edits)


def unchecked_after(node: Node, fields: Iterable[str]) -> str:
    """Return the node's `unchecked_edits` once these fields have changed."""
    return _with(node, OF_NODE.keys() & fields) if node.is_member else node.unchecked_edits


def _with(node: Node, names: set[str]) -> str:
    return " ".join(sorted({*node.unchecked_edits.split(), *names}))


def note_comparison(node: Node) -> None:
    """Clear the edits that this copy of the node had. A later edit has not been compared."""
    if node.unchecked_edits:
        Node.objects.filter(pk=node.pk, unchecked_edits=node.unchecked_edits).update(unchecked_edits="")
