"""The network configuration of an installed machine, in cloud-init's format version 2.

Without one, cloud-init asks DHCP on the interface whose name sorts first, which may have no cable.
"""

import ipaddress
import re
from typing import Any

from nodes.hardware import addresses
from nodes.hardware.addresses import Interface
from nodes.hardware.models import Hardware
from provisioning.errors import Failure

Settings = dict[str, Any]
BOND = "bond0"


def configuration(hardware: Hardware, bond_mode: str) -> Settings:
    boot, bonded = hardware.boot_interface, _bonded(hardware) if bond_mode else []
    ethernets: Settings = {}
    bonds: Settings = {}
    vlans: Settings = {}
    for number, interface in enumerate(hardware.interfaces):
        if not (interface.get("ip") or interface in bonded):
            continue
        name = f"port{number}"
        # `optional` keeps a machine that is cut off from waiting for the link at boot.
        link = ethernets[name] = {"match": {"macaddress": interface["mac"]}, "optional": True}
        if interface in bonded and interface != boot:
            continue
        if interface in bonded:
            ports = [f"port{hardware.interfaces.index(one)}" for one in bonded]
            parameters = {"mode": bond_mode, "mii-monitor-interval": 100}
            parameters |= {"primary": name} if bond_mode == "active-backup" else {}
            name = BOND
            link = bonds[name] = {
                "interfaces": ports,
                "macaddress": boot["mac"],
                "parameters": parameters,
                "optional": True,
            }
        if vlan := _vlan_id(hardware, interface):
            tagged = f"vlan{vlan}" if f"vlan{vlan}" not in vlans else f"vlan{vlan}p{number}"
            link = vlans[tagged] = {"id": vlan, "link": name, "optional": True}
        link |= _addressing(interface, is_default_route=interface == boot)
    sections = {"ethernets": ethernets, "bonds": bonds, "vlans": vlans}
    return {"version": 2} | {key: section for key, section in sections.items() if section}


def doubt(hardware: Hardware) -> str:
    """Return a warning if the boot interface's gateway is probably a mistake."""
    boot = hardware.boot_interface
    settings = _addressing(boot, is_default_route=True)
    if "addresses" in settings and "routes" not in settings:
        return f"{hardware} has no gateway. Without a default route, its pods cannot reach Services."
    is_outside = any("on-link" in route for route in settings.get("routes", ()))
    return f"The gateway {boot['gateway']} of {hardware} is outside its subnet." if is_outside else ""


def _bonded(hardware: Hardware) -> list[Interface]:
    boot, named = hardware.boot_interface, set(map(addresses.mac, hardware.bond_interfaces))
    others = [
        one
        for one in hardware.interfaces
        if one != boot and (one["mac"] in named if named else not one.get("ip"))
    ]
    if not others:
        cause = f"{hardware} has no second interface to bond with its boot interface."
        raise Failure(cause, "Add an interface without an IP address to the machine, or remove `bond_mode`.")
    if others[1:] and not named:  # one may be on another network, or be the BMC's
        cause = f"{hardware} has {len(others)} interfaces that could be bonded with its boot interface."
        raise Failure(cause, "List the right ones in the machine's `bond_interfaces`.")
    if addressed := next((one for one in others if one.get("ip")), None):
        cause = (
            f"The interface {addressed['mac']} of {hardware} has its own IP address, so it cannot be bonded."
        )
        raise Failure(cause, "Remove its address, or remove it from `bond_interfaces`.")
    return [boot, *others]


def _vlan_id(hardware: Hardware, interface: Interface) -> int:
    text = str(interface.get("vlan_id") or 0)
    if not (re.fullmatch("[0-9]{1,4}", text) and int(text) <= 4094):
        cause = f"The VLAN ID {text!r:.40} of {hardware} is not a single number from 1 to 4094."
        raise Failure(cause, "Correct it on the Hardware object in the stack.")
    return int(text)


def _addressing(interface: Interface, *, is_default_route: bool) -> Settings:
    is_ipv6 = ":" in interface["ip"]  # Tinkerbell stores no prefix length for IPv6
    if not (is_ipv6 or interface.get("netmask")):  # the site's own DHCP server has the rest
        return {"dhcp4": True, "dhcp-identifier": "mac"}
    try:
        address = ipaddress.ip_interface(f"{interface['ip']}/{64 if is_ipv6 else interface.get('netmask')}")
    except ValueError:
        cause = f"The address {interface['ip']} has no valid netmask."
        raise Failure(cause, "Set the netmask on the Hardware object in the stack.") from None
    # The kubelet needs its address to start pods, also while the cable is out.
    settings: Settings = {"addresses": [str(address)], "ignore-carrier": True}
    if is_default_route and (gateway := interface.get("gateway")):
        route = {"to": "::/0" if ":" in gateway else "0.0.0.0/0", "via": gateway}
        settings["routes"] = [
            route | ({} if ipaddress.ip_address(gateway) in address.network else {"on-link": True})
        ]
    if servers := interface.get("name_servers"):
        settings["nameservers"] = {"addresses": servers}
    return settings
