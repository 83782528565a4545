"""Parses YAML or JSON that a user typed. The client uses this module too, so it must not import Django."""

import json
from typing import Any

import yaml

MAX_YAML = 128 * 1024  # characters


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few nested aliases can expand to gigabytes
            raise ValueError("YAML aliases (*name) are not supported. Replace the alias with its value.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(
                f"The mapping at line {node.start_mark.line + 1} has a duplicate key. Remove it."
            )
        return mapping


for _tag in ("timestamp", "value"):  # as in Kubernetes, a date and a lone `=` are read as strings
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def parse(text: str) -> Any:
    """Parse YAML or JSON into JSON-compatible values. Raises ValueError with a message for the user."""
    try:
        return _as_json(_load(text))
    except RecursionError:
        raise ValueError("The document is nested too deeply. Use fewer levels.") from None


def _load(text: str) -> Any:
    try:
        return json.loads(text)  # JSON first, because PyYAML rejects tabs and reads 1e3 as a string
    except json.JSONDecodeError:
        if len(text) > MAX_YAML:
            raise ValueError(f"The YAML document is longer than {MAX_YAML} characters. Shorten it.") from None
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:  # PyYAML's message quotes the line, which may contain a secret
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(
            f"This is not valid YAML or JSON{line}: {error.problem:.200}. Fix the syntax."
        ) from None
    except yaml.YAMLError:
        raise ValueError("The document contains a control character. Remove that character.") from None
    except LookupError:  # raised by `!!bool maybe`, for example
        raise ValueError("A value does not match its YAML tag, such as !!bool. Remove the tag.") from None


def _as_json(document: Any) -> Any:
    try:
        return json.loads(json.dumps(document, allow_nan=False))
    except ValueError:
        raise ValueError(
            "The document contains a number that is too large, infinite or NaN. Use a finite, smaller number."
        ) from None
    except TypeError:
        raise ValueError(
            "The document contains binary data or a set. Remove the !!binary or !!set tag."
        ) from None


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return yaml.ScalarNode("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(document: Any, *, sort_keys: bool = False) -> str:
    """Return YAML for people to read, in which a text with line breaks keeps its lines."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=sort_keys, allow_unicode=True, width=200)
