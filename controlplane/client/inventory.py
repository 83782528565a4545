"""Listing, showing and exporting."""

import sys
from argparse import ArgumentParser
from itertools import islice
from urllib.parse import quote

from controlplane.client import output
from controlplane.client.connection import Answer, Connection, Refused
from controlplane.client.parameters import pair
from controlplane.client.progress import Progress

COLUMNS = {
    "nodes": "name state ready cluster role pool address ready_at seen_at",
    "clusters": "name distribution version endpoint",
    "hardware": "name state power node stack",
    "runs": "id workflow node cluster plan state requested_by created_at",
    "workflows": "name description",
    "credentials": "name username fingerprint",
    "jump-hosts": "name address port via",
    "snapshots": "name cluster reason revision created_at",
    "drift": "cluster node title accepted found_at",
    "certificates": "cluster node name expires_at",
    "schedules": "cluster workflow cron due_at last_run problem",
    "stacks": "name server namespace synced_at",
    "templates": "name stack origin",
    "triggers": "name format workflow cluster enabled",
    "deliveries": "id trigger verdict subject run received_at",
    "subscriptions": "name host events enabled",
    "users": "name role grants is_active",
    "tokens": "id user name state read_only expires_at",
    "audit": "time actor source action target",
}
ENDLESS = ("runs", "audit", "deliveries")
EXPORTS = {"inventory": "exports/inventory/", "ansible": "exports/ansible/", "audit": "audit/export/"}


def _kind(word: str) -> str:
    return next((one for one in (word, f"{word}s", f"{word[:-1]}ies") if one in COLUMNS), word)


def _with_unknowns(item: Answer) -> Answer:
    """A dash would read as "not a Node"."""
    return item | {"ready": "unknown"} if item.get("ready_error") else item


def list_items(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("kind", type=_kind, choices=COLUMNS, metavar="KIND", help=", ".join(COLUMNS))
    parser.add_argument("filters", nargs="*", type=pair, metavar="FILTER=VALUE", help="such as state=edge")
    parser.add_argument(
        "--limit", type=int, help="by default all, or the newest 50 of runs, deliveries and audit"
    )
    parser.add_argument("--json", action="store_true")
    arguments, api = parser.parse_intermixed_args(words), Connection()
    limit = max(arguments.limit or 0, 0) or (50 if arguments.kind in ENDLESS else None)
    query = _filters(api, arguments.kind, dict(arguments.filters)) | {"limit": min(limit or 1000, 1000)}
    items = list(islice(api.every(f"{arguments.kind}/", query), limit))
    if arguments.json:
        output.as_json(items)
    else:
        output.table(COLUMNS[arguments.kind].split(), map(_with_unknowns, items))
    return 0


def _filters(api: Connection, kind: str, given: dict[str, str]) -> Answer:
    """The API passes over a filter that it does not know, and would list everything."""
    if not given:
        return {}
    declared = api.get("schema/")["paths"][f"/api/v1/{kind}/"]["get"].get("parameters", [])
    known = {
        one["name"].partition("__")[0]: one["name"]
        for one in declared
        if one["name"] not in ("cursor", "limit")
    }
    if unknown := sorted(given.keys() - known.keys()):
        raise Refused(f"{kind} have no filter {unknown[0]!r}. They have: {', '.join(known) or 'none'}.")
    return {known[name]: value for name, value in given.items()}


def show(parser: ArgumentParser, words: list[str]) -> int:
    kinds = [
        kind for kind in COLUMNS if kind not in ("audit", "workflows", "drift", "certificates", "schedules")
    ]
    parser.add_argument("kind", type=_kind, choices=kinds, metavar="KIND", help=", ".join(kinds))
    parser.add_argument("name", metavar="NAME", help="or id")
    parser.add_argument("--json", action="store_true")
    arguments, api = parser.parse_args(words), Connection()
    item = api.get(f"{arguments.kind}/{quote(arguments.name, safe='@+:')}/")
    if arguments.json:
        output.as_json(item)
    elif arguments.kind == "runs":
        Progress(api, aside=False).tell(item)
    else:
        output.properties(item)
    return 0


def export(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("what", choices=EXPORTS, nargs="?", default="inventory")
    path = EXPORTS[parser.parse_args(words).what]
    sys.stdout.buffer.writelines(Connection().request("GET", path, stream=True).iter_content(64 * 1024))
    return 0


def for_ansible(parser: ArgumentParser, words: list[str]) -> int:
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("--list", action="store_true")
    asked.add_argument("--host")
    host = parser.parse_args(words).host
    inventory = Connection().get(EXPORTS["ansible"])
    output.as_json(inventory["_meta"]["hostvars"].get(host, {}) if host else inventory)
    return 0
