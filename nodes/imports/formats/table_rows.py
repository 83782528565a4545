"""What a row of a table means."""

import re

from nodes.imports.reading import ROLE_WORDS, ROLES, Entry, Login, Unreadable, port_of, word

AS_WRITTEN = ("cluster", "credential", "via", "node_ip", "pool", "kubernetes_name", "host_key")
OF_NODES = (
    "name",
    "address",
    "port",
    "role",
    "user",
    "password",
    "sudo_password",
    "labels",
    "taints",
    *AS_WRITTEN,
)
OF_HARDWARE = (
    *("name", "mac", "address", "netmask", "gateway", "nameservers", "vlan_id", "labels", "disk"),
    *("bmc_ip", "bmc_username", "bmc_password"),
)

Row = dict[str, str]


def node(row: Row, line: int) -> Entry:
    if not (row["name"] or row["address"]):
        raise Unreadable(line, "The row has neither a name nor an address.", "Give one, or delete the row.")
    fields = {
        "address": row["address"] or row["name"],
        "port": row["port"] and port_of(row["port"], line),
        "labels": _labels(row["labels"], line),
        "taints": _listed(row["taints"]),
        **{name: row[name] for name in AS_WRITTEN},
    }
    login = Login(row["user"], row["password"], row["sudo_password"])
    name = row["name"] or row["address"].replace(":", "-").strip("-")
    return Entry(name, line, {key: value for key, value in fields.items() if value}, _roles(row, line), login)


def machine(row: Row, line: int) -> Entry:
    if re.fullmatch(r"\d{1,11}|\d[.,]?\d*[eE]\+\d+", row["mac"]):
        cause = f"A spreadsheet has made the number {row['mac']:.40} of this MAC, and may have lost digits."
        raise Unreadable(line, cause, "Write it with colons.")
    interface = {key: row[key] for key in ("mac", "netmask", "gateway", "vlan_id")}
    fields = {
        "interfaces": [interface | {"ip": row["address"], "name_servers": _listed(row["nameservers"])}],
        "labels": _labels(row["labels"], line),
        "disks": _listed(row["disk"]),
        "bmc_address": row["bmc_ip"],
        "bmc_username": row["bmc_username"],
        "bmc_password": row["bmc_password"],
        "bmc_insecure_tls": bool(row["bmc_ip"]),  # as EKS Anywhere has it
    }
    return Entry(row["name"], line, {key: value for key, value in fields.items() if value})


def _listed(cell: str) -> list[str]:
    return [one for one in re.split(r"[|,;\s]+", cell) if one]


def _labels(cell: str, line: int) -> dict[str, str]:
    pairs = [one.partition("=") for one in _listed("=".join(map(str.strip, cell.split("="))))]
    if odd := next((key for key, equals, _ in pairs if not equals), None):
        raise Unreadable(line, f"{odd!r:.80} is not a label.", "Write key=value, with | between several.")
    return {key: value for key, _, value in pairs}


def _roles(row: Row, line: int) -> tuple[str, ...]:
    words = _listed(re.sub(r"(?i)control plane", "control-plane", row["role"]).replace("+", " "))
    if odd := next((one for one in words if word(one) not in ROLE_WORDS), None):
        raise Unreadable(line, f"{odd!r:.80} is not a role.", f"Use {', '.join(ROLES)}.")
    return tuple(role for role in ROLES if role in {ROLE_WORDS[word(one)] for one in words})
