"""Exports the inventory as importable YAML or as an Ansible inventory. Neither contains secrets."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import Model, QuerySet

from controlplane import documents
from controlplane.accounts.access import visible
from controlplane.accounts.models import User
from controlplane.encryption import EncryptedTextField
from nodes.hardware.models import Origin
from nodes.imports.formats import nodeyard_export
from nodes.models import JOINED, STANDARD_SCHEDULES, Cluster, JumpHost, Node, NodeRole
from nodes.models.clusters import VERSION_FIELDS
from nodes.models.hosts import lags_behind
from nodes.validators import default_kubernetes_name

# The defaults of these differ between releases or installations.
ALWAYS_EXPORTED = (*VERSION_FIELDS, *STANDARD_SCHEDULES)
LAST_LINE = f"version: {nodeyard_export.VERSION}  # Keep this last, so that a truncated file is refused.\n"
ROLE_GROUPS = {
    NodeRole.CONTROL_PLANE: "kube_control_plane",
    NodeRole.WORKER: "kube_node",
    NodeRole.ETCD: "etcd",
}


def as_yaml(user: User | None) -> str:
    document: dict[str, Any] = {"kind": nodeyard_export.KIND}
    for part, model in nodeyard_export.MODELS.items():
        rows = _without_secrets(visible(model._default_manager.order_by("name"), user))
        items: Iterable[Any] = rows.filter(origin=Origin.ENTERED) if part == "hardware" else rows
        if model is JumpHost:
            items = sorted(items, key=lambda one: len(one.jump_hosts()))  # each after its `via`
        document[part] = [_item(one) for one in items]
    return f"{documents.as_yaml(document)}{LAST_LINE}"


def _item(item: Any) -> dict[str, Any]:
    fields = nodeyard_export.fields_of(item._meta.model)
    values = {name: _plain(item, name) for name in fields}
    given = {name: value for name, value in values.items() if not _is_default(item, fields[name], value)}
    return {"name": item.name, **given, **_directives(item)}


def _is_default(item: Any, field: Any, value: Any) -> bool:
    if field.name == "kubernetes_name":
        return bool(value == default_kubernetes_name(item.name))
    return field.name not in ALWAYS_EXPORTED and bool(
        value == ([] if field.many_to_many else field.get_default())
    )


def _directives(item: Any) -> dict[str, Any]:
    """Return what keeps `apply` from changing the item."""
    if isinstance(item, Cluster):
        return {"version": item.version} if item.endpoint and item.version and not item.is_k3s else {}
    if not (isinstance(item, Node) and item.cluster and item.role != NodeRole.ETCD):
        return {}
    if not (item.cluster.endpoint and item.state in JOINED):
        return {"join": False}
    return {"upgrade": False} if lags_behind(item, item.cluster.version) else {}


def _without_secrets(rows: QuerySet[Any]) -> QuerySet[Any]:
    related = [one for one in rows.model._meta.fields if one.is_relation and one.editable]
    models = {"": rows.model} | {f"{one.name}__": one.related_model for one in related}
    secrets = [
        prefix + field.name
        for prefix, model in models.items()
        for field in model._meta.fields
        if isinstance(field, EncryptedTextField)
    ]
    secrets += ["cluster__add_ons", "cluster__maintenance"] * (rows.model is Node)  # they can be long
    return rows.select_related(*(one.name for one in related)).defer(*secrets)


def _plain(item: Model, name: str) -> Any:
    value = getattr(item, name)
    if hasattr(value, "all"):
        return sorted(value.values_list("name", flat=True))
    return str(value) if isinstance(value, Model) else value


def for_ansible(user: User | None) -> dict[str, Any]:
    """Return the nodes as an Ansible dynamic inventory, with Kubespray's groups and variables."""
    jump_hosts = {one.pk: one for one in _without_secrets(JumpHost.objects.all())}
    nodes = _without_secrets(visible(Node.objects.order_by("name"), user))
    with_members = set(Node.objects.filter(etcd_members__isnull=False).values_list("pk", flat=True))
    groups, variables = defaultdict(list), {}
    for node in nodes:
        node.via = jump_hosts.get(node.via_id)
        variables[node.name] = _variables(node)
        for group in _groups(node, holds_etcd=node.pk in with_members):
            groups[group].append(node.name)
    return {"_meta": {"hostvars": variables}} | {name: {"hosts": groups[name]} for name in sorted(groups)}


def _groups(node: Node, *, holds_etcd: bool) -> set[str]:
    more = {"cluster": node.cluster, "mode": node.mode, "pool": node.mode != "plain" and node.pool}
    named = {re.sub(r"\W", "_", f"{prefix}_{value}") for prefix, value in more.items() if value}
    return {ROLE_GROUPS[NodeRole(node.role)], *named, *["etcd"] * holds_etcd}


def _variables(node: Node) -> dict[str, Any]:
    hops = ",".join(map(_as_hop, node.jump_hosts()))
    variables = {
        "ansible_host": node.address,
        "ansible_port": node.port,
        "ansible_user": node.credential.username,
        "ansible_ssh_common_args": hops and f"-J {shlex.quote(hops)}",
        "ip": node.node_ip.partition(",")[0],
        "node_labels": node.labels,
        "node_taints": node.taints,
        "nodeyard_state": node.state,
    }
    return {name: value for name, value in variables.items() if value}


def _as_hop(host: JumpHost) -> str:
    address = f"[{host.address}]" if ":" in host.address else host.address
    return f"{host.credential.username}@{address}:{host.port}"
