from typing import Any

from provisioning.workflows import WORKFLOWS


def add_workflow_parameters(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Put each workflow's own declaration into the OpenAPI schema."""
    schemas = result["components"]["schemas"]
    names = {f"{name.title().replace('-', '')}Params": workflow for name, workflow in WORKFLOWS.items()}
    schemas |= {name: workflow.schema() for name, workflow in names.items()}
    request = schemas["RunRequestRequest"]["properties"]
    request["workflow"]["enum"] = sorted(WORKFLOWS)
    request["params"] = {"anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in names]}
    return result
