"""Changes to stacks, hardware and templates. The next sync pushes each change to the Tinkerbell stack."""

import secrets
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import F, Q

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import record
from controlplane.errors import Conflict, Refusal
from controlplane.write_lock import begin_change
from nodes import actions
from nodes.hardware import addresses, kubeconfigs, live_edits
from nodes.hardware.models import Hardware, Origin, Pushable, Stack, Template, TinkerbellWorkflow
from nodes.hardware.occupancy import Occupancy
from nodes.signals import about_to_change

Item = TypeVar("Item", Stack, Hardware, Template)
LONGEST_NAME = 240  # leaves room to name the BMC's Secret after the machine


def create(model: type[Item], fields: dict[str, Any], *, actor: Actor) -> Item:
    return update(model(), fields, actor=actor)


@transaction.atomic
def update(item: Item, fields: dict[str, Any], *, actor: Actor) -> Item:
    authorize(actor, Role.ADMIN)
    begin_change(item, fields)
    if item.pk:
        about_to_change.send(type(item), items=[item])
    if isinstance(item, Stack):
        _write_stack(item, dict(fields), actor)
    else:
        _write_pushable(item, dict(fields), actor)
    item.refresh_from_db()
    return item


def _write_stack(stack: Stack, fields: dict[str, Any], actor: Actor) -> None:
    kubeconfig, kubeconfig_namespace = fields.pop("kubeconfig", ""), ""
    if kubeconfig or not stack.pk:
        fields["server"], kubeconfig_namespace, fields["access"] = kubeconfigs.read(kubeconfig)
    fields["namespace"] = fields.get("namespace") or stack.namespace or kubeconfig_namespace or "tinkerbell"
    is_moved = stack.pk and fields["namespace"] != stack.namespace
    if is_moved and any(hardware.was_in_stack for hardware in stack.hardware_set.all()):
        cause = (
            f"The namespace of stack {stack} cannot be changed, because it has hardware in "
            f"namespace {stack.namespace}."
        )
        raise Conflict(cause, "Add another stack for the other namespace.", field="namespace")
    others = Stack.objects.exclude(pk=stack.pk or 0)
    place = {"server": fields.get("server", stack.server), "namespace": fields["namespace"]}
    if duplicate := others.filter(**place).first():
        raise Conflict(
            f"Stack {duplicate} already uses this server and namespace.",
            f"Use stack {duplicate}, or choose another namespace.",
            field="namespace",
        )
    if fields.get("is_default"):
        for former in others.filter(is_default=True):
            actions.write(former, {"is_default": False}, actor=actor)
    elif not others.filter(is_default=True).exists():
        fields["is_default"] = True
    if stack.pk and place != {"server": stack.server, "namespace": stack.namespace}:
        # Both values describe the old server or namespace.
        Stack.objects.filter(pk=stack.pk).update(synced_at=None, problem="")
    actions.write(stack, fields, actor=actor)
    sync_soon(stack.pk)


def _write_pushable(item: Hardware | Template, fields: dict[str, Any], actor: Actor) -> None:
    if not item.pk:
        item.origin, item.mark = Origin.ENTERED, secrets.token_hex(8)
        fields["stack"] = fields.get("stack") or default_stack()
        fields["upstream_name"] = fields.get("upstream_name") or fields.get("name", "").lower()
        if len(fields["upstream_name"]) > LONGEST_NAME:
            remedy = f"Use up to {LONGEST_NAME} characters."
            raise Refusal("The upstream name is too long.", remedy, field="upstream_name")
    elif item.is_mirrored:
        raise item.read_only()
    for name in ("stack", "upstream_name") if item.pk else ():
        if (fields.pop(name, None) or getattr(item, name)) != getattr(item, name):
            cause = f"The {name} of {item} cannot be changed after it has been added."
            raise Conflict(cause, "Add a new item with the value that you want.", field=name)
    if isinstance(item, Hardware):
        _write_hardware(item, fields, actor)
    else:
        actions.write(item, fields, actor=actor)
    type(item).objects.filter(pk=item.pk).update(edition=F("edition") + 1)
    sync_soon(item.stack_id)


