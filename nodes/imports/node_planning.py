"""What an import does to nodes. It takes nothing away, and never changes what a member is in its cluster."""

from typing import Any

from nodes import ssh_keys
from nodes.imports.changes import Change, Registry, added_to, on_its_line
from nodes.imports.formats import own
from nodes.imports.node_matching import Described, KnownNodes
from nodes.imports.reading import Entry, Reading, Unreadable
from nodes.imports.routes import Routes
from nodes.models import Cluster, Node, NodeRole, cluster_secrets

IDENTITY = ("cluster", "kubernetes_name", "role")


class NodePlanner:
    def __init__(self, reading: Reading, routes: Routes, clusters: Registry[Cluster], cluster: str) -> None:
        self.reading, self.routes, self.clusters, self.cluster = reading, routes, clusters, cluster
        rows = Node.objects.select_related("cluster", "via").defer(*cluster_secrets("cluster__"))
        self.nodes = Registry(Node, iter(rows.order_by("id")))
        self._known = KnownNodes(self.nodes.by_name.values())
        self._credentials = {one.pk: one for one in routes.credentials.by_name.values()}
        self._in_clusters = {
            (str(one.cluster), one.kubernetes_name): one.name
            for one in self.nodes.by_name.values()
            if one.cluster
        }
        self._places: dict[tuple[str, int, str], Entry] = {}

    def add(self, entry: Entry) -> None:
        if self.reading.format == own.FORMAT:
            self._add_exported(entry)
        elif not entry.fields["address"]:
            self.reading.warn(entry.line, f"{entry.name:.80} is not reached over SSH.", "It is left out.")
            self.nodes.changes.append(Change(Node(name=entry.name), entry, action="skip"))
        else:
            self._add_foreign(entry)

    def _add_exported(self, entry: Entry) -> None:
        if node := self.nodes.by_name.get(entry.name):
            self._put(node, _merged(node, entry.fields), entry)
        else:
            needed = {"name": entry.name, "kubernetes_name": _kubernetes_name(entry.name), "credential": ""}
            self._put(Node(), needed | entry.fields, entry)

    def _add_foreign(self, entry: Entry) -> None:
        fields: dict[str, Any] = entry.fields | ({"cluster": self.cluster} if self.cluster else {})
        if via := self.routes.jump_host_for(entry):
            fields["via"] = via.name
        if entry.roles:
            is_worker = "worker" in entry.roles and NodeRole.CONTROL_PLANE not in entry.roles
            fields["role"] = NodeRole.WORKER.value if is_worker else entry.roles[0]
        texts = {name: fields.get(name, "") for name in ("cluster", "address", "via", "node_ip")}
        kubernetes_name = fields.get("kubernetes_name") or _kubernetes_name(entry.name)
        host = Described(entry.name, kubernetes_name, port=fields.get("port", 22), **texts)
        first = self._places.setdefault((host.address, host.port, host.via), entry)
        if first is not entry:
            cause = f"{entry.name:.80} has the address of {first.name:.80}."
            raise Unreadable(entry.line, cause, "Keep one of them.")
        node = self._known.find(host)
        has_login = entry.login.password or self.routes.chosen
        if "credential" not in fields and (node is None or has_login):
            fields["credential"] = self.routes.credential_for(entry.login, entry).name
        if node:
            self._put(node, _merged(node, fields), entry)
        else:
            self._put(
                Node(), fields | {"name": self._name(host, entry), "kubernetes_name": kubernetes_name}, entry
            )

    def _name(self, host: Described, entry: Entry) -> str:
        other = self.nodes.by_name.get(host.name)
        if other is None or (other.pk is None and str(other.cluster or "") == host.cluster):
            return host.name  # which is refused if the file has it twice
        if not host.cluster or str(other.cluster) == host.cluster:
            remedy = "If it is the same machine, change its address there. If not, name this file's cluster."
            raise Unreadable(entry.line, f"The inventory has {other} at {other.address}.", remedy)
        return self.nodes.free_name(f"{host.cluster[:60]}-{host.name}")

    def _put(self, node: Node, given: dict[str, Any], entry: Entry) -> None:
        fields = dict(given)
        for name in IDENTITY if node.is_member else ():
            if name in fields and fields.pop(name) != str(getattr(node, name)):
                cause = f"{node} is a member of {node.cluster}, and keeps its {name.replace('_', ' ')}."
                self.reading.warn(entry.line, cause, "The cluster's word counts.")
        fields |= self._referred_to(fields, entry)
        with on_its_line(entry):
            if fields.get("host_key"):
                fields["host_key"] = ssh_keys.read_host_key(fields["host_key"])
        self.nodes.put(node, fields, entry)
        self._check_whole(node, self.nodes.changes[-1].fields, entry)

    def _referred_to(self, fields: dict[str, Any], entry: Entry) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if "credential" in fields:
            found["credential"] = self.routes.credentials.find(fields["credential"], entry.line)
        if "via" in fields:
            found["via"] = self.routes.jump_hosts.find(fields["via"], entry.line) if fields["via"] else None
        if name := fields.get("cluster"):
            new = Entry(name, entry.line)
            found["cluster"] = self.clusters.find(
                name, entry.line, lambda: self.clusters.put_by_name(new, {})
            )
        elif "cluster" in fields:
            found["cluster"] = None
        return found

    def _check_whole(self, node: Node, changes: dict[str, Any], entry: Entry) -> None:
        if not changes.keys() & {"credential", "address", "cluster", "kubernetes_name"}:
            return
        address, cluster, name = (
            changes[key] if key in changes else getattr(node, key)
            for key in ("address", "cluster", "kubernetes_name")
        )
        credential = changes.get("credential") or self._credentials[node.credential_id]
        self.routes.require_limits(credential, address, cluster, entry)
        if cluster and (other := self._in_clusters.setdefault((cluster.name, name), node.name)) != node.name:
            raise Unreadable(entry.line, f"{other} is already {name} in {cluster}.", "Give it another name.")


def _kubernetes_name(name: str) -> str:
    return name.lower().replace("_", "-").strip(".-")


def _merged(node: Node, fields: dict[str, Any]) -> dict[str, Any]:
    kept = {"node_ip"} if node.is_member and node.node_ip else set()
    return added_to(node, {name: value for name, value in fields.items() if name not in kept})
