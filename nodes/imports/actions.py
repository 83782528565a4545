"""Previewing an import, and applying it: all of it or nothing."""

import hashlib
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError, transaction

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import auditable, event, record_on
from controlplane.audit.models import AuditEvent
from controlplane.errors import Conflict
from controlplane.installation import one_at_a_time
from controlplane.writing import one_writer
from nodes import actions
from nodes.hardware import actions as hardware_actions
from nodes.hardware.addresses import values_of
from nodes.hardware.models import Address, Hardware, StackObject
from nodes.imports import formats
from nodes.imports.changes import Change
from nodes.imports.mapping import Mapping
from nodes.imports.planning import Options, Plan
from nodes.models import JumpHost

AT_ONCE = 2000  # rows, so that PostgreSQL never finds the transaction idle


def preview(data: bytes, options: Options, mapping: Mapping, *, actor: Actor) -> Plan:
    authorize(actor, Role.ADMIN)
    return Plan(formats.read(data, mapping), options)


def apply(data: bytes, options: Options, mapping: Mapping, *, actor: Actor, digest: str = "") -> Plan:
    """Nothing is written if the plan has errors. With the `digest` of a preview, it must be that one."""
    authorize(actor, Role.ADMIN)
    reading = formats.read(data, mapping)
    # Each import plans on what the last one wrote. A large plan takes too long to be inside the transaction.
    with one_at_a_time("import"):
        plan = Plan(reading, options)
        if reading.has_errors:
            return plan
        if digest and digest != plan.digest:
            raise _changed_meanwhile()
        if plan.changed:
            try:
                _write(plan, hashlib.sha256(data).hexdigest(), actor)
            except (IntegrityError, ObjectDoesNotExist):
                raise _changed_meanwhile() from None
    return plan


def _changed_meanwhile() -> Conflict:
    cause = "The file or the inventory has changed since the preview, and nothing was imported."
    return Conflict(cause, "Preview it again.", field="digest")


@transaction.atomic
def _write(plan: Plan, sha256: str, actor: Actor) -> None:
    one_writer()
    record_on(actor, "inventory.import", "import", plan.reading.format, {"sha256": sha256, **plan.counts})
    for kind, changes in plan.changes.items():
        new = [change for change in changes if change.action == "create"]
        size = 1 if new and isinstance(new[0].item, JumpHost) else AT_ONCE  # one may be behind another
        for start in range(0, len(new), size):
            _create(new[start : start + size], actor)
        for change in (one for one in changes if one.action == "update"):
            _update(change, actor)
        for credential, clusters in plan.limits if kind == "credentials" else ():
            actions.limit_to_clusters(credential, clusters, actor=actor)


def _update(change: Change[Any], actor: Actor) -> None:
    """Labels were merged with those that the plan saw, so an edit since then would be lost."""
    item = change.item
    current = type(item).objects.select_for_update(no_key=True).get(pk=item.pk)
    if any(getattr(current, name) != old for name, old in change.before.items() if name != "clusters"):
        raise _changed_meanwhile()
    writes: Any = hardware_actions if isinstance(item, StackObject) else actions
    writes.update(item, change.fields, actor=actor)


def _create(changes: list[Change[Any]], actor: Actor) -> None:
    """They have been judged in the plan. A name that was taken meanwhile is the database's to refuse."""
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
