"""JSON, YAML and TOML documents that others wrote."""

from typing import Any


def dig(document: Any, *keys: str) -> Any:
    """None where the path ends early."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
