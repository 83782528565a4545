"""Nodeyard's own export. Format 1 lists items by kind, with the fields that can be set and are no secret."""

from typing import Any

from django.db import models

from controlplane.encryption import EncryptedTextField
from nodes.hardware.models import Hardware
from nodes.imports.documents import Map, list_at, map_at, maps_at, text_at
from nodes.imports.reading import Entry, Reading, Unreadable
from nodes.models import Cluster, Credential, JumpHost, Named, Node

KIND, VERSION, FORMAT = "NodeyardInventory", 1, "nodeyard"
MODELS: dict[str, type[Named]] = {
    "clusters": Cluster,
    "credentials": Credential,
    "jump_hosts": JumpHost,
    "nodes": Node,
    "hardware": Hardware,
}
LEFT_OUT = ("id", "name", "certificate")  # a certificate is worth nothing without its key


def fields_of(model: type[Named]) -> dict[str, "models.Field[Any, Any]"]:
    editable = (one for one in (*model._meta.fields, *model._meta.many_to_many) if one.editable)
    return {
        one.name: one for one in editable if not (one.name in LEFT_OUT or isinstance(one, EncryptedTextField))
    }


def read(document: Map, reading: Reading) -> None:
    reading.format = FORMAT
    if text_at(document, "version") != str(VERSION):
        cause = f"This export is not of version {VERSION}."
        raise Unreadable(document.line_of("version"), cause, "If a later release made it, upgrade this one.")
    _require_known(document, ("kind", "version", *MODELS))
    for part, model in MODELS.items():
        known = fields_of(model)
        for item in maps_at(document, part):
            with reading:
                _require_known(item, ("name", *known))
                fields = {name: _value(item, known[name]) for name in item if name != "name"}
                roles = (fields["role"],) if "role" in fields else ()
                reading.add(getattr(reading, part), Entry(text_at(item, "name"), item.line, fields, roles))


def _require_known(item: Map, known: tuple[str, ...]) -> None:
    if odd := next((key for key in item if key not in known), None):
        raise Unreadable(item.line_of(odd), f"There is no field {odd!r:.80}.", f"Use: {', '.join(known)}.")


def _value(item: Map, field: "models.Field[Any, Any]") -> Any:
    name = field.name
    if field.many_to_many or field.get_default() == []:
        return list_at(item, name)
    if isinstance(field, models.JSONField):
        return {key: text_at(map_at(item, name), key) for key in map_at(item, name)}
    text = text_at(item, name)
    if isinstance(field, models.BooleanField) and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return (
        int(text) if isinstance(field, models.IntegerField) and text.isdecimal() and len(text) < 10 else text
    )
