"""Accepting a machine that Tinkerbell has discovered. From then on, it counts as added in Nodeyard."""

import secrets
from typing import Any

from django.db import transaction

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import record
from controlplane.errors import Conflict, Refusal
from controlplane.write_lock import begin_change
from nodes.hardware import actions, addresses
from nodes.hardware.addresses import Interface
from nodes.hardware.models import DISCOVERED, Address, Hardware, Origin

# Each field's label and help text.
OF_BOOT_INTERFACE = {
    "ip": (
        "IP address",
        "The address of the interface that netbooted, with its prefix length: 192.0.2.7/24.",
    ),
    "gateway": ("Gateway", "The default gateway. A Kubernetes node needs one."),
    "name_servers": ("Name servers", "The addresses of the DNS servers, separated by commas."),
    "vlan_id": ("VLAN ID", "The VLAN of that address, if it is tagged."),
}
OF_MACHINE = (
    *("name", "install_disk", "labels", "uefi", "architecture", "bond_mode", "bond_interfaces"),
    *("bmc_address", "bmc_port", "bmc_username", "bmc_password", "bmc_insecure_tls", "confirm"),
)


def require_pending(hardware: Hardware) -> None:
    if hardware.state != "pending":
        raise Conflict(
            f"{hardware} is not waiting to be accepted. Its state is `{hardware.state}`.",
            "To change an accepted machine, press Edit on its page. To list the pending machines, run "
            "`nodeyard list hardware state=pending`.",
        )


@transaction.atomic
def accept(hardware: Hardware, given: dict[str, Any], *, actor: Actor) -> Hardware:
    authorize(actor, Role.ADMIN)
    begin_change(hardware)
    require_pending(hardware)
    name, disks = given.get("name") or hardware.name, hardware.known_facts.known_disks
    labels = {key: value for key, value in hardware.labels.items() if key != DISCOVERED}
    fields = {"uefi": True} | {key: given[key] for key in OF_MACHINE if key in given}
    fields |= {
        "name": name,
        "hostname": name.lower().replace("_", "-"),
        "architecture": given.get("architecture") or "x86_64",
        "labels": labels | (given.get("labels") or {}),
        "interfaces": _interfaces(hardware, given),
        "disks": [disk.device for disk in disks] if len(disks) == 1 else [],  # the order of several is chance
    }
    Hardware.objects.filter(pk=hardware.pk).update(origin=Origin.ENTERED, mark=secrets.token_hex(8))
    hardware.refresh_from_db()
    try:
        actions.update(hardware, fields, actor=actor)
    except Refusal as refusal:
        # This request has neither `interfaces` nor `hostname`.
        refusal.field = {"interfaces": "ip", "hostname": "name"}.get(refusal.field, refusal.field)
        raise
    _require_one_disk(hardware)
    record(actor, "hardware.accept", hardware)
    return hardware


def _interfaces(hardware: Hardware, given: dict[str, Any]) -> list[Interface]:
    """Give the address to the interface that netbooted, and keep the others from being discovered again.

    A MAC address that another machine has too is left out. Some BMCs have the same one on every machine.
    """
    if not (booted := addresses.mac(hardware.agent_id)):
        cause = (
            f"The agent ID of {hardware} is not a MAC address, so the interface that netbooted is unknown."
        )
        raise Conflict(cause, "Give the interface its address on the Hardware object in the stack.")
    if not given.get("ip"):
        raise Refusal(f"{hardware} needs an IP address.", "Set `ip`, such as 192.0.2.7/24.", field="ip")
    macs = dict.fromkeys(one.mac for one in hardware.known_facts.interfaces if one.mac != booted)
    shared = set(
        Address.objects.filter(value__in=macs).exclude(hardware=hardware).values_list("value", flat=True)
    )
    others: list[Interface] = [{"mac": mac} for mac in macs if mac not in shared]
    first: Interface = {"mac": booted} | {key: given.get(key) for key in OF_BOOT_INTERFACE}
    return [first, *others][: addresses.MAX_INTERFACES]


def _require_one_disk(hardware: Hardware) -> None:
    selector, disks = hardware.disk_selector(), hardware.known_facts.known_disks
    try:
        if selector and disks:
            selector.choose(disks)
    except ValueError as error:
        raise Refusal(
            str(error), "Choose one of those disks by its serial number.", field="install_disk"
        ) from None
