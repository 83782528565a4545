"""Working out the runs that bring one cluster to what the fleet file says."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from controlplane.errors import some_of
from nodes import desired
from nodes.imports.changes import Change
from nodes.imports.parsed_file import Entry, InvalidInput, ParsedFile
from nodes.models import JOINED, Cluster, Mode, Node, NodeRole
from nodes.models.hosts import lags_behind
from nodes.validators import with_v
from provisioning.fleet import add_on_stages, directives
from provisioning.fleet.scope import Stage
from provisioning.steps.upgrade.cluster import version_problem
from provisioning.workflows import WORKFLOWS, configure
from provisioning.workflows.base.request import MAX_NODES

CONFIGURED = {*desired.ASPECTS.values(), "openyurt-settings"}  # the aspects of drift that `configure` fixes
ROUTE = {"address", "port", "via", "credential", "host_key"}
DEFAULTED = {
    "yurthub_version"
}  # every export has it, so it does not show that a team wants something changed


@dataclass(frozen=True)
class Listed:
    """A node in the file."""

    change: Change[Node]
    after: Node  # as it will be in the inventory

    @property
    def entry(self) -> Entry:
        return self.change.entry

    @property
    def is_joined(self) -> bool:
        return self.change.item.state in JOINED and "cluster" not in self.change.fields


def in_batches(names: Sequence[str]) -> list[list[str]]:
    return [list(names[start : start + MAX_NODES]) for start in range(0, len(names), MAX_NODES)]


class ClusterStages:
    def __init__(
        self,
        parsed: ParsedFile,
        cluster: Cluster,
        change: Change[Cluster] | None,
        listed: list[Listed],
        leaving: Set[str],
    ) -> None:
        self.parsed, self.cluster, self.listed, self.leaving = parsed, cluster, listed, leaving
        self.entry = change.entry if change else None
        fields = change.fields if change and cluster.pk else {}
        self.edits = {name: value for name, value in fields.items() if name in desired.OF_CLUSTER}
        self.version = with_v(str(directives.value(self.entry, "version") or ""))
        self.joining = [one for one in listed if self._joins(one)]
        self.is_new = not cluster.endpoint
        will_exist = self.joining or not self.is_new
        self.openyurt, self.add_ons = (
            add_on_stages.of(cluster, change.fields) if change and will_exist else ([], [])
        )

    def _joins(self, node: Listed) -> bool:
        with self.parsed.about(node.entry):
            is_outside = not (node.is_joined and self.cluster.endpoint) and node.after.role != NodeRole.ETCD
            return directives.is_on(node.entry, "join") and is_outside
        return False

    def _stage(self, title: str, workflow: str, **fields: Any) -> Stage:
        return Stage(title=title, workflow=workflow, cluster=self.cluster.name, **fields)

    @property
    def _planes(self) -> list[Listed]:
        return [one for one in self.joining if one.after.role == NodeRole.CONTROL_PLANE]

    def start(self) -> Iterator[Stage]:
        """Create or adopt the cluster. It is never created unasked, since a host may be blank by mistake."""
        if not (self.is_new and self.joining):
            return
        names = [one.after.name for one in self._planes]
        if not names:
            cause = f"{self.joining[0].after} cannot join {self.cluster}, which has no control plane yet."
            remedy = "List a node of that cluster with `role: control-plane`, or set `join: false`."
            self.parsed.fail_at(self.joining[0].entry, "cluster", cause, remedy)
        elif directives.has(self.entry, "create"):
            params = directives.mapping(self.entry, "create") | (
                {"version": self.version} if self.version else {}
            )
            with directives.refusals_at("create"):
                WORKFLOWS["create-cluster"].parse(params)
            etcd = [one.after.name for one in self.listed if one.after.role == NodeRole.ETCD]
            says = {name: f"Create {self.cluster}, with {name} as a control-plane node." for name in names}
            says |= {name: f"Set up {name} as an etcd host of {self.cluster}." for name in etcd}
            yield self._stage(
                f"Create {self.cluster}", "create-cluster", nodes=list(says), params=params, forecast=says
            )
        else:
            says = {
                names[0]: f"Read the existing cluster of {names[0]} into the inventory, as {self.cluster}."
            }
            yield self._stage(f"Adopt {self.cluster}", "adopt", nodes=names[:1], forecast=says)

    def joins(self) -> Iterator[Stage]:
        are_created = self.is_new and directives.has(self.entry, "create")
        for role in (NodeRole.WORKER,) if are_created else (NodeRole.CONTROL_PLANE, NodeRole.WORKER):
            nodes = {one.after.name: one for one in self.joining if one.after.role == role}
            for names in in_batches(list(nodes)):
                is_edited = self.edits or any(nodes[name].change.fields for name in names)
                is_unknown = self.is_new or self.openyurt or is_edited
                says = {name: self._join_sentence(nodes[name].after) for name in names} if is_unknown else {}
                yield self._stage(
                    f"Join {some_of(names, 3)} to {self.cluster}",
                    "join",
                    nodes=names,
                    params={"role": role.value},
                    parallelism=1 if role == NodeRole.CONTROL_PLANE else None,
                    forecast=says,
                )

    def _join_sentence(self, node: Node) -> str:
        pool = node.node_pool and f" in the pool {node.node_pool}"
        unless = ", unless it has joined" * (self.is_new and not directives.has(self.entry, "create"))
        kind = f"{'an' if node.mode == Mode.EDGE else 'a'} {node.mode} {node.role} node"
        return f"Join {node} ({node.address}) to {self.cluster} as {kind}{pool}{unless}."

    def configuration(self) -> Iterator[Stage]:
        """Only nodes whose settings were edited, or that have drifted, are contacted."""
        if self.is_new:
            return
        drifted = self.cluster.drift.filter(accepted=False, aspect__in=CONFIGURED).values_list(
            "node", flat=True
        )
        suspects, listed = set(drifted), {one.after.name: one for one in self.listed}
        members = [one.change.item for one in self.listed if one.is_joined]
        if self.entry:  # the cluster's settings also concern nodes that the file does not list
            members += [node for node in self._members() if node.name not in listed]
        edits: dict[str, dict[str, Any]] = {}
        for node in (
            node for node in members if node.role != NodeRole.ETCD and node.name not in self.leaving
        ):
            given = listed[node.name].change.fields if node.name in listed else {}
            own = {name: value for name, value in given.items() if name in desired.OF_NODE}
            pending = node.unchecked_edits.split()
            if node.name in listed:
                is_due = bool(own or pending or node.pk in suspects)
            else:
                is_due = bool(desired.concerning(node, pending))
            if is_due or desired.concerning(node, self.edits):
                edits[node.name] = own
                self._require_configurable(node, own, listed.get(node.name))
        if edits:
            title = f"Configure {some_of(list(edits), 3)}"
            is_rerouted = any(listed[name].change.fields.keys() & ROUTE for name in edits if name in listed)
            says = (
                {name: f"Bring {name} to its settings." for name in edits}
                if is_rerouted or self.openyurt
                else {}
            )
            yield self._stage(
                title,
                "configure",
                nodes=list(edits),
                node_edits=edits,
                cluster_edits=self.edits,
                forecast=says,
            )

    def _members(self) -> list[Node]:
        return list(self.cluster.nodes.filter(state__in=JOINED).order_by("name"))

    def _require_configurable(self, node: Node, edits: dict[str, Any], listed: Listed | None) -> None:
        if listed and edits.keys() & desired.OPENYURT:
            with self.parsed.about(listed.entry), directives.refusals_at("mode"):
                configure.scope_for(node, self.cluster, edits, self.edits)

    def first_configuration(self) -> Iterator[Stage]:
        """Apply what `adopt`, `create-cluster` and the join of a control-plane node leave undone."""
        shared = self.entry.fields.keys() & desired.OF_CLUSTER.keys() - DEFAULTED if self.entry else set()
        if self.is_new and not directives.has(self.entry, "create"):
            names = [
                one.after.name
                for one in self.joining
                if shared or one.entry.fields.keys() & desired.OF_NODE.keys()
            ]
        else:
            names = [
                one.after.name
                for one in self._planes
                if shared & set(desired.CONTROL_PLANE_ARGUMENTS)
                or (self.is_new and one.after.mode != Mode.PLAIN)
            ]
        if names:
            says = {name: f"Bring {name} to its settings, which may restart its kubelet." for name in names}
            yield self._stage(f"Configure {some_of(names, 3)}", "configure", nodes=names, forecast=says)

    def upgrade(self, *, follows_others: bool) -> Iterator[Stage]:
        is_created = self.is_new and directives.has(self.entry, "create")
        if not self.version or is_created or (self.is_new and not self.joining):
            return
        held, behind = [], []
        for one in self.listed:
            with self.parsed.about(one.entry):
                if not directives.is_on(one.entry, "upgrade"):
                    held += [one.after.name] * (one.after.role == NodeRole.WORKER)
                elif one.is_joined and lags_behind(one.change.item, self.version):
                    behind.append(one.after.name)
        if self.version == self.cluster.version and not behind:
            return
        params = directives.mapping(self.entry, "upgrade") | {"version": self.version}
        params["without"] = sorted({*held, *self.leaving})
        with directives.refusals_at("upgrade" if directives.has(self.entry, "upgrade") else "version"):
            WORKFLOWS["upgrade"].parse(params)
        if self.cluster.is_k3s:
            raise InvalidInput(
                None, "Nodeyard does not upgrade k3s clusters.", "Remove `version`.", field="version"
            )
        if self.cluster.version and (problem := version_problem(self.cluster.version, self.version)):
            raise InvalidInput(None, problem.cause, problem.remedy, field="version")
        sentence = f"Upgrade {self.cluster} to {self.version}, and drain each node that is older."
        says = {"": sentence} if follows_others or self.is_new else {}
        title = f"Upgrade {self.cluster} to {self.version}"
        yield self._stage(title, "upgrade", params=params, destructive=True, forecast=says)
