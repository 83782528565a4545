"""The shape of the value in each of the inventory's editable JSON fields, as a JSON Schema."""

from typing import Any

import pydantic
from django.db import models

from nodes.add_ons import AddOn
from nodes.maintenance import Entry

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
LISTS_OF_MODELS: dict[str, type[pydantic.BaseModel]] = {"add_ons": AddOn, "maintenance": Entry}


def of(field: "models.Field[Any, Any]") -> dict[str, Any]:
    if field.name in LISTS_OF_MODELS:
        return {"type": "array", "items": LISTS_OF_MODELS[field.name].model_json_schema()}
    if field.name in NESTED:
        return dict(NESTED[field.name])
    if isinstance(field.get_default(), list):
        return {"type": "array", "items": TEXT}
    return dict(MAP_OF_TEXT)
