"""Starts a run for the machine that a verified webhook request names, within its trigger's limits."""

import ipaddress
from dataclasses import replace
from typing import Any

from controlplane.accounts.actor import Actor
from controlplane.errors import Conflict, Forbidden, Refusal
from nodes import actions as inventory
from nodes.hardware import addresses, lookup
from nodes.hardware.models import Hardware
from nodes.hardware.occupancy import Occupancy
from nodes.models import Node
from nodes.models.hosts import is_live
from provisioning.engine.models import Run
from provisioning.runs import actions
from provisioning.runs.approval_rules import NeedsApproval
from provisioning.triggers.formats import SHAPE, Machine
from provisioning.webhooks.models import Format, Trigger
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.on_hardware import OnHardware
from provisioning.workflows.base.request import RunRequest

ADDS_NODES = ("join", "probe")  # other workflows run only on nodes that are already in the inventory
ARRIVALS = (*ADDS_NODES, "provision")
DEPARTURES = ("reset", "deprovision")
ROUTE_WORDS = {"via": "jump host"}


def why_ignored(trigger: Trigger, machine: Machine) -> str:
    """Return why this request needs no run, or an empty string. NetBox reports every change to a device."""
    if machine.is_deleted and trigger.workflow in ARRIVALS:
        return "The event reports that the device was deleted."
    return "The device has no primary IP." if trigger.format == Format.NETBOX and not machine.address else ""


def start(trigger: Trigger, machine: Machine, actor: Actor, *, is_replay: bool) -> tuple[Run, str]:
    """Start a run, and return it with the reason if it is only a plan. Call this in a transaction."""
    if isinstance(WORKFLOWS[trigger.workflow], OnHardware):
        params = dict(trigger.params)
        if trigger.workflow == "provision":
            params["credential"] = trigger.credential.name
        request = replace(request_of(trigger), params=params, hardware=[_hardware(trigger, machine).name])
    else:
        request = replace(request_of(trigger), nodes=[_node(trigger, machine, actor).name])
    if not (why_planned := _why_only_planned(trigger, machine, is_replay=is_replay)):
        try:
            return actions.start(request, actor=actor), ""
        except NeedsApproval as refusal:  # the caller cannot wait for an approval, so leave a plan to approve
            why_planned = refusal.cause
    return actions.start(replace(request, plan=True), actor=actor), why_planned


def request_of(trigger: Trigger) -> RunRequest:
    """Return the part of a request that the trigger fixes. The caller adds the node or the machine."""
    return RunRequest(
        workflow=trigger.workflow,
        cluster=trigger.cluster.name if trigger.cluster else "",
        params=trigger.params,
        awaits_host=trigger.workflow in ADDS_NODES,
    )


def _why_only_planned(trigger: Trigger, machine: Machine, *, is_replay: bool) -> str:
    workflow = WORKFLOWS[trigger.workflow]
    if is_replay and workflow.destroys(workflow.parse(trigger.params)):
        return f"`{workflow.name}` is destructive, so a replay only plans it."
    # NetBox sends an event for any edit of a device, even of its comment.
    if trigger.workflow in DEPARTURES and machine.is_active and not machine.is_deleted:
        return "NetBox still lists the device as active."
    return ""


def allowed_address(trigger: Trigger, text: str) -> str:
    address = addresses.ip(text)
    if not address:
        cause = f"{text!r:.80} is not an IP address." if text else "The request has no address."
        remedy = "Add ?address=IP to the URL." if trigger.format == Format.CLOUD_INIT else SHAPE
        raise Refusal(cause, remedy, field="address")
    parsed = ipaddress.ip_address(address)
    effective = getattr(parsed, "ipv4_mapped", None) or parsed
    if not any(effective in ipaddress.ip_network(network) for network in trigger.networks):
        raise Forbidden(
            f"{address} is outside the trigger's networks.",
            "Ask an admin to add the address to the trigger's `networks`.",
            field="address",
        )
    return str(effective)


