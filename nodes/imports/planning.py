"""From what a file says to what would change. Nothing is written here."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from controlplane.accounts.models import digest
from controlplane.audit.events import auditable
from nodes.imports.changes import Change, Guard, Registry
from nodes.imports.formats import own
from nodes.imports.node_planning import NodePlanner
from nodes.imports.reading import Entry, Reading
from nodes.imports.routes import Routes, with_host_key_read
from nodes.imports.stack_planning import StackPlanner
from nodes.models import Cluster, Credential, JumpHost, Named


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
        self._warn_of_unused(options)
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

    def _guard(self, item: Named, entry: Entry, protections: dict[str, Any]) -> Guard:
        """An old export must not lift the `protections` that are set."""
        guard = Guard(item, {"name": entry.name} | entry.fields, entry, self.reading)
        for name, value in protections.items():
            if value:
                guard.keep(name, value, "an import never loosens a protection", "Change it on its page.")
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
        wanted = [self._clusters.find(name, entry.line) for name in guard.fields.pop("clusters", [])]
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
        guard = Guard(jump_host, with_host_key_read(needed | entry.fields, entry), entry, self.reading)
        guard.keep_working_route()
        guard.fields |= routes.referred_to(guard.fields, entry)
        routes.jump_hosts.put_guarded(guard, entry)

    def _warn_of_unused(self, options: Options) -> None:
        if self.reading.format == own.FORMAT:
            for name in (name for name in ("cluster", "credential") if getattr(options, name)):
                cause = f"The option `{name}` is not used, since an export gives each node's own {name}."
                self.reading.warn(None, cause, "Change it in the file.")

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(change.action for changes in self.changes.values() for change in changes)

    @property
    def changed(self) -> bool:
        return bool(self.counts["create"] or self.counts["update"])

    @cached_property
    def digest(self) -> str:
        """Of what would be written and what it would replace, without the secrets."""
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
