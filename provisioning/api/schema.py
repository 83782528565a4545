from typing import Any

from provisioning.workflows import WORKFLOWS


def add_workflow_parameters(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Put each workflow's own declaration into the OpenAPI schema."""
    schemas = result["components"]["schemas"]
    names = {f"{name.title().replace('-', '')}Params": workflow for name, workflow in WORKFLOWS.items()}
    schemas |= {name: _as_openapi(workflow.schema()) for name, workflow in names.items()}
    request = schemas["RunRequestRequest"]["properties"]
    request["workflow"]["enum"] = sorted(WORKFLOWS)
    request["params"] = {"anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in names]}
    return result


def _as_openapi(schema: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI 3.0 has no `const`, which is what a parameter with one choice becomes."""
    for parameter in schema["properties"].values():
        if "const" in parameter:
            parameter["enum"] = [parameter.pop("const")]
    return schema
