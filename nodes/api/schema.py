"""Gives the inventory's JSON fields their types in the OpenAPI schema. Importing this module is enough."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from rest_framework import serializers

from nodes import shapes


class JsonFieldShape(OpenApiSerializerFieldExtension):
    target_class = serializers.JSONField

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        owner = getattr(getattr(self.target.parent, "Meta", None), "model", None)
        if direction != "request" or owner is None or owner._meta.app_label != "nodes":
            return {}
        return shapes.of(owner._meta.get_field(self.target.source))
