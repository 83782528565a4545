"""Reading values from JSON, YAML and TOML documents whose structure is not guaranteed."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

import yaml

_parsed_yaml = lru_cache(maxsize=16)(yaml.safe_load)


def load_yaml(text: str) -> Any:
    """For text that most nodes of a cluster have in common. Copying takes a fraction of the time to parse."""
    return deepcopy(_parsed_yaml(text))


def dig(document: Any, *keys: str) -> Any:
    """Return the value under a path of nested keys, or None if the path does not exist."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