def new_node_fields(trigger: Trigger, machine: Machine) -> dict[str, Any]:
    return _node_fields(_node_name(machine), machine, _route(trigger, machine, None))


def _node_fields(name: str, machine: Machine, route: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, **route, "host_key": machine.host_key}


def _node_name(machine: Machine) -> str:
    if not machine.name or not machine.name.isprintable():
        raise Refusal("The request has no valid node name.", SHAPE, field="name")
    return machine.name


def _route(trigger: Trigger, machine: Machine, node: Node | None) -> dict[str, Any]:
    given = machine.address or (node.address if node else _address_of(machine.mac))
    if given or not machine.called_from:
        address = allowed_address(trigger, given)
    else:
        address = _source_address(trigger, machine)
    return {"address": address, "port": trigger.port, "via": trigger.via, "credential": trigger.credential}


def _node(trigger: Trigger, machine: Machine, actor: Actor) -> Node:
    node = Node.objects.select_for_update(no_key=True).filter(name=_node_name(machine)).first()
    route = _route(trigger, machine, node)
    if node is None:
        if trigger.workflow not in ADDS_NODES:
            raise Refusal(
                f"There is no node named {machine.name!r:.80}.",
                f"Add the node to the inventory first. A `{trigger.workflow}` trigger does not add nodes.",
                field="name",
            )
        return inventory.create(Node, _node_fields(machine.name, machine, route), actor=actor)
    differing = [ROUTE_WORDS.get(name, name) for name, value in route.items() if getattr(node, name) != value]
    if node.cluster_id not in (None, trigger.cluster_id):
        differing.append("cluster")
    if differing:
        cause = f"{node} is already in the inventory, with a different {' and '.join(differing)}."
        raise Conflict(
            cause, "Send a different name, or edit or delete that node in the inventory.", field="name"
        )
    if machine.host_key in ("", node.host_key):
        return node
    if node.host_key and is_live(node):
        cause = f"{node} is a live node, and its pinned host key differs from the key in the request."
        raise Conflict(
            cause,
            f"If the host was reinstalled, run `reset` on {node} with `host_gone`, "
            "then replay this delivery.",
            field="host_key",
        )
    return inventory.update(node, {"host_key": machine.host_key}, actor=actor)


def _source_address(trigger: Trigger, machine: Machine) -> str:
    """Return the address that the request came from.

    If that is a gateway's address, the gateway's host key differs from the key in the request, so Nodeyard
    does not log in to it.
    """
    try:
        return allowed_address(trigger, machine.called_from)
    except Refusal:
        raise Refusal(
            f"The request has no address. It came from {machine.called_from}, "
            "which is outside the trigger's networks.",
            "Add ?address=IP to the URL.",
            field="address",
        ) from None


def _address_of(mac: str) -> str:
    known = list(lookup.matching(Hardware.objects.filter(deleted_upstream_at=None), mac=mac)) if mac else []
    return known[0].boot_interface.get("ip", "") if len(known) == 1 else ""


def _hardware(trigger: Trigger, machine: Machine) -> Hardware:
    present = Hardware.objects.filter(deleted_upstream_at=None, stack__via=trigger.via)
    if machine.address or machine.mac:
        address = machine.address and allowed_address(trigger, machine.address)
        found = list(lookup.matching(present, ip=address, mac=machine.mac)[:2])
    else:
        found = list(present.filter(name=machine.name)) if machine.name.isprintable() else []
    if len(found) != 1:
        cause = (
            "Several machines match this request."
            if found
            else "No machine matches this request in the stacks that have the same jump host as the trigger."
        )
        raise Refusal(
            cause, "Send the `mac` of a machine that Nodeyard has synced from its stack.", field="mac"
        )
    (hardware,) = found
    allowed_address(trigger, hardware.boot_interface.get("ip", ""))
    if (node := Occupancy().node_on(hardware)) and node.cluster_id not in (None, trigger.cluster_id):
        raise Conflict(
            f"{hardware} belongs to a different cluster than the trigger.",
            "Use a trigger of the machine's cluster.",
            field="mac",
        )
    return hardware
