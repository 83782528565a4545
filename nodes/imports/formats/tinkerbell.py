"""Tinkerbell's Hardware, with its BMC's Machine and Secret, and its Templates."""

import base64
from typing import Any

from nodes.imports.documents import Map, list_at, map_at, maps_at, text_at
from nodes.imports.reading import Entry, Reading, Unreadable, port_of

OWNER_LABEL = "tinkerbell.org/owner"
OF_SPEC = ("interfaces", "disks", "metadata", "bmcRef")
TRUE = ("true", "yes", "on")  # Kubernetes reads YAML 1.1

Objects = dict[tuple[str, str], Map]  # by kind and name


def read(documents: list[Map], reading: Reading) -> None:
    reading.format = "tinkerbell"
    listed = [one for each in documents for one in (maps_at(each, "items") if "items" in each else [each])]
    objects = {(text_at(one, "kind"), _name(one)): one for one in listed}
    for one in listed:
        with reading:
            kind, line = text_at(one, "kind"), one.line
            if kind == "Hardware":
                reading.add(reading.hardware, Entry(_name(one), line, _hardware(one, objects, reading)))
            elif kind == "Template":
                reading.templates.append(
                    Entry(_name(one), line, {"data": text_at(map_at(one, "spec"), "data")})
                )
            elif kind not in ("Machine", "Secret"):
                reading.warn(line, f"A {kind:.40} is not imported.", "Only Hardware and Templates are.")


def _name(one: Map) -> str:
    return text_at(map_at(one, "metadata"), "name")


def _hardware(one: Map, objects: Objects, reading: Reading) -> dict[str, Any]:
    spec, labels = map_at(one, "spec"), map_at(one, "metadata", "labels")
    if any(OWNER_LABEL in key for key in labels):
        remedy = "Add its stack instead, which mirrors it and leaves it to its owner."
        raise Unreadable(one.line, f"{_name(one):.80} has been claimed by someone.", remedy)
    if spec.get("userData") or map_at(spec, "metadata", "instance").get("userdata"):
        reading.warn(one.line, "User data is not imported.", "`provision` writes its own.")
    for key in (key for key in spec if key not in (*OF_SPEC, "userData")):
        reading.ignore("keys of a Hardware", key, spec.line_of(key), f"Nodeyard reads: {', '.join(OF_SPEC)}.")
    dhcp = [map_at(each, "dhcp") for each in maps_at(spec, "interfaces") if each.get("dhcp")]
    first = dhcp[0] if dhcp else Map()
    fields = {
        "disks": [text_at(disk, "device") for disk in maps_at(spec, "disks")],
        "labels": {key: text_at(labels, key) for key in labels},
        "hostname": text_at(map_at(spec, "metadata", "instance"), "hostname") or text_at(first, "hostname"),
        "architecture": text_at(first, "arch"),
    }
    always = {"interfaces": list(map(_interface, dhcp)), "uefi": text_at(first, "uefi").lower() in TRUE}
    return {key: value for key, value in fields.items() if value} | always | _bmc(spec, objects, reading)


def _interface(dhcp: Map) -> dict[str, Any]:
    ip = map_at(dhcp, "ip")
    return {
        "mac": text_at(dhcp, "mac"),
        "vlan_id": text_at(dhcp, "vlan_id"),
        "ip": text_at(ip, "address"),
        "netmask": text_at(ip, "netmask"),
        "gateway": text_at(ip, "gateway"),
        "name_servers": list_at(dhcp, "name_servers"),
    }


def _bmc(spec: Map, objects: Objects, reading: Reading) -> dict[str, Any]:
    if not (name := text_at(map_at(spec, "bmcRef"), "name")):
        return {}
    connection = map_at(objects.get(("Machine", name), Map()), "spec", "connection")
    secret = objects.get(("Secret", text_at(map_at(connection, "authSecretRef"), "name")))
    if secret is None:
        cause = f"The file lacks the Machine {name:.80} or its Secret, so that BMC is left out."
        reading.warn(spec.line_of("bmcRef"), cause, "Add them, or enter the BMC afterwards.")
        return {}
    return {
        "bmc_address": text_at(connection, "host"),
        "bmc_port": port_of(text_at(connection, "port") or "623", connection.line),
        "bmc_insecure_tls": text_at(connection, "insecureTLS").lower() in TRUE,
        **{f"bmc_{key}": _secret(secret, key) for key in ("username", "password")},
    }


def _secret(secret: Map, key: str) -> str:
    try:
        encoded = base64.b64decode(text_at(map_at(secret, "data"), key), validate=True).decode()
    except ValueError:
        raise Unreadable(secret.line, f"The Secret's {key} is not base64.", "Put it in stringData.") from None
    return text_at(map_at(secret, "stringData"), key) or encoded
