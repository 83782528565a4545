"""Converting between a Tinkerbell Hardware object and a database row. Only the fields here are stored."""

import hashlib
import re
from typing import Any

from nodes.hardware import addresses, facts
from nodes.hardware.addresses import Interface
from nodes.hardware.models import Hardware
from nodes.validators import DNS_NAME
from provisioning.remote import tinkerbell_objects as objects
from provisioning.remote.documents import dig
from provisioning.remote.kube import Object

LEASE_SECONDS = 86400


def described(found: Object) -> dict[str, Any]:
    """Return the fields that describe the machine, as the author of the Hardware object set them."""
    spec, labels = found.get("spec") or {}, found["metadata"].get("labels") or {}
    dhcp = [
        one["dhcp"] for one in objects.interfaces_of(found) if one.get("dhcp") and not one.get("disableDhcp")
    ]
    hostnames = (dig(spec, "metadata", "instance", "hostname"), *(one.get("hostname") for one in dhcp))
    usable = (name.lower() for name in hostnames if name and re.fullmatch(DNS_NAME, name.lower()[:254]))
    return {
        "interfaces": [_interface(one) for one in dhcp if addresses.mac(one.get("mac"))],
        "disks": [disk["device"] for disk in spec.get("disks") or () if disk.get("device")],
        "labels": {k: v for k, v in labels.items() if k not in objects.OWNER_LABELS},
        "hostname": next(usable, objects.name_of(found)),
        "architecture": next((one["arch"] for one in dhcp if one.get("arch")), ""),
        "uefi": any(one.get("uefi") for one in dhcp),
    }


def observed(found: Object, owner: str) -> dict[str, Any]:
    return {
        "uid": found["metadata"]["uid"],
        "instance_id": dig(found, "spec", "metadata", "instance", "id") or "",
        "agent_id": dig(found, "spec", "agentID") or "",
        "bmc_machine": objects.bmc_of(found),
        "netboot": objects.may_netboot(found),
        "taken_by": objects.other_owner(found, owner),
    }


def reported_by_agent(found: Object | None, known_digest: str = "") -> dict[str, Any]:
    """Return the fields for what the machine's agent has reported. There are none if that is nothing new."""
    text = dig(found, "metadata", "annotations", objects.ATTRIBUTES) or ""
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    new = facts.of_agent(text) if text and digest != known_digest else None
    return {"facts": new.model_dump(), "attributes_digest": digest} if new else {}


def identify(spec: Object, agent_id: str) -> None:
    """Tinkerbell's discovery and enrolment know a machine only by its agent ID.

    Without one, the machine gets a second Hardware object, or a Workflow from somebody's rule set.
    """
    spec["agentID"] = agent_id
    if dig(spec, "auto", "enrollmentEnabled"):
        spec["auto"] = spec["auto"] | {"enrollmentEnabled": False}


def _interface(dhcp: Object) -> Interface:
    fields = {
        "mac": addresses.mac(dhcp["mac"]),
        "ip": addresses.ip(dig(dhcp, "ip", "address")),
        "netmask": addresses.ip(dig(dhcp, "ip", "netmask")),
        "gateway": addresses.ip(dig(dhcp, "ip", "gateway")),
        "name_servers": [ip for ip in map(addresses.ip, dhcp.get("name_servers") or ()) if ip],
        "vlan_id": dhcp.get("vlan_id"),
    }
    return {key: value for key, value in fields.items() if value}


def spec_of(hardware: Hardware, before: Object) -> Object:
    """Build the Hardware spec. Netboot, user data and other fields that the row lacks stay as in `before`."""
    spec = dict(before.get("spec") or {})
    netboots = {dig(one, "dhcp", "mac"): one.get("netboot") for one in objects.interfaces_of(before)}
    spec["interfaces"] = [
        {"dhcp": _dhcp(hardware, one), "netboot": netboots.get(one["mac"]) or {"allowPXE": False}}
        for one in hardware.interfaces
    ]
    spec["disks"] = [{"device": disk} for disk in hardware.disks]
    identity = {
        "id": (hardware.boot_interface or hardware.interfaces[0])["mac"],
        "hostname": hardware.hostname,
    }
    given = spec.get("agentID")  # anything but a MAC address was set on purpose
    identify(spec, given if given and not addresses.mac(given) else identity["id"])
    instance = (dig(spec, "metadata", "instance") or {}) | identity
    spec["metadata"] = (spec.get("metadata") or {}) | {"instance": instance}
    spec.pop("bmcRef", None)
    if hardware.bmc_address:
        name = bmc_names(hardware.upstream_name)[0]
        spec["bmcRef"] = {"apiGroup": "bmc.tinkerbell.org", "kind": "Machine", "name": name}
    return spec


def bmc_names(upstream_name: str) -> tuple[str, str]:
    """Return the names of a Hardware's BMC Machine object and of that Machine's Secret."""
    return f"bmc-{upstream_name}", f"bmc-{upstream_name}-auth"


def _dhcp(hardware: Hardware, interface: Interface) -> Object:
    dhcp: Object = {key: interface[key] for key in ("mac", "name_servers", "vlan_id") if key in interface}
    dhcp |= {"hostname": hardware.hostname, "arch": hardware.architecture, "uefi": hardware.uefi}
    if address := interface.get("ip"):
        dhcp["lease_time"] = LEASE_SECONDS
        dhcp["ip"] = {"address": address, "family": 6 if ":" in address else 4}
        dhcp["ip"] |= {key: interface[key] for key in ("netmask", "gateway") if key in interface}
    return dhcp