def _write_hardware(hardware: Hardware, fields: dict[str, Any], actor: Actor) -> None:
    fields["interfaces"] = addresses.read_interfaces(fields.get("interfaces", hardware.interfaces))
    if not fields.get("hostname", hardware.hostname):
        fields["hostname"] = fields.get("upstream_name", hardware.upstream_name)
    if fields.get("bmc_address") == "":
        fields |= {"bmc_username": "", "bmc_password": ""}
    confirm = fields.pop("confirm", "")
    if hardware.pk:
        live_edits.require_confirmation(hardware, fields, confirm)
    actions.write(hardware, fields, actor=actor)
    if duplicates := hardware.duplicates():
        raise Conflict(duplicates[0], "Give each machine unique MAC and IP addresses.", field="interfaces")
    hardware.index_addresses()


def default_stack() -> Stack:
    stack = Stack.objects.filter(is_default=True).first()
    if stack is None:
        raise Refusal("There is no Tinkerbell stack.", "Add a stack on the Stacks page first.", field="stack")
    return stack


def sync_soon(stack_id: int) -> None:
    Stack.objects.filter(pk=stack_id).update(sync_due_at=None)


@transaction.atomic
def sync(stack: Stack, *, actor: Actor) -> None:
    authorize(actor, Role.OPERATOR)
    record(actor, "stack.sync", stack)
    sync_soon(stack.pk)


@transaction.atomic
def delete(item: Stack | Pushable, *, actor: Actor) -> None:
    """Delete an item. Hardware and templates that were added in Nodeyard are deleted from the stack too.

    Deleting a stack only removes it from the inventory.
    """
    authorize(actor, Role.ADMIN)
    begin_change(item)
    if isinstance(item, Stack):
        _delete_stack(item, actor)
        return
    if isinstance(item, Hardware):
        _refuse_if_in_use(item)
    if item.is_mirrored and not item.deleted_upstream_at:
        raise item.read_only()
    if not item.is_mirrored:
        item.stack.removals.create(kind=type(item).__name__, upstream_name=item.upstream_name, mark=item.mark)
        sync_soon(item.stack_id)
    actions.delete(item, actor=actor)


def _refuse_if_in_use(hardware: Hardware) -> None:
    if hardware.claimed:
        raise Conflict(
            f"{hardware} is in use by {hardware.node or 'an installation'}.", "Run `deprovision` first."
        )
    if hardware.deleted_upstream_at:
        return
    if hardware.taken_by or hardware.has_unfinished_workflow:
        raise Conflict(
            f"{hardware} is in use by {hardware.taken_by or 'a Tinkerbell Workflow'}.",
            "Try again when the machine is no longer in use.",
        )
    # Hardware that was never pushed has no DHCP record, so no running machine depends on it.
    if hardware.uid and (danger := Occupancy().reason_to_confirm(hardware)):
        raise Conflict(
            danger,
            "If a node in the inventory is linked to this machine or has its address, "
            "run `reset` on that node or delete the node first.",
        )


def _delete_stack(stack: Stack, actor: Actor) -> None:
    entered = Q(origin=Origin.ENTERED)
    managed = (
        stack.hardware_set.filter(entered | Q(claimed=True)).first()
        or stack.template_set.filter(entered).first()
    )
    if managed:
        raise Conflict(
            f"Stack {stack} still has {managed}, which is managed by Nodeyard.",
            f"Deprovision or delete {managed} first.",
        )
    if stack.removals.exists() and not stack.problem:
        raise Conflict(f"Nodeyard is still deleting objects from stack {stack}.", "Try again in a moment.")
    for hardware in stack.hardware_set.only("name"):
        about_to_change.send(Hardware, items=[hardware])
    actions.delete(stack, actor=actor)
    if stack.is_default and (new_default := Stack.objects.order_by("pk").first()):
        actions.write(new_default, {"is_default": True}, actor=actor)


@transaction.atomic
def reveal(item: Template | TinkerbellWorkflow, *, actor: Actor, verb: str = "download") -> str:
    """Return the text of a Template or rendered Workflow, and audit the access: it may contain secrets."""
    authorize(actor, Role.ADMIN)
    record(actor, f"{item._meta.model_name}.{verb}", item)
    return item.data if isinstance(item, Template) else item.rendered
