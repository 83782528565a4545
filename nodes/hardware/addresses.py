"""Normalizes MAC addresses, IP addresses and interfaces to the format that Tinkerbell compares."""

import ipaddress
import re
from typing import Any

from controlplane.errors import Refusal
from nodes.validators import is_ip

MAX_INTERFACES = 32
KEYS = ("mac", "ip", "netmask", "gateway", "name_servers", "vlan_id")

Interface = dict[str, Any]


def mac(text: object) -> str:
    """Normalize a MAC written with colons, hyphens, Cisco-style dots or no separators. Empty if invalid."""
    words = re.split(r"[:. -]", text.strip().lower()) if isinstance(text, str) else []
    if len(words) == 6 and all(words):  # some programs leave out leading zeros
        words = [word.zfill(2) for word in words]
    digits = "".join(words)
    is_even = len({len(word) for word in words}) == 1
    return ":".join(re.findall("..", digits)) if is_even and re.fullmatch("[0-9a-f]{12}", digits) else ""


def ip(text: object) -> str:
    """Normalize an IP address, or return an empty string if it is invalid."""
    return str(ipaddress.ip_address(text.strip())) if isinstance(text, str) and is_ip(text.strip()) else ""


def read_interfaces(given: object) -> list[Interface]:
    if not isinstance(given, list) or not 0 < len(given) <= MAX_INTERFACES:
        raise _refusal(
            f"A machine needs 1 to {MAX_INTERFACES} interfaces.",
            "Set `interfaces` to a list in which each entry has a `mac`.",
        )
    interfaces = [_interface(one) for one in given]
    values = values_of(interfaces)
    if twice := next((value for value in values if values.count(value) > 1), None):
        raise _refusal(
            f"The address {twice} appears more than once in the interfaces.", "Remove the duplicate."
        )
    return interfaces


def values_of(interfaces: list[Interface]) -> list[str]:
    return [one[key] for one in interfaces for key in ("mac", "ip") if one.get(key)]


def _interface(given: object) -> Interface:
    if not isinstance(given, dict) or given.keys() - set(KEYS):
        raise _refusal(f"{given!r:.80} is not a valid interface.", f"Use the keys {', '.join(KEYS)}.")
    interface: Interface = {"mac": mac(given.get("mac"))}
    if not interface["mac"]:
        raise _refusal(
            f"{given.get('mac')!r:.80} is not a MAC address.",
            "Write it as a string, such as 3c:ec:ef:4c:4f:54.",
        )
    if given.get("ip") or given.get("netmask"):
        interface |= _address(str(given.get("ip", "")), str(given.get("netmask") or ""))
    if given.get("gateway"):
        interface["gateway"] = _required_ip(given["gateway"])
    if servers := given.get("name_servers"):
        listed = servers if isinstance(servers, list) else str(servers).split(",")
        interface["name_servers"] = [_required_ip(server) for server in listed[:10]]
    if vlan := str(given.get("vlan_id") or ""):
        if not (re.fullmatch("[1-9][0-9]{0,3}", vlan) and int(vlan) <= 4094):
            raise _refusal(f"{vlan!r:.80} is not a VLAN ID.", "Use a number from 1 to 4094.")
        interface["vlan_id"] = vlan
    return interface


def _address(text: str, netmask: str) -> Interface:
    address, _, prefix = text.partition("/")
    address = _required_ip(address)
    if ":" in address:  # Tinkerbell rejects a netmask for IPv6
        return {"ip": address}
    try:
        return {"ip": address, "netmask": str(ipaddress.IPv4Network(f"0.0.0.0/{netmask or prefix}").netmask)}
    except ValueError:
        raise _refusal(
            f"The netmask of {address} is missing or invalid.",
            f"Add a prefix length, such as {address}/24.",
        ) from None


def _required_ip(text: object) -> str:
    if not (address := ip(text)):
        raise _refusal(f"{text!r:.80} is not an IP address.", "Write it as 192.0.2.7 or 2001:db8::7.")
    return address


def _refusal(cause: str, remedy: str) -> Refusal:
    return Refusal(cause, remedy, field="interfaces")
