"""Parses Nodeyard's own export. Format 1 lists items by kind, with their editable, non-secret fields."""

from typing import Any

from django.db import models

from controlplane.encryption import EncryptedTextField
from nodes.hardware.models import Hardware
from nodes.imports.documents import Map, list_at, map_at, maps_at, text_at, typed
from nodes.imports.parsed_file import Entry, InvalidInput, ParsedFile
from nodes.models import Cluster, Credential, JumpHost, Named, Node

KIND, VERSION, FORMAT = "NodeyardInventory", 1, "nodeyard"
MODELS: dict[str, type[Named]] = {
    "clusters": Cluster,
    "credentials": Credential,
    "jump_hosts": JumpHost,
    "nodes": Node,
    "hardware": Hardware,
}
NOT_EXPORTED = ("id", "name", "certificate")  # a certificate is useless without its private key


def fields_of(model: type[Named]) -> dict[str, "models.Field[Any, Any]"]:
    editable = (one for one in (*model._meta.fields, *model._meta.many_to_many) if one.editable)
    return {
        one.name: one
        for one in editable
        if not (one.name in NOT_EXPORTED or isinstance(one, EncryptedTextField))
    }


def read(document: Map, parsed: ParsedFile) -> None:
    parsed.format = FORMAT
    if text_at(document, "version") != str(VERSION):
        cause = f"The export's `version` is not {VERSION}, the only version that this release can import."
        raise InvalidInput(
            document.line_of("version"),
            cause,
            "If a later release of Nodeyard wrote the file, upgrade this installation.",
        )
    _require_known(document, ("kind", "version", *MODELS))
    for part, model in MODELS.items():
        known = fields_of(model)
        for item in maps_at(document, part):
            with parsed:
                _require_known(item, ("name", *known))
                fields = {name: _value(item, known[name]) for name in item if name != "name"}
                roles = (fields["role"],) if "role" in fields else ()
                parsed.add(getattr(parsed, part), Entry(text_at(item, "name"), item.line, fields, roles))


def _require_known(item: Map, known: tuple[str, ...]) -> None:
    if invalid := next((key for key in item if key not in known), None):
        raise InvalidInput(
            item.line_of(invalid),
            f"The field {invalid!r:.80} is unknown.",
            f"The valid fields are: {', '.join(known)}.",
        )


def _value(item: Map, field: "models.Field[Any, Any]") -> Any:
    name = field.name
    if field.many_to_many or field.get_default() == []:
        return list_at(item, name)
    if name == "pool_settings":
        pools = map_at(item, name)
        return {pool: {key: _map(map_at(pools, pool), key) for key in map_at(pools, pool)} for pool in pools}
    if isinstance(field, models.JSONField):
        return _map(item, name)
    text = text_at(item, name)
    if isinstance(field, models.BooleanField) and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return (
        int(text) if isinstance(field, models.IntegerField) and text.isdecimal() and len(text) < 10 else text
    )


def _map(item: Map, name: str) -> dict[str, Any]:
    given = map_at(item, name)
    return typed(given) if name == "kubelet_config" else {str(key): str(text_at(given, key)) for key in given}
