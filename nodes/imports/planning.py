"""From what a file says to what would change. Nothing is written here."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from controlplane.accounts.models import digest
from controlplane.audit.events import auditable
from nodes import ssh_keys
from nodes.imports.changes import Change, Registry, on_its_line
from nodes.imports.node_planning import NodePlanner
from nodes.imports.reading import Entry, Reading
from nodes.imports.routes import Routes
from nodes.imports.stack_planning import StackPlanner
from nodes.models import Cluster, Credential


@dataclass(frozen=True)
class Options:
    cluster: str = ""
    credential: str = ""
    stack: str = ""


class Plan:
    """`changes` has each kind after those that it refers to."""

    def __init__(self, reading: Reading, options: Options) -> None:
        self.reading, self._routes = reading, Routes(reading)
        self._clusters = Registry(Cluster, iter(Cluster.objects.all()))
        self.limits: list[tuple[Credential, list[Cluster]]] = []  # of new credentials
        nodes = NodePlanner(reading, self._routes, self._clusters, options.cluster)
        stack = StackPlanner(reading, options.stack)
        with reading:
            if options.credential:
                self._routes.chosen = self._routes.credentials.find(options.credential, None)
            self._each(reading.clusters, self._add_cluster)
            self._each(reading.credentials, self._add_credential)
            self._each(reading.jump_hosts, self._add_jump_host)
            self._each(reading.nodes, nodes.add)
            self._each(reading.hardware, stack.add_hardware)
            self._each(reading.templates, stack.add_template)
        self.changes: dict[str, list[Change[Any]]] = {
            "clusters": self._clusters.changes,
            "credentials": self._routes.credentials.changes,
            "jump_hosts": self._routes.jump_hosts.changes,
            "nodes": nodes.nodes.changes,
            "hardware": stack.hardware.changes,
            "templates": stack.templates.changes,
        }

    def _each(self, entries: list[Entry], add: Callable[[Entry], object]) -> None:
        for entry in entries:
            with self.reading:
                add(entry)

    def _without_loosening(self, entry: Entry, guards: dict[str, Any]) -> dict[str, Any]:
        """The entry's fields but for the `guards` that are set: an old export must not lift them."""
        for name, value in guards.items():
            if value and entry.fields.get(name, value) != value:
                cause = f"{entry.name:.80} keeps its {name}, which the file has otherwise."
                self.reading.warn(entry.line, cause, "Change that on its page.")
        return {name: value for name, value in entry.fields.items() if not guards.get(name)}

    def _add_cluster(self, entry: Entry) -> None:
        known = self._clusters.by_name.get(entry.name) or Cluster()
        fields = self._without_loosening(entry, {"requires_approval": known.requires_approval})
        self._clusters.put_by_name(entry, fields)

    def _add_credential(self, entry: Entry) -> None:
        known = self._routes.credentials
        credential = known.by_name.get(entry.name) or Credential()
        clusters = sorted(map(str, credential.clusters.all())) if credential.pk else []
        fields = self._without_loosening(entry, {"clusters": clusters, "networks": credential.networks})
        wanted = [self._clusters.find(name, entry.line) for name in fields.pop("clusters", [])]
        self._routes.add_credential(credential, {"name": entry.name} | fields, entry)
        if credential.pk and wanted:
            change = known.changes[-1]
            change.action, change.fields["clusters"] = "update", wanted
        elif wanted:
            self.limits.append((credential, wanted))

    def _add_jump_host(self, entry: Entry) -> None:
        fields, routes = dict(entry.fields), self._routes
        fields["credential"] = routes.credentials.find(fields.get("credential"), entry.line)
        fields["via"] = routes.jump_hosts.find(fields["via"], entry.line) if fields.get("via") else None
        with on_its_line(entry):
            if fields.get("host_key"):
                fields["host_key"] = ssh_keys.read_host_key(fields["host_key"])
        routes.jump_hosts.put_by_name(entry, fields)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(change.action for changes in self.changes.values() for change in changes)

    @property
    def changed(self) -> bool:
        return bool(self.counts["create"] or self.counts["update"])

    @cached_property
    def digest(self) -> str:
        """Of what would be written, without the secrets."""
        changes = [
            [kind, one.item.name, one.action, auditable(one.item, one.fields)]
            for kind, changes in self.changes.items()
            for one in changes
        ]
        return digest(json.dumps([changes, self.limits], default=str))
