"""Works out what importing a parsed file would change, without writing anything."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from controlplane.accounts.models import digest
from controlplane.audit.events import auditable
from nodes import actions
from nodes.imports.changes import Change, FieldGuard, Registry, errors_at_line
from nodes.imports.formats import nodeyard_export
from nodes.imports.node_planning import NodePlanner
from nodes.imports.parsed_file import Entry, ParsedFile
from nodes.imports.routes import Routes, with_parsed_host_key
from nodes.imports.stack_planning import StackPlanner
from nodes.models import Cluster, Credential, JumpHost, Named, Script


@dataclass(frozen=True)
class Options:
    cluster: str = ""
    credential: str = ""
    stack: str = ""


class Plan:
    """The changes of an import. In `changes`, each kind comes after the kinds that it refers to."""

    def __init__(self, parsed: ParsedFile, options: Options) -> None:
        self.parsed, self._routes = parsed, Routes(parsed)
        self._clusters = Registry(Cluster, iter(Cluster.objects.all()))
        self._scripts = Registry(
            Script, iter(Script.objects.select_related("cluster") if parsed.scripts else ())
        )
        self._added_scripts: Counter[str] = Counter()
        self.limits: list[tuple[Credential, list[Cluster]]] = []  # the cluster limits of new credentials
        nodes = NodePlanner(parsed, self._routes, self._clusters, options.cluster)
        stack = StackPlanner(parsed, options.stack)
        self._warn_of_unused(options)
        with parsed:
            if options.credential:
                self._routes.chosen = self._routes.credentials.find(options.credential, None)
            self._each(parsed.clusters, self._add_cluster)
            self._each(parsed.credentials, self._add_credential)
            self._each(parsed.jump_hosts, self._add_jump_host)
            self._each(parsed.nodes, nodes.add)
            self._each(parsed.hardware, stack.add_hardware)
            self._each(parsed.templates, stack.add_template)
            self._each(parsed.scripts, self._add_script)
        self.changes: dict[str, list[Change[Any]]] = {
            "clusters": self._clusters.changes,
            "credentials": self._routes.credentials.changes,
            "jump_hosts": self._routes.jump_hosts.changes,
            "nodes": nodes.nodes.changes,
            "hardware": stack.hardware.changes,
            "templates": stack.templates.changes,
            "scripts": self._scripts.changes,
        }

    def _each(self, entries: list[Entry], add: Callable[[Entry], object]) -> None:
        for entry in entries:
            with self.parsed.about(entry):
                add(entry)

    def _guard(self, item: Named, entry: Entry, protections: dict[str, Any]) -> FieldGuard:
        """Guard the `protections` that are set, so that importing an old export cannot loosen them."""
        guard = FieldGuard(item, {"name": entry.name} | entry.fields, entry, self.parsed)
        for name, value in protections.items():
            if value:
                why = "an import never loosens a credential's limits or turns approvals off"
                guard.keep(name, value, why, f"To change the value, edit {item} on its page.")
        return guard

    def _add_cluster(self, entry: Entry) -> None:
        cluster = self._clusters.by_name.get(entry.name) or Cluster()
        guard = self._guard(cluster, entry, {"requires_approval": cluster.requires_approval})
        self._clusters.put_guarded(guard, entry)

    def _add_credential(self, entry: Entry) -> None:
        known = self._routes.credentials
        credential = known.by_name.get(entry.name) or Credential()
        clusters = sorted(map(str, credential.clusters.all())) if credential.pk else []
        guard = self._guard(credential, entry, {"clusters": clusters, "networks": credential.networks})
        wanted = [
            self._clusters.find(name, entry.line, "clusters") for name in guard.fields.pop("clusters", [])
        ]
        self._routes.add_credential(credential, guard.fields, entry)
        change = known.changes[-1]
        change.refused = guard.refused
        if credential.pk and wanted:
            change.action, change.fields["clusters"], change.before["clusters"] = "update", wanted, []
        elif wanted:
            self.limits.append((credential, wanted))

    def _add_jump_host(self, entry: Entry) -> None:
        routes = self._routes
        jump_host = routes.jump_hosts.by_name.get(entry.name) or JumpHost()
        needed = {"name": entry.name} | ({} if jump_host.pk else {"credential": ""})
        guard = FieldGuard(jump_host, with_parsed_host_key(needed | entry.fields, entry), entry, self.parsed)
        guard.keep_pinned_route()
        guard.fields |= routes.resolve_names(guard.fields, entry)
        routes.jump_hosts.put_guarded(guard, entry)

    def _add_script(self, entry: Entry) -> None:
        script, fields = (
            self._scripts.by_name.get(entry.name) or Script(),
            {"name": entry.name} | entry.fields,
        )
        if "cluster" in fields or not script.pk:
            cluster = fields["cluster"] = self._clusters.find(
                fields.get("cluster", ""), entry.line, "cluster"
            )
            if not (script.pk and script.cluster == cluster):
                self._added_scripts[cluster.name] += 1
                with errors_at_line(entry, "cluster"):
                    actions.require_room_for_scripts(cluster, self._added_scripts[cluster.name])
        self._scripts.put(script, fields, entry)

    def _warn_of_unused(self, options: Options) -> None:
        if self.parsed.format == nodeyard_export.FORMAT:
            for name in (name for name in ("cluster", "credential") if getattr(options, name)):
                cause = f"The `{name}` option is ignored, because an export specifies each node's {name}."
                self.parsed.warn(None, cause, f"To use another {name}, edit the file.")

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(change.action for changes in self.changes.values() for change in changes)

    @property
    def changed(self) -> bool:
        return bool(self.counts["create"] or self.counts["update"])

    @cached_property
    def digest(self) -> str:
        """A hash of the old and new values of every change, without secrets."""
        changes = [
            [
                kind,
                one.item.name,
                one.action,
                auditable(one.item, one.before),
                auditable(one.item, one.fields),
            ]
            for kind, changes in self.changes.items()
            for one in changes
        ]
        return digest(json.dumps([changes, self.limits], default=str))
