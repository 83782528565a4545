"""Updating the inventory from the objects in a Tinkerbell stack."""

import json
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, TypeVar

from django.db import transaction
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from controlplane import storable
from controlplane.accounts.actor import Actor
from controlplane.audit.events import auditable, record
from controlplane.write_lock import take_write_lock
from nodes.hardware.models import DISCOVERED, Hardware, Stack, StackObject, Template, TinkerbellWorkflow
from nodes.named import unused_name
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.documents import dig
from provisioning.remote.kube import Object
from provisioning.remote.tinkerbell import HARDWARE, MACHINE, TEMPLATE, WORKFLOW
from provisioning.remote.tinkerbell_objects import Progress
from provisioning.tinkerbell import fields
from provisioning.tinkerbell.access import OWNER_LABEL
from provisioning.tinkerbell.push import Listing, mark_of

Row = TypeVar("Row", Hardware, Template, TinkerbellWorkflow)
Fields = dict[str, Any]
AUDITED = {"interfaces", "disks", "labels", "hostname", "bmc_machine", "taken_by", "claimed", "data"}
REDACTED = "[user data]"
DELETED_WORKFLOWS_KEPT = timedelta(days=30)


class Mirror:
    def __init__(self, stack: Stack, actor: Actor, renew_lease: Callable[[], None]) -> None:
        """Create this before listing the stack, so that a stale listing cannot restore a released claim."""
        self.stack, self.actor, self._renew_lease = stack, actor, renew_lease
        self._busy = set(stack.hardware_set.filter(runs__locks__isnull=False).values_list("pk", flat=True))
        self._claimed = self._busy | set(stack.hardware_set.filter(claimed=True).values_list("pk", flat=True))

    def update(self, listing: Listing) -> None:
        user_data = {objects.user_data_of(one).strip() for one in listing[HARDWARE].values()} - {""}
        self._mirror_kind(Hardware, listing[HARDWARE], lambda row, found: self._hardware(row, found, listing))
        self._mirror_kind(Template, listing[TEMPLATE], _template)
        self._mirror_kind(
            TinkerbellWorkflow, listing[WORKFLOW], lambda row, found: _workflow(row, found, user_data)
        )
        cutoff = timezone.now() - DELETED_WORKFLOWS_KEPT
        self.stack.tinkerbellworkflow_set.filter(deleted_upstream_at__lt=cutoff).delete()

    def _mirror_kind(
        self, model: type[Row], listed: dict[str, Object], read: Callable[[Row, Object], Fields]
    ) -> None:
        rows = {row.upstream_name: row for row in model.objects.filter(stack=self.stack)}
        being_removed = set(self.stack.removals.values_list("mark", flat=True))
        for name, found in listed.items():
            if objects.label(found, OWNER_LABEL) == self.stack.owner or mark_of(found) in being_removed:
                continue  # created by a run, or just deleted in Nodeyard
            row = rows.pop(name, None) or model(stack=self.stack, upstream_name=name)
            if row.is_mirrored or mark_of(found) == getattr(row, "mark", None):
                self._store(row, read(row, found) | {"deleted_upstream_at": None})
        for row in rows.values():
            if row.is_mirrored and not row.deleted_upstream_at:
                self._store(row, {"deleted_upstream_at": timezone.now()})

    def _hardware(self, row: Hardware, found: Object, listing: Listing) -> Fields:
        seen = fields.observed(found, self.stack.owner) | (fields.described(found) if row.is_mirrored else {})
        machine = listing[MACHINE].get(seen["bmc_machine"])
        seen["power"] = dig(machine, "status", "powerState") or ""
        seen["bmc_problem"] = objects.bmc_problem(machine) if seen["bmc_machine"] else ""
        if row.is_mirrored:
            seen["bmc_address"] = dig(machine, "spec", "connection", "host") or ""
        is_claimed_in_stack = objects.label(found, objects.OWNER_NAME) == self.stack.owner
        if is_claimed_in_stack and not row.claimed and row.pk not in self._claimed:
            # This happens after an older backup is restored. The machine may be in use.
            seen |= {"claimed": True, "installed_at": timezone.now()}
        return seen if row.pk in self._busy else seen | _new_facts(row, found)  # a run records them itself

    def _store(self, row: StackObject, seen: Fields) -> None:
        """Save without validation: the stack has accepted the values, and a run checks those it uses."""
        self._renew_lease()
        seen = storable.fitted(type(row), seen)
        changes = {name: value for name, value in seen.items() if getattr(row, name) != value}
        if not changes and row.pk:
            return
        before, is_new = {name: getattr(row, name) for name in changes}, row.pk is None
        with transaction.atomic():
            take_write_lock()
            if not (self._add(row, changes) if is_new else self._update(row, changes)):
                return
            if isinstance(row, Hardware) and "interfaces" in changes:
                row.index_addresses()
            self._audit(row, is_new, before, changes)

    def _add(self, row: StackObject, seen: Fields) -> bool:
        rows = type(row)._default_manager
        if rows.filter(stack=self.stack, upstream_name=row.upstream_name).exists():
            return False  # a user added it in Nodeyard a moment ago
        row.name = unused_name(type(row), row.upstream_name, self.stack.name)
        _assign(row, seen).save()
        return True

    def _update(self, row: StackObject, changes: Fields) -> bool:
        return bool(type(row)._default_manager.filter(pk=_assign(row, changes).pk).update(**changes))

    def _audit(self, row: StackObject, is_new: bool, before: Fields, changes: Fields) -> None:
        shown = {name: value for name, value in changes.items() if name in AUDITED}
        kind = row._meta.model_name
        if changes.get("deleted_upstream_at"):
            record(self.actor, f"{kind}.deleted-upstream", row)
        elif (
            shown or "deleted_upstream_at" in changes or (is_new and not isinstance(row, TinkerbellWorkflow))
        ):
            earlier = {} if is_new else {name: before[name] for name in shown}
            record(
                self.actor, f"{kind}.mirror", row, before=auditable(row, earlier), after=auditable(row, shown)
            )


