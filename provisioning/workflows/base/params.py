"""The base class of a workflow's parameters, and field types that several workflows share."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import pydantic
from django.core.exceptions import ValidationError

from nodes import validators
from nodes.models import Node


def checked_by(validator: Callable[[Any], object]) -> pydantic.AfterValidator:
    """Validate a parameter with one of the inventory's validators, unless the value is empty."""

    def check(value: Any) -> Any:
        try:
            if value:
                validator(value)
        except ValidationError as error:
            raise ValueError(error.messages[0]) from None
        return value

    return pydantic.AfterValidator(check)


Pool = Annotated[
    str,
    checked_by(validators.validate_pool),
    pydantic.Field(
        description=(
            "The OpenYurt NodePool for an edge or cloud node. It is created if it does not exist. "
            "The default is the node's current pool, or otherwise `default-edge` or `default-cloud`."
        )
    ),
]


Verify = Annotated[
    bool,
    pydantic.Field(
        description=(
            "Finish by starting a test pod on each node, "
            "and by checking that the API server reaches the node's "
            "kubelet."
        )
    ),
]

# The length is not in the pattern: `\w{1,100}` compiles to an automaton of 10 MB.
PreflightCheck = Annotated[str, pydantic.Field(pattern=r"^[\w.-]+$", max_length=100)]


def pool_for(node: Node, mode: str) -> str:
    return node.pool if node.pool not in ("", "default-edge", "default-cloud") else f"default-{mode}"


class Params(pydantic.BaseModel):
    # The API's validation, the JSON Schema, the form and the command line's options all come from this class.
    # It has no docstring, because pydantic would publish that as every workflow's description.
    model_config = pydantic.ConfigDict(extra="forbid", strict=True, frozen=True)

    timeout: int = pydantic.Field(
        300,
        ge=5,
        le=3600,
        description=(
            "The time limit for each wait in the run, such as for a node to become Ready, in seconds."
        ),
    )

    def named_nodes(self) -> list[str]:
        """Return the nodes that these parameters name, which the caller must be allowed to see."""
        return []


P = TypeVar("P", bound=Params)
