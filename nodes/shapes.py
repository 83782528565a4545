"""The shape of the value in each of the inventory's editable JSON fields, as a JSON Schema."""

from typing import Any

from django.db import models

TEXT = {"type": "string"}
# Every other field is a list of strings or a map of strings, as its default is.
NESTED: dict[str, dict[str, Any]] = {
    "interfaces": {"type": "array", "items": {"type": "object", "additionalProperties": True}},
}


def of(field: "models.Field[Any, Any]") -> dict[str, Any]:
    if field.name in NESTED:
        return dict(NESTED[field.name])
    if isinstance(field.get_default(), list):
        return {"type": "array", "items": TEXT}
    return {"type": "object", "additionalProperties": TEXT}
