"""The `add`, `edit` and `delete` commands."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from controlplane.client import fields, output, parameters
from controlplane.client.connection import Connection, JsonObject
from controlplane.client.kinds import add_kind, path_of, singular

INVENTORY = (
    *("nodes", "clusters", "credentials", "secrets", "jump-hosts", "hardware", "stacks", "templates"),
    *("scripts", "triggers", "subscriptions"),
)
EDITABLE, DELETABLE = (*INVENTORY, "users"), (*INVENTORY, "snapshots", "tokens")
HOW_TO_GIVE_VALUES = (
    "For a list, repeat the option once for each entry; '' gives an empty list. For a map, KEY=VALUE sets an "
    "entry and KEY- removes it. Secrets are read from a file, or from standard input if the file is -."
)


def add(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = "Add a resource. For its fields, run `nodeyard add KIND --help`."
    kind, arguments, body = _parse(parser, argv, "{}/", "post")
    values = {"name": arguments.item} | fields.given(arguments, body, {})
    return _report("Added", kind, _connect(body).post(f"{kind}/", json=values), arguments)


def edit(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Change the given fields of a resource. This changes no host. "
        "For the fields, run `nodeyard edit KIND --help`."
    )
    kind, arguments, body = _parse(parser, argv, "{}/{{name}}/", "patch")
    api, path = _connect(body), path_of(kind, arguments.item)
    values = fields.given(arguments, body, api.get(path))
    if not values:
        parser.error(f"give at least one field to change (see `nodeyard edit {singular(kind)} --help`)")
    return _report("Saved", kind, api.request("PATCH", path, json=values).json(), arguments)


def delete(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Delete a resource from Nodeyard. This changes no host: to take a node out of its cluster, "
        "run `reset` first. Deleting a token revokes it."
    )
    add_kind(parser, DELETABLE)
    parser.add_argument("name", metavar="NAME", help="the resource's name, or the ID of a token")
    arguments = parser.parse_args(argv)
    Connection().request("DELETE", path_of(arguments.kind, arguments.name))
    output.echo(f"Deleted the {singular(arguments.kind)} {arguments.name}.")
    return 0


def _parse(
    parser: ArgumentParser, argv: Sequence[str], path: str, method: str
) -> tuple[str, Namespace, JsonObject]:
    """Read the kind first, because it decides the other options."""
    parser.usage, parser.epilog = "%(prog)s KIND NAME [options]", HOW_TO_GIVE_VALUES
    add_kind(parser, EDITABLE)
    kind = parser.parse_args(argv[:1]).kind
    body = fields.request_schema(Connection().get("schema/"), path.format(kind), method)
    parser.add_argument("item", metavar="NAME", help="the resource's name")
    fields.add_options(parser, body, without="name" if method == "post" else "")
    parser.add_argument("--json", action="store_true", help="print the resource as JSON")
    return kind, parser.parse_intermixed_args(parameters.with_hyphens(argv)), body


def _connect(body: JsonObject) -> Connection:
    options = {name: fields.option_for(name, one) for name, one in body["properties"].items()}
    return Connection(name_field=lambda field: options.get(field.partition(".")[0], "") * (field != "name"))


def _report(verb: str, kind: str, item: JsonObject, arguments: Namespace) -> int:
    if arguments.json:
        output.as_json(item)
        return 0
    output.echo(f"{verb} the {singular(kind)} {item['name']}.")
    if verb == "Saved" and (owner := item.get("managed_by")):
        output.echo(
            f"The fleet file {owner} owns it. The next apply overwrites the fields that the file sets."
        )
    if item.get("secret"):
        output.echo(f"Its secret is shown only now: {item['secret']}")
    return 0
