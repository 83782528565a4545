"""What every route has in common, for the OpenAPI schema."""

from http import HTTPStatus
from typing import Any

TEXT = {"type": "string"}
PROBLEM = {
    "type": "object",
    "description": "An RFC 9457 problem document.",
    "properties": {
        **dict.fromkeys(("type", "title", "detail", "remedy"), TEXT),
        "status": {"type": "integer"},
        "field": {"type": "string", "nullable": True},
        "run": {"type": "integer", "description": "The run that is in the way, if one is."},
        "errors": {
            "type": "array",
            "items": {"type": "object", "properties": {"field": TEXT, "detail": TEXT}},
            "description": "The first 20 invalid values of a body.",
        },
        "error_count": {"type": "integer", "description": "How many invalid values the body has."},
    },
    "required": ["type", "title", "status", "detail", "field", "remedy"],
}
OF_ANY, OF_WRITES = (400, 401, 403, 404, 406, 409, 429), (413, 415, 503)


def add_problems(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    result["components"]["schemas"]["ProblemDocument"] = PROBLEM
    content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    for operations in result["paths"].values():
        for method, operation in operations.items():
            for status in (*OF_ANY, *(() if method == "get" else OF_WRITES)):
                operation["responses"][str(status)] = {
                    "description": HTTPStatus(status).phrase,
                    "content": content,
                }
    return result
