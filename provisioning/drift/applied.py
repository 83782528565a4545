"""Keeping track of the labels, taints and kubelet flags that Nodeyard has set on a node."""

from collections.abc import Sequence
from typing import Any

from nodes.models import Node
from nodes.validators import format_taint, parse_taint
from provisioning.drift.models import Applied
from provisioning.engine.models import RunStep, StepState
from provisioning.remote.facts import Facts
from provisioning.state import membership
from provisioning.state.kubelets import desired
from provisioning.state.objects import CONTROL_PLANE_KEYS

JOINS = ("kubeadm-init", "kubeadm-join", "k3s-join")
SET_BY_KUBEADM = (*CONTROL_PLANE_KEYS, "node.kubernetes.io/exclude-from-external-load-balancers")


def of(node: Node) -> Applied:
    return Applied.objects.filter(node=node.pk).first() or Applied(node_id=node.pk)


def taints_of(node: Node) -> list[str]:
    """Return the node's desired taints, spelled as the API server returns them."""
    return [format_taint(parse_taint(one)) for one in node.taints]


def keep_only_desired(node: Node) -> None:
    """Once a difference is accepted, what the inventory no longer has is not Nodeyard's to remove."""
    applied = of(node)
    labels = {key: value for key, value in applied.labels.items() if node.labels.get(key) == value}
    taints = [one for one in applied.taints if one in taints_of(node)]
    Applied.objects.filter(node=node.pk).update(labels=labels, taints=taints)


def follow(node_id: int, facts: Facts, changed: Sequence[RunStep]) -> None:
    """Update the record from the steps that changed the node, when a worker stops working on a run."""
    node = Node.objects.select_related("cluster").filter(pk=node_id).first() if changed else None
    if not (node and node.cluster and membership.is_joined(facts)):
        return
    applied = of(node)
    labels, taints = dict(applied.labels), set(applied.taints)
    for row in changed:
        name, saved = row.name.partition(".")[0], _saved(row)
        if name in JOINS:
            labels |= {key: value for key, value in node.labels.items() if key not in SET_BY_KUBEADM}
            taints |= {one for one in taints_of(node) if parse_taint(one)["key"] not in SET_BY_KUBEADM}
        elif name.endswith("labels-and-taints"):
            if row.state == StepState.SUCCEEDED:
                labels = {key: value for key, value in labels.items() if key not in saved.get("labels", ())}
                taints -= set(saved.get("removed", ()))
            labels |= {key: node.labels[key] for key in saved.get("labels", ()) if key in node.labels}
            taints |= set(saved.get("added", ())) & set(taints_of(node))
    wanted = desired.flags(node.cluster, node)
    # The folder of drop-ins may hold other files too, so its flag is never removed.
    flags = [
        name
        for name, value in sorted(membership.kubelet_of(facts).own_flags().items())
        if name != desired.CONFIG_FOLDER_FLAG and (name in applied.kubelet_flags or wanted.get(name) == value)
    ]
    if (labels, sorted(taints), flags) != (applied.labels, applied.taints, applied.kubelet_flags):
        fields = {"labels": labels, "taints": sorted(taints), "kubelet_flags": flags}
        Applied.objects.update_or_create(node_id=node_id, defaults=fields)


def _saved(row: RunStep) -> dict[str, Any]:
    outputs: Any = row.outputs
    return dict(outputs)
