"""Merging what was found in a cluster with what is already in the inventory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q
from django.utils.text import slugify

from nodes.models import Cluster, Named, Node, NodeRole
from nodes.named import free_name
from nodes.validators import is_ip, parse_taint


@dataclass(frozen=True)
class FoundNode:
    name: str
    addresses: list[str]  # the best one to reach it by comes first
    machine_id: str
    ready: bool
    kubelet: str
    desired: dict[str, Any]  # fields of Node
    warning: str = ""  # about what `desired` lacks


@dataclass
class Change:
    item: Named
    fields: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, item: Named, wanted: dict[str, Any]) -> "Change":
        return cls(
            item,
            {name: value for name, value in wanted.items() if not item.pk or getattr(item, name) != value},
        )


def match_nodes(cluster: Cluster, entry: Node, entry_name: str, found: list[FoundNode]) -> dict[str, Node]:
    """The inventory's node for each Kubernetes name that has one. Surer evidence is used first."""
    matches = {entry_name: entry} if any(node.name == entry_name for node in found) else {}
    members = list(cluster.nodes.exclude(pk=entry.pk)) if cluster.pk else []
    free = members + list(Node.objects.filter(cluster=None).exclude(pk=entry.pk))
    for keys_of_known, keys_of_found in _evidence(cluster, entry):
        index: dict[str, Node] = {}
        for known in reversed([node for node in free if node not in matches.values()]):
            index |= dict.fromkeys(filter(None, keys_of_known(known)), known)
        taken = {node.pk for node in matches.values()}
        for node in found:
            candidate = next((index[key] for key in keys_of_found(node) if key in index), None)
            if (
                candidate
                and node.name not in matches
                and candidate.pk not in taken
                and not _contradicts(candidate, node)
            ):
                matches[node.name] = candidate
                taken.add(candidate.pk)
    return matches


def _evidence(cluster: Cluster, entry: Node) -> list[tuple[Any, Any]]:
    def is_member(known: Node) -> bool:
        return cluster.pk is not None and known.cluster_id == cluster.pk

    def address_says_nothing(known: Node) -> bool:
        return not is_ip(known.address) or known.via_id is not None or known.port != entry.port

    def machine(machine_id: str, addresses: list[str]) -> list[str]:
        return [f"{machine_id} {address}" for address in addresses if machine_id]  # clones share the id

    return [
        (lambda known: [is_member(known) and known.kubernetes_name], lambda node: [node.name]),
        (
            lambda known: machine(known.facts.get("machine_id", ""), known.facts.get("addresses", [])),
            lambda node: machine(node.machine_id, node.addresses),
        ),
        # An address means the same machine only along the same route: two shops may both use 192.168.1.10.
        (
            lambda known: [known.via_id == entry.via_id and known.address],
            lambda node: [*node.addresses, node.name],
        ),
        (
            lambda known: known.node_ip.split(",") if known.via_id == entry.via_id else [],
            lambda node: node.addresses,
        ),
        (lambda known: [address_says_nothing(known) and known.kubernetes_name], lambda node: [node.name]),
    ]


def _contradicts(known: Node, node: FoundNode) -> bool:
    """A node that was never reached has no machine id, and a member's is new after a reinstall."""
    return known.cluster_id is None and known.facts.get("machine_id", node.machine_id) != node.machine_id


def node_changes(
    cluster: Cluster, entry: Node, found: list[FoundNode], matches: dict[str, Node]
) -> Iterator[Change]:
    names = set(Node.objects.values_list("name", flat=True))
    for node in found:
        known = matches.get(node.name)
        wanted = node.desired | {"cluster": cluster, "kubernetes_name": node.name}
        if known:
            yield Change.of(known, _keeping_entries(known, wanted))
            continue
        name = free_name(node.name, cluster.name, names)
        names.add(name)
        yield Change.of(Node(), {"name": name} | _like_entry(entry, found, node.addresses[0]) | wanted)


def _like_entry(entry: Node, found: list[FoundNode], address: str) -> dict[str, Any]:
    # A port that only a gateway forwards to the entry node says nothing about the others.
    is_direct = any(entry.address in node.addresses for node in found) or not is_ip(entry.address)
    return {
        "credential": entry.credential,
        "address": address,
        "port": entry.port if is_direct else 22,
        "via": entry.via,
    }


def etcd_host_changes(
    cluster: Cluster,
    entry: Node,
    found: list[FoundNode],
    members: list[tuple[str, str]],
    planned: list[Change],
) -> Iterator[Change]:
    """For etcd members, each a name and an address, whose hosts are no Nodes."""
    names = {*Node.objects.values_list("name", flat=True), *(one.fields.get("name", "") for one in planned)}
    its_own = Q(cluster=None) | Q(cluster=cluster.pk or 0)
    candidates = list(Node.objects.filter(its_own, via=entry.via).order_by("id")) if members else []
    for member, address in members:
        known = [
            node
            for node in candidates
            if address in (node.address, node.node_ip, *node.facts.get("addresses", []))
        ]
        if known:
            # One that is the cluster's already keeps its role: its Node may only have been deleted.
            if not any(node.cluster_id for node in known):
                yield Change.of(known[0], {"cluster": cluster, "role": NodeRole.ETCD.value})
            continue
        name = free_name(
            slugify(member.replace(".", "-").replace("_", "-"))[:60] or "etcd", cluster.name, names
        )
        names.add(name)
        identity = {"name": name, "kubernetes_name": slugify(name).replace("_", "-")[:63].strip("-")}
        role = {"cluster": cluster, "role": NodeRole.ETCD.value}
        yield Change.of(Node(), identity | _like_entry(entry, found, address) | role)


def _keeping_entries(known: Node, wanted: dict[str, Any]) -> dict[str, Any]:
    """What was seen wins, but nothing that a user entered is dropped."""
    taints = {
        (parse_taint(text)["key"], parse_taint(text)["effect"]): text
        for text in [*known.taints, *wanted["taints"]]
    }
    merged = {name: value for name, value in wanted.items() if value}
    return merged | {"labels": known.labels | wanted["labels"], "taints": list(taints.values())}
