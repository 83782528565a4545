"""The `list`, `show` and `export` commands, and the dynamic inventory for Ansible."""

import sys
from argparse import ArgumentParser
from itertools import islice

from controlplane.client import output
from controlplane.client.connection import ClientError, Connection, JsonObject
from controlplane.client.kinds import add_kind, path_of
from controlplane.client.parameters import pair
from controlplane.client.progress import Progress

COLUMNS = {
    "nodes": "name state ready cordoned cluster role pool address ready_at seen_at",
    "clusters": "name distribution version endpoint",
    "hardware": "name state power node data_of stack",
    "runs": "id workflow node cluster plan state requested_by created_at",
    "workflows": "name description",
    "credentials": "name username fingerprint",
    "scripts": "name cluster when selector",
    "secrets": "name cluster",
    "add-ons": "cluster name namespace version healthy problem seen_at",
    "jump-hosts": "name address port via",
    "snapshots": "name cluster reason revision created_at",
    "drift": "cluster node title accepted found_at id",
    "certificates": "cluster node name expires_at",
    "schedules": "cluster workflow cron due_at last_run problem",
    "stacks": "name server namespace synced_at",
    "templates": "name stack origin",
    "triggers": "name format workflow cluster enabled",
    "deliveries": "id trigger verdict subject run received_at",
    "subscriptions": "name host events enabled",
    "notifications": "id subscription event state summary",
    "users": "name role grants is_active",
    "tokens": "id user name state read_only expires_at",
    "audit": "time actor source action target",
}
HISTORIES = ("runs", "audit", "deliveries", "notifications")
ONLY_LISTED = ("audit", "workflows", "drift", "add-ons", "certificates", "schedules", "notifications")
EXPORTS = {
    "inventory": "exports/inventory/",
    "ansible": "exports/ansible/",
    "audit": "audit/export/",
    "schema": "applies/schema/",
}


def _with_unknowns(item: JsonObject) -> JsonObject:
    """Show a readiness that could not be read as "unknown". A dash would suggest that there is no Node."""
    return item | {"ready": "unknown"} if item.get("ready_error") else item


def list_items(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "List the resources of one kind as a table."
    add = parser.add_argument
    add_kind(parser, COLUMNS)
    add(
        "filters",
        nargs="*",
        type=pair,
        metavar="FILTER=VALUE",
        help="list only the resources that match, as in `nodeyard list nodes cluster=prod state=edge`",
    )
    add(
        "--limit",
        type=int,
        metavar="N",
        help="list at most N resources (default: all; for a history such as runs, the newest 50)",
    )
    add("--json", action="store_true", help="print all fields as JSON instead of a table")
    arguments, api = parser.parse_intermixed_args(argv), Connection()
    limit = max(arguments.limit or 0, 0) or (50 if arguments.kind in HISTORIES else None)
    query = _filters(api, arguments.kind, dict(arguments.filters)) | {"limit": min(limit or 1000, 1000)}
    items = list(islice(api.paginate(f"{arguments.kind}/", query), limit))
    if arguments.json:
        output.as_json(items)
    else:
        output.table(COLUMNS[arguments.kind].split(), map(_with_unknowns, items))
    return 0


def _filters(api: Connection, kind: str, given: dict[str, str]) -> JsonObject:
    """Check the filters against the API schema. The API ignores an unknown filter and lists everything."""
    if not given:
        return {}
    declared = api.get("schema/")["paths"][f"/api/v1/{kind}/"]["get"].get("parameters", [])
    known = {
        one["name"].partition("__")[0]: one for one in declared if one["name"] not in ("cursor", "limit")
    }
    if unknown := sorted(given.keys() - known.keys()):
        raise ClientError(
            f"Cannot filter {kind} by {unknown[0]!r}. Available filters: {', '.join(known) or 'none'}."
        )
    for name, value in given.items():
        choices = [str(one) for one in known[name].get("schema", {}).get("enum", ()) if one not in (None, "")]
        if value and choices and value not in choices:
            raise ClientError(f"Cannot filter {kind} by {name}={value}. Use one of: {', '.join(choices)}.")
    return {known[name]["name"]: value for name, value in given.items()}


def show(parser: ArgumentParser, argv: list[str]) -> int:
    kinds = [kind for kind in COLUMNS if kind not in ONLY_LISTED]
    parser.description = "Show the details of one resource, as in `nodeyard show node worker1`."
    add_kind(parser, kinds)
    parser.add_argument(
        "name", metavar="NAME", help="the resource's name, or the ID of a run, delivery or token"
    )
    parser.add_argument("--json", action="store_true", help="print the resource as JSON")
    arguments, api = parser.parse_args(argv), Connection()
    item = api.get(path_of(arguments.kind, arguments.name))
    if arguments.json:
        output.as_json(item)
    elif arguments.kind == "runs":
        Progress(api, to_stderr=False).report(item)
    elif arguments.kind == "hardware":
        _show_machine(item)
    else:
        output.properties(item)
    return 0


def _show_machine(machine: JsonObject) -> None:
    facts = machine.pop("facts")
    disks, interfaces = facts.pop("disks", None) or [], facts.pop("interfaces", [])
    facts["memory"] = facts.get("memory") and f"{facts['memory'] / 2**30:.0f} GB"
    machine |= {"uefi": "unknown"} if machine["state"] == "pending" else {}
    output.properties(machine | {f"facts.{name}": value for name, value in facts.items()})
    for disk in disks:
        disk["size"] = f"{'up to ' * bool(disk['rounding'])}{disk['size'] / 10**9:.1f} GB"
    for columns, rows in (
        ("serial size type model wwn name spared_as", disks),
        ("mac name speed", interfaces),
    ):
        if rows:
            output.echo()
            output.table(columns.split(), rows)


def export(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Print the inventory or the audit log to standard output."
    parser.add_argument(
        "what",
        choices=EXPORTS,
        nargs="?",
        default="inventory",
        help="inventory (the default) prints YAML for `nodeyard apply` and `nodeyard import`, schema prints "
        "the JSON Schema of that YAML, ansible prints the nodes "
        "as an Ansible inventory in JSON, and audit prints the audit log as JSON Lines",
    )
    path = EXPORTS[parser.parse_args(argv).what]
    sys.stdout.buffer.writelines(Connection().request("GET", path, stream=True).iter_content(64 * 1024))
    return 0


def for_ansible(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Print Nodeyard's nodes as a dynamic inventory for Ansible. "
        "Set NODEYARD_URL and NODEYARD_TOKEN, and pass the path of this program to Ansible's --inventory."
    )
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--list", action="store_true", help="print all groups and hosts as JSON")
    mode.add_argument("--host", metavar="NAME", help="print the variables of one host as JSON")
    host = parser.parse_args(argv).host
    inventory = Connection().get(EXPORTS["ansible"])
    output.as_json(inventory["_meta"]["hostvars"].get(host, {}) if host else inventory)
    return 0
