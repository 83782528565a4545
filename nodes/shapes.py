"""The shape of the value in each of the inventory's editable JSON fields, as a JSON Schema."""

from typing import Any

from django.db import models

from nodes.add_ons import AddOn

TEXT = {"type": "string"}
MAP_OF_TEXT = {"type": "object", "additionalProperties": TEXT}
ANY_OBJECT = {"type": "object", "additionalProperties": True}
# Every other field is a list of strings or a map of strings, as its default is.
NESTED: dict[str, dict[str, Any]] = {
    "interfaces": {"type": "array", "items": ANY_OBJECT},
    "kubelet_config": ANY_OBJECT,
    "pool_settings": {
        "type": "object",
        "additionalProperties": {
            "type": "object",
            "properties": {"kubelet_args": MAP_OF_TEXT, "kubelet_config": ANY_OBJECT},
            "additionalProperties": False,
        },
    },
}


def of(field: "models.Field[Any, Any]") -> dict[str, Any]:
    if field.name == "add_ons":
        return {"type": "array", "items": AddOn.model_json_schema()}
    if field.name in NESTED:
        return dict(NESTED[field.name])
    if isinstance(field.get_default(), list):
        return {"type": "array", "items": TEXT}
    return dict(MAP_OF_TEXT)