def _new_facts(row: Hardware, found: Object) -> Fields:
    reported = fields.reported_by_agent(found, row.attributes_digest)
    if not reported:
        return {}
    if row.facts:
        return reported | {"facts_at": timezone.now()}
    # The annotation has no time of its own, but discovery writes it when it creates the object.
    is_discovered = objects.label(found, DISCOVERED)
    return reported | {
        "facts_at": parse_datetime(found["metadata"]["creationTimestamp"]) if is_discovered else None
    }


def _template(row: Template, found: Object) -> Fields:
    return {"data": dig(found, "spec", "data") or ""} if row.is_mirrored else {}


def _workflow(row: TinkerbellWorkflow, found: Object, user_data: Collection[str]) -> Fields:
    progress = Progress.of(found)
    # Metadata is left out, because kubectl keeps a copy of the applied object there.
    rendered = _redact(
        {key: found.get(key) for key in ("spec", "status")}, user_data, json.loads(row.rendered or "{}")
    )
    return {
        "hardware_name": dig(found, "spec", "hardwareRef") or "",
        "template_name": dig(found, "spec", "templateRef") or "",
        "state": "NOT RENDERED" if progress.rendering_problem else progress.state,
        "actions": len(progress.actions),
        "actions_done": progress.done,
        "rendered": json.dumps(rendered, indent=2),
    }


def _redact(value: Any, user_data: Collection[str], before: Any) -> Any:
    """Remove user data and messages. A template can copy user data into a Workflow, and messages quote it.

    The Workflow keeps its copy after the user data changes, so a value that is redacted in `before` stays
    redacted.
    """
    if isinstance(value, dict):
        return {key: _redact(value[key], user_data, dig(before, key)) for key in value if key != "message"}
    if isinstance(value, list):
        earlier = dict(enumerate(before)) if isinstance(before, list) else {}
        return [_redact(inner, user_data, earlier.get(n)) for n, inner in enumerate(value)]
    is_copy = isinstance(value, str) and any(one in value for one in (*user_data, "#cloud-config"))
    return REDACTED if is_copy or before == REDACTED else value


def _assign(row: StackObject, values: Fields) -> StackObject:
    for name, value in values.items():
        setattr(row, name, value)
    return row
