"""From an Ansible inventory to nodes, by Kubespray's conventions. No template is evaluated."""

from typing import Any

from nodes.imports.documents import Encrypted
from nodes.imports.formats.ansible_groups import SPELLINGS, SSH_ARGUMENTS, Inventory, Variables
from nodes.imports.formats.ansible_roles import GroupRoles
from nodes.imports.formats.ssh_options import hops_in
from nodes.imports.reading import Entry, Hop, Login, Reading, Unreadable, port_of
from nodes.imports.roles import BASTION, ROLES, SKIP
from nodes.validators import MAX_ENTRIES, MAX_LABELS, is_ip

OVER_SSH = ("", "ssh", "smart", "paramiko", "paramiko_ssh", "libssh")
NEEDED_TO_REACH = ("host", "port", *SSH_ARGUMENTS)
MAX_TEXT = 4096
SHAPES: dict[str, tuple[Any, str, int]] = {
    "labels": (dict, "a map", MAX_LABELS),
    "taints": (list, "a list", MAX_ENTRIES),
}
FIELDS = {"ip": "node_ip"} | {name: name for name in ("port", "labels", "taints", "mode", "pool")}


def read(inventory: Inventory, reading: Reading) -> None:
    group_roles = GroupRoles(inventory.groups, reading)
    hosts = list(inventory.resolved(group_roles))
    group_roles.ask({name: group.line for name, group in inventory.groups.items()})
    bastions: list[Entry] = []
    values = _Values(reading)
    is_undecided = any(question.is_open for question in reading.questions)
    for name, host, roles, variables in hosts:
        is_bastion = name == BASTION or BASTION in roles
        lacks_role = roles.isdisjoint(ROLES) and (group_roles.gives_roles or is_undecided)
        if SKIP in roles or (lacks_role and not is_bastion):
            reason = "The mapping leaves out its group." if SKIP in roles else "No group gives it a role."
            reading.add(reading.nodes, Entry(name, host.line, skip_reason=reason))
            continue
        with reading:
            entry = _entry(name, host.line, roles, values.of(variables))
            if is_bastion:
                bastions.append(entry)
            if entry.roles or not is_bastion:
                reading.add(reading.nodes, entry)
    if len(bastions) > 1:
        raise Unreadable(bastions[1].line, "There are several bastions.", "Keep the one that is to be used.")
    for bastion in bastions:
        hop = Hop(bastion.fields["address"], bastion.fields.get("port", 22), bastion.login, bastion.name)
        for node in (one for one in reading.nodes if one is not bastion and not one.skip_reason):
            node.hops = node.hops or (hop,)


def _entry(name: str, line: int | None, roles: set[str], values: dict[str, Any]) -> Entry:
    is_over_ssh = values.get("connection", "").rpartition(".")[2] in OVER_SSH
    fields = {"address": values.get("host", name) if is_over_ssh else ""}
    fields |= {field: values[meaning] for meaning, field in FIELDS.items() if meaning in values}
    if "max_pods" in values:
        fields["kubelet_args"] = {"max-pods": values["max_pods"]}
    return Entry(
        name.replace(":", "-").strip("-") if is_ip(name) else name,
        line,
        fields,
        tuple(role for role in ROLES if role in roles),
        Login(*(values.get(meaning, "") for meaning in ("user", "password", "sudo_password"))),
        next((values[meaning] for meaning in SSH_ARGUMENTS if meaning in values), ()),
        has_address="host" in values or is_ip(name),
        skip_reason="" if is_over_ssh else "Ansible does not reach it over SSH.",
    )


class _Values:
    """What variables come to. A group's is worked out once, however many hosts it has."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._known: dict[tuple[str, int], Any] = {}

    def of(self, variables: Variables) -> dict[str, Any]:
        found = {}
        for meaning, (value, line) in variables.items():
            if (key := (meaning, id(value))) not in self._known:
                self._known[key] = None  # so an error is told once
                self._known[key] = self._convert(meaning, value, line) if value else None
            found[meaning] = self._known[key]
        return {meaning: value for meaning, value in found.items() if value}

    def _convert(self, meaning: str, value: Any, line: int | None) -> Any:
        name, text = SPELLINGS[meaning][0], str(value)
        if meaning == "priority":
            return None
        if meaning in SSH_ARGUMENTS and not ("proxy" in text.lower() or "-J" in text):
            self._reading.ignore("variables", name, line, "Of ssh's arguments, only a jump host is read.")
            return None
        if (is_template := "{{" in text or "{%" in text) or isinstance(value, Encrypted):
            cause = (
                f"{name} is {'a template' if is_template else 'in a vault'}, which Nodeyard does not open."
            )
            if meaning in NEEDED_TO_REACH:
                raise Unreadable(line, cause, "Write the value itself.")
            self._reading.warn(line, cause, "It is left out: set it here afterwards.")
            return None
        kind, shape, most = SHAPES.get(meaning, (str, "a single value", MAX_TEXT))
        if not isinstance(value, kind):
            raise Unreadable(line, f"{name} is not {shape}.", "Correct it.")
        if len(value) > most:
            raise Unreadable(
                line,
                f"{name} is too long.",
                f"Give up to {most} {'characters' if kind is str else 'entries'}.",
            )
        if isinstance(value, dict):
            return {str(key): _label(inner) for key, inner in value.items()}
        if meaning == "port":
            return port_of(text, line)
        if meaning == "max_pods" and not (text.isascii() and text.isdecimal()):
            raise Unreadable(line, f"{name} is not a whole number.", "Give a number such as 110.")
        return hops_in(text, line) if meaning in SSH_ARGUMENTS else value


def _label(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
