from nodes.hardware.models.machines import DISCOVERED, Address, Hardware
from nodes.hardware.models.stacks import (
    MAX_TEMPLATE,
    Origin,
    Pushable,
    Removal,
    Stack,
    StackObject,
    Template,
    TinkerbellWorkflow,
    new_owner,
)

__all__ = [
    "DISCOVERED",
    "MAX_TEMPLATE",
    "Address",
    "Hardware",
    "Origin",
    "Pushable",
    "Removal",
    "Stack",
    "StackObject",
    "Template",
    "TinkerbellWorkflow",
    "new_owner",
]
