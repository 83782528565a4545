"""Post-processing hooks for the OpenAPI schema."""

from typing import Any

from provisioning.workflows import WORKFLOWS


def add_workflow_parameters(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Add the schema of each workflow's parameters to the OpenAPI schema."""
    schemas = result["components"]["schemas"]
    names = {f"{name.title().replace('-', '')}Params": workflow for name, workflow in WORKFLOWS.items()}
    # Generators name a class after the title, and several workflows share one class of parameters.
    schemas |= {name: _as_openapi(workflow.schema()) | {"title": name} for name, workflow in names.items()}
    request = schemas["RunRequestRequest"]["properties"]
    request["workflow"]["enum"] = sorted(WORKFLOWS)
    request["params"] = {"anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in names]}
    return result


def _as_openapi(schema: dict[str, Any]) -> dict[str, Any]:
    """Convert a JSON Schema to OpenAPI 3.0, which has no type `null`, and no `const` for a single choice."""
    for parameter in schema["properties"].values():
        parameter.pop("title", None)  # a generator would name the parameter's enum after it
        if {"type": "null"} in parameter.get("anyOf", ()):
            kinds = [kind for kind in parameter.pop("anyOf") if kind != {"type": "null"}]
            parameter |= (kinds[0] if len(kinds) == 1 else {"anyOf": kinds}) | {"nullable": True}
        if "const" in parameter:
            parameter["enum"] = [parameter.pop("const")]
        if parameter.get("nullable") and "enum" in parameter:
            parameter["enum"].append(None)
    return schema


def mark_secrets_as_optional(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Mark `secret` as optional, because it is returned only when it is created or rotated."""
    for name in ("Trigger", "Subscription"):
        result["components"]["schemas"][name]["required"].remove("secret")
    return result
