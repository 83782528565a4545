"""The JSON Schema of a fleet file, for editors."""

from typing import Any

from django.db import models

from nodes import shapes
from nodes.imports.formats import nodeyard_export
from provisioning.fleet.machine_groups import Machines
from provisioning.workflows import WORKFLOWS

Schema = dict[str, Any]
NAME = {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]*$"}
SCALAR = {"type": ["string", "number", "boolean"]}  # Nodeyard reads each of these as text


def _switch(description: str) -> Schema:
    return {"type": "boolean", "default": True, "description": description}


def _parameters(workflow: str, description: str) -> Schema:
    properties = {
        name: one for name, one in WORKFLOWS[workflow].schema()["properties"].items() if name != "version"
    }
    return {
        "type": ["object", "null"],
        "description": description,
        "properties": properties,
        "additionalProperties": False,
    }


def _field(field: "models.Field[Any, Any]") -> Schema:
    about = {"description": str(field.help_text)} if field.help_text else {}
    if field.many_to_many:
        return about | {"type": "array", "items": NAME}
    if isinstance(field, models.JSONField):
        shape = shapes.of(field)
        return about | shape | ({"additionalProperties": SCALAR} if shape == shapes.MAP_OF_TEXT else {})
    if field.choices:
        return about | {"enum": [value for value, _ in field.flatchoices] + [""] * field.blank}
    if isinstance(field, models.BooleanField | models.IntegerField):
        return about | {"type": "boolean" if isinstance(field, models.BooleanField) else "integer"}
    return about | {"type": ["string", "null"] if field.blank else "string"}


def _list(fields: dict[str, "models.Field[Any, Any]"], more: Schema) -> Schema:
    properties = {"name": NAME, **{name: _field(field) for name, field in fields.items()}, **more}
    item = {"type": "object", "required": ["name"], "properties": properties, "additionalProperties": False}
    return {"type": ["array", "null"], "items": item}


def of_file() -> Schema:
    of_node = {
        "join": _switch("Set to false to keep `apply` from joining the node."),
        "upgrade": _switch("Set to false to leave a worker at its version."),
    }
    more: dict[str, Schema] = {
        "nodes": of_node | {"groups": {"type": ["array", "string"], "items": NAME}},
        "clusters": {
            "version": {"type": "string", "description": "The Kubernetes version, such as v1.33.4."},
            "create": _parameters(
                "create-cluster", "Create the cluster with these parameters, unless it exists."
            ),
            "upgrade": _parameters("upgrade", "The parameters of an upgrade to `version`."),
        },
    }
    lists = {
        part: _list(nodeyard_export.fields_of(model), more.get(part, {}))
        for part, model in nodeyard_export.MODELS.items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Nodeyard fleet file",
        "type": "object",
        "required": ["kind", "version"],
        "additionalProperties": False,
        "properties": {
            "kind": {"const": nodeyard_export.KIND},
            "version": {"const": nodeyard_export.VERSION},
            "name": NAME | {"description": "Identifies the file as the owner of its items."},
            "groups": _list(
                nodeyard_export.shared_fields(), of_node | {"machines": Machines.model_json_schema()}
            ),
            **lists,
        },
    }
