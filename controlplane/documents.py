"""A document that a person typed, as YAML or JSON. The command line's client uses this too: no Django."""

import json
from typing import Any

import yaml

MAX_YAML = 128 * 1024  # characters


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few nested ones stand for gigabytes
            raise ValueError("YAML aliases, which begin with *, are not supported. Write the value out.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(f"The mapping at line {node.start_mark.line + 1} has a key twice. Keep one.")
        return mapping


for _tag in ("timestamp", "value"):  # as in Kubernetes, a date and a lone `=` are text
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def parse(text: str) -> Any:
    """Returns only what JSON can hold. The message of its ValueError is for the user."""
    try:
        return _as_json(_load(text))
    except RecursionError:
        raise ValueError("The document is nested too deeply. Flatten it.") from None


def _load(text: str) -> Any:
    try:
        return json.loads(text)  # first, because PyYAML refuses JSON's tabs and reads 1e3 as text
    except json.JSONDecodeError:
        if len(text) > MAX_YAML:
            raise ValueError(f"YAML can have up to {MAX_YAML} characters here. Give less.") from None
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"This is not YAML or JSON{line}: {error.problem:.200}. Correct it.") from None
    except yaml.YAMLError:
        raise ValueError("The document holds a control character. Remove it.") from None
    except LookupError:  # as from `!!bool maybe`
        raise ValueError("A value does not fit its YAML tag. Remove the tag.") from None


def _as_json(document: Any) -> Any:
    try:
        return json.loads(json.dumps(document, allow_nan=False))
    except ValueError:
        raise ValueError(
            "The document holds a number that is too large, infinite or NaN. Correct it."
        ) from None
    except TypeError:
        raise ValueError("The document holds binary data or a set. Remove its YAML tag.") from None
