"""Plans the import of nodes.

It removes nothing, and never changes a joined node's identity in its cluster.
"""

from typing import Any

from nodes.imports.changes import FieldGuard, Registry, errors_at_line, skipped
from nodes.imports.formats import nodeyard_export
from nodes.imports.node_matching import HostInFile, KnownNodes
from nodes.imports.parsed_file import Entry, InvalidInput, ParsedFile
from nodes.imports.roles import main_role
from nodes.imports.routes import Routes, with_parsed_host_key
from nodes.models import Cluster, Node, cluster_secrets
from nodes.validators import default_kubernetes_name

IDENTITY = ("cluster", "kubernetes_name", "role")


class NodePlanner:
    def __init__(self, parsed: ParsedFile, routes: Routes, clusters: Registry[Cluster], cluster: str) -> None:
        self.parsed, self.routes, self.clusters, self.cluster = parsed, routes, clusters, cluster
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
        if self.parsed.format == nodeyard_export.FORMAT:
            self._add_exported(entry)
        elif entry.skip_reason:
            self._skip(entry, entry.skip_reason)
        else:
            self._add_from_other_format(entry)

    def _skip(self, entry: Entry, reason: str) -> None:
        self.nodes.changes.append(skipped(Node(name=entry.name), entry, reason))

    def _add_exported(self, entry: Entry) -> None:
        if node := self.nodes.by_name.get(entry.name):
            self._put(node, entry.fields, entry)
        else:
            needed = {
                "name": entry.name,
                "kubernetes_name": default_kubernetes_name(entry.name),
                "credential": "",
            }
            self._put(Node(), needed | entry.fields, entry)

    def _add_from_other_format(self, entry: Entry) -> None:
        fields = self._fields_of(entry)
        texts = {name: fields.get(name, "") for name in ("cluster", "address", "via", "node_ip")}
        kubernetes_name = fields.get("kubernetes_name") or default_kubernetes_name(entry.name)
        host = HostInFile(entry.name, kubernetes_name, port=fields.get("port", 22), **texts)
        node = self._find(host, entry)
        if node is None and entry.lacks_role:
            self._skip(entry, "The row has no role, although other rows have one.")
            return
        first = self._places.setdefault((host.address, host.port, host.via), entry)
        if first is not entry:
            cause = f"{entry.name:.80} has the same address as {first.name:.80}."
            raise InvalidInput(entry.line, cause, "Correct the address, or remove one of the two hosts.")
        has_login = entry.login.password or self.routes.chosen
        if "credential" not in fields and (node is None or has_login):
            fields["credential"] = self.routes.credential_for(entry.login, entry).name
        if node is None:
            node = Node()
            if not (entry.has_address or self.parsed.format.startswith("ansible")):  # normal in Ansible
                cause = "A new node has no address in the file, so its name is used as its address."
                self.parsed.warn(entry.line, cause, "Add an address, unless the name resolves in DNS.")
            fields |= {"name": self._name(host, entry), "kubernetes_name": kubernetes_name}
        elif not entry.has_address:
            del fields["address"]
        if "kubelet_args" in fields:
            fields["kubelet_args"] = node.kubelet_args | fields["kubelet_args"]
        self._put(node, fields, entry)
        credential = self.nodes.changes[-1].fields.get("credential") or self._credentials[node.credential_id]
        self.routes.warn_of_unused_login(entry.login, entry, credential)

    def _fields_of(self, entry: Entry) -> dict[str, Any]:
        fields = dict(entry.fields)
        if self.cluster:
            if (named := fields.get("cluster", self.cluster)) != self.cluster:
                cause = (
                    f"The file's cluster {named!r:.80} is ignored, because the `cluster` "
                    f"option is {self.cluster}."
                )
                self.parsed.warn(
                    entry.line, cause, "Omit the `cluster` option to use the cluster in the file."
                )
            fields["cluster"] = self.cluster
        if via := self.routes.jump_host_for(entry):
            fields["via"] = via.name
        if entry.roles:
            fields["role"] = main_role(entry.roles)
        return fields

    def _find(self, host: HostInFile, entry: Entry) -> Node | None:
        """Find the host's node. If the file has no address for the host, only the name can identify it."""
        same_name = self.nodes.by_name.get(host.name)
        if same_name is None or same_name.pk is None:
            return self._known.find(host) if entry.has_address else self._known.find_by_name(host)
        is_elsewhere = bool(host.cluster and same_name.cluster and str(same_name.cluster) != host.cluster)
        if entry.has_address:
            gives_route = bool(host.via) or "port" in entry.fields
            is_same = same_name.address == host.address and not (is_elsewhere or gives_route)
            return self._known.find(host) or (same_name if is_same else None)
        if not is_elsewhere:
            return same_name
        if found := self._known.find_by_name(host):
            return found
        cause = (
            f"Node {same_name} is in cluster {same_name.cluster}, but the file puts it in "
            f"cluster {host.cluster}."
        )
        raise InvalidInput(
            entry.line,
            cause,
            "Add the host's address to the file, so that Nodeyard can tell whether it is the same machine.",
        )

    def _name(self, host: HostInFile, entry: Entry) -> str:
        other = self.nodes.by_name.get(host.name)
        if other is None or (other.pk is None and str(other.cluster or "") == host.cluster):
            return host.name  # the registry rejects it if the file has it twice
        if not host.cluster or str(other.cluster) == host.cluster:
            remedy = (
                "If this is the same machine, change the address on the node's page. "
                "If not, set the `cluster` option to this file's cluster."
            )
            raise InvalidInput(
                entry.line, f"The inventory already has a node named {other}, at {other.address}.", remedy
            )
        return self.nodes.free_name(f"{host.cluster[:60]}-{host.name}")

    def _put(self, node: Node, fields: dict[str, Any], entry: Entry) -> None:
        guard = FieldGuard(node, with_parsed_host_key(fields, entry), entry, self.parsed)
        guard.keep_pinned_route()
        for name in (*IDENTITY, *["node_ip"] * bool(node.node_ip)) if node.is_member else ():
            why = f"it is joined to cluster {node.cluster}"
            guard.keep(name, getattr(node, name), why, f"Run `reset` on {node} first, or correct the file.")
        guard.fields |= self.routes.resolve_names(guard.fields, entry)
        if guard.fields.get("cluster"):
            with errors_at_line(entry, "cluster"):
                node.require_not_retired()
        if "cluster" in guard.fields:
            guard.fields["cluster"] = self._cluster_named(guard.fields["cluster"], entry)
        self.nodes.put_guarded(guard, entry)
        self._check_limits_and_name(node, self.nodes.changes[-1].fields, entry)

    def _cluster_named(self, name: str, entry: Entry) -> Cluster | None:
        if not name:
            return None
        if self.parsed.is_exact:  # a misspelled name must not add a cluster
            return self.clusters.find(name, entry.line, "cluster")
        known = self.clusters.by_name.get(name)
        return known or self.clusters.put(Cluster(), {"name": name}, Entry(name, entry.line))

    def _check_limits_and_name(self, node: Node, changes: dict[str, Any], entry: Entry) -> None:
        if not changes.keys() & {"credential", "address", "cluster", "kubernetes_name"}:
            return
        address, cluster, name = (
            changes[key] if key in changes else getattr(node, key)
            for key in ("address", "cluster", "kubernetes_name")
        )
        credential = changes.get("credential") or self._credentials[node.credential_id]
        self.routes.require_limits(credential, address, cluster, entry)
        if cluster and (other := self._in_clusters.setdefault((cluster.name, name), node.name)) != node.name:
            raise InvalidInput(
                entry.line,
                f"Node {other} already has the Kubernetes name {name} in cluster {cluster}.",
                f"Give this host another name. If {other} has replaced it, remove this entry.",
            )
