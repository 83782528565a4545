"""Parses Nodeyard's own format, which is both the export and the fleet file.

Format 1 lists items by kind, with their editable, non-secret fields.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import models

from controlplane.encryption import EncryptedTextField
from nodes.desired import merged
from nodes.hardware.models import Hardware
from nodes.imports.documents import Map, list_at, map_at, maps_at, text_at, typed
from nodes.imports.parsed_file import Entry, InvalidInput, ParsedFile
from nodes.models import Cluster, Credential, JumpHost, Named, Node, Script
from nodes.models.clusters import VERSION_FIELDS
from nodes.models.scripts import as_typed
from nodes.shapes import LISTS_OF_MODELS
from nodes.validators import parse_taint, with_v

KIND, VERSION, FORMAT = "NodeyardInventory", 1, "nodeyard"
MODELS: dict[str, type[Named]] = {
    "clusters": Cluster,
    "credentials": Credential,
    "jump_hosts": JumpHost,
    "nodes": Node,
    "hardware": Hardware,
    "scripts": Script,
}
NOT_EXPORTED = ("id", "name", "managed_by", "certificate")  # a certificate is useless without its private key
# Keys that tell `apply` what to do. An import ignores them.
DIRECTIVES = {
    "clusters": ("version", "create", "upgrade"),
    "nodes": ("join", "upgrade"),
    "groups": ("join", "upgrade", "machines"),
}
OF_ONE_NODE = ("address", "host_key", "kubernetes_name", "node_ip", "provider_id")


@cache
def fields_of(model: type[Named]) -> dict[str, "models.Field[Any, Any]"]:
    editable = (one for one in (*model._meta.fields, *model._meta.many_to_many) if one.editable)
    return {
        one.name: one
        for one in editable
        if not (one.name in NOT_EXPORTED or isinstance(one, EncryptedTextField))
    }


def shared_fields() -> dict[str, "models.Field[Any, Any]"]:
    """Return the fields that a group can give to its nodes."""
    return {name: field for name, field in fields_of(Node).items() if name not in OF_ONE_NODE}


def read(documents: Sequence[tuple[str, Map]], parsed: ParsedFile) -> None:
    """Read documents that belong together, each with the name of its file."""
    parsed.format = FORMAT
    for parsed.file, document in documents:
        _read_header(document, parsed)
    groups: dict[str, Entry] = {}
    for part in ("groups", *MODELS):
        for parsed.file, document in documents:
            for item in maps_at(document, part):
                with parsed:
                    entry = _entry(item, part, parsed.file)
                    if part == "groups" and groups.setdefault(entry.name, entry) is not entry:
                        cause = f"There are two groups named {entry.name!r:.80}."
                        raise InvalidInput(item.line, cause, "Remove or rename one of them.", field="name")
                    parsed.add(
                        getattr(parsed, part), _with_groups(entry, item, groups) if part == "nodes" else entry
                    )


def _read_header(document: Map, parsed: ParsedFile) -> None:
    if "version" not in document:
        cause = "The file has no `version`. An export has it on its last line, so the file may be cut short."
        raise InvalidInput(
            None,
            cause,
            f"Check that the file is complete, and end it with `version: {VERSION}`.",
            field="version",
        )
    if text_at(document, "version") != str(VERSION):
        cause = f"The file's `version` is not {VERSION}, the only version that this release can read."
        remedy = "If a later release of Nodeyard wrote the file, upgrade this installation."
        raise InvalidInput(document.line_of("version"), cause, remedy, field="version")
    _require_known(document, ("kind", "version", "name", "groups", *MODELS))
    name = str(text_at(document, "name"))
    if name and parsed.name not in ("", name):
        cause = f"Another of the files has the name {parsed.name!r:.80}."
        raise InvalidInput(
            document.line_of("name"), cause, "Give `name` in only one of the files.", field="name"
        )
    parsed.name = name or parsed.name


def _entry(item: Map, part: str, file: str) -> Entry:
    model, directives = MODELS.get(part, Node), DIRECTIVES.get(part, ())
    known = shared_fields() if part == "groups" else fields_of(model)
    if not item.keys() <= known.keys() | {"name"}:
        _refuse_secrets(item, model)
        _require_known(item, ("name", *known, *directives, *["groups"] * (part == "nodes")))
    fields = {name: _value(item, known[name]) for name in item if name in known}
    roles = (fields["role"],) if "role" in fields else ()
    given = {name: item[name] for name in directives if name in item}
    return Entry(
        str(text_at(item, "name")), item.line, fields, roles, sources=[(file, item)], directives=given
    )


def _with_groups(node: Entry, item: Map, groups: dict[str, Entry]) -> Entry:
    """A node's own values take precedence, and then those of its last group. Maps and taints are merged."""
    names = item.get("groups") or []
    for name in reversed([names] if isinstance(names, str) else list_at(item, "groups")):
        if not isinstance(name, str) or (group := groups.get(name)) is None:
            cause = f"There is no group named {name!r:.80}."
            raise InvalidInput(
                item.line_of("groups"), cause, "Check the name, or add it under `groups`.", field="groups"
            )
        taints = {
            parse_taint(str(one))["key"] + str(one).rpartition(":")[2]: one
            for entry in (group, node)
            for one in entry.fields.get("taints", ())
        }
        node.fields = merged(group.fields, node.fields) | (
            {"taints": list(taints.values())} if taints else {}
        )
        node.sources = [*node.sources, *group.sources]
        node.directives = (group.directives or {}) | (node.directives or {})
    return node


def _refuse_secrets(item: Map, model: type[Named]) -> None:
    for field in model._meta.fields:
        if isinstance(field, EncryptedTextField) and field.name in item:
            raise InvalidInput(
                item.line_of(field.name),
                f"The file cannot contain the secret `{field.name}`.",
                "Remove it from the file, and store it with `nodeyard edit` or on the item's page.",
                field=field.name,
            )


def _require_known(item: Map, known: tuple[str, ...]) -> None:
    if invalid := next((key for key in item if key not in known), None):
        raise InvalidInput(
            item.line_of(invalid),
            f"The field {invalid!r:.80} is unknown.",
            f"The valid fields are: {', '.join(known)}.",
            field=invalid[:80],
        )


def _value(item: Map, field: "models.Field[Any, Any]") -> Any:
    name = field.name
    if field.many_to_many:
        return sorted(list_at(item, name), key=str)
    if name in LISTS_OF_MODELS:
        return [typed(one) for one in maps_at(item, name)]
    if field.model is Script and isinstance(field, models.TextField):
        return as_typed(str(text_at(item, name)))
    if field.default is list:
        return list_at(item, name)
    if name == "pool_settings":
        pools = map_at(item, name)
        return {pool: {key: _map(map_at(pools, pool), key) for key in map_at(pools, pool)} for pool in pools}
    if isinstance(field, models.JSONField):
        return _map(item, name)
    text = with_v(text_at(item, name)) if name in VERSION_FIELDS else str(text_at(item, name))
    if isinstance(field, models.BooleanField) and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return (
        int(text) if isinstance(field, models.IntegerField) and text.isdecimal() and len(text) < 10 else text
    )


def _map(item: Map, name: str) -> dict[str, Any]:
    given = map_at(item, name)
    return typed(given) if name == "kubelet_config" else {str(key): str(text_at(given, key)) for key in given}
