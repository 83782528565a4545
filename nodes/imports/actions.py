"""Previews an import, or applies it in one transaction."""

import hashlib
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError, transaction

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import auditable, event, record_on
from controlplane.audit.models import AuditEvent
from controlplane.errors import Conflict
from controlplane.installation import process_lock
from controlplane.write_lock import take_write_lock
from nodes import actions
from nodes.hardware import actions as hardware_actions
from nodes.hardware.addresses import values_of
from nodes.hardware.models import Address, Hardware, StackObject
from nodes.imports import formats
from nodes.imports.changes import Change
from nodes.imports.mapping import Mapping
from nodes.imports.planning import Options, Plan
from nodes.models import JumpHost, Node

BATCH_SIZE = 2000  # rows per statement, so that PostgreSQL never times out an idle transaction


def preview(data: bytes, options: Options, mapping: Mapping, *, actor: Actor) -> Plan:
    authorize(actor, Role.ADMIN)
    return Plan(formats.read(data, mapping), options)


def apply(data: bytes, options: Options, mapping: Mapping, *, actor: Actor, digest: str = "") -> Plan:
    """Import a file unless its plan has errors. If `digest` is given, the plan must match that preview."""
    authorize(actor, Role.ADMIN)
    parsed = formats.read(data, mapping)
    # Serialize imports, so that each plans against the previous one's result. Planning a large file takes too
    # long to do inside the transaction.
    with process_lock("import"):
        plan = Plan(parsed, options)
        if parsed.has_errors:
            return plan
        if digest and digest != plan.digest:
            raise _stale_preview()
        if plan.changed:
            try:
                write(plan, hashlib.sha256(data).hexdigest(), actor)
            except (IntegrityError, ObjectDoesNotExist):
                raise _stale_preview() from None
    return plan


def _stale_preview() -> Conflict:
    cause = "Nothing was imported, because the file or the inventory has changed since the preview."
    return Conflict(cause, "Preview the file again.", field="digest")


@transaction.atomic
def write(plan: Plan, sha256: str, actor: Actor) -> None:
    """Write a plan that has no errors. The caller must authorize."""
    take_write_lock()
    record_on(actor, "inventory.import", "import", plan.parsed.format, {"sha256": sha256, **plan.counts})
    for kind, changes in plan.changes.items():
        new = [change for change in changes if change.action == "create"]
        # A jump host may refer to the previous one.
        size = 1 if new and isinstance(new[0].item, JumpHost) else BATCH_SIZE
        for start in range(0, len(new), size):
            _create(new[start : start + size], actor)
        edited = [change for change in changes if change.action == "update"]
        for start in range(0, len(edited), BATCH_SIZE):
            _update(edited[start : start + BATCH_SIZE], actor)
        for credential, clusters in plan.limits if kind == "credentials" else ():
            actions.limit_to_clusters(credential, clusters, actor=actor)


def _update(changes: list[Change[Any]], actor: Actor) -> None:
    """Update items, unless one was edited after planning: the planned values would overwrite that edit."""
    model = type(changes[0].item)
    rows = model.objects.order_by("pk").select_for_update(no_key=True)
    if model is Node:
        rows = rows.prefetch_related("cluster", "credential", "via")
    current = rows.in_bulk([change.item.pk for change in changes])
    for change in changes:
        row, before = current.get(change.item.pk), change.before.items()
        if row is None or any(getattr(row, name) != old for name, old in before if name != "clusters"):
            raise _stale_preview()
    if model is Node:
        actions.update_nodes({current[change.item.pk]: change.fields for change in changes}, actor=actor)
        return
    writes: Any = hardware_actions if issubclass(model, StackObject) else actions
    for change in changes:
        writes.update(change.item, change.fields, actor=actor)


def _create(changes: list[Change[Any]], actor: Actor) -> None:
    """Insert items that the plan has validated. The database rejects a name that was taken since then."""
    items = [change.item for change in changes]
    model = type(items[0])
    model.objects.bulk_create(items)
    action = f"{model._meta.model_name}.create"
    AuditEvent.objects.bulk_create(
        event(actor, action, one.item, after=auditable(one.item, one.fields)) for one in changes
    )
    if model is Hardware:
        Address.objects.bulk_create(
            Address(hardware=item, value=value) for item in items for value in values_of(item.interfaces)
        )
    for stack_id in {item.stack_id for item in items} if issubclass(model, StackObject) else ():
        hardware_actions.sync_soon(stack_id)
