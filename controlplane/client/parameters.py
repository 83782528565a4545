"""A workflow's parameters as options, from the JSON Schema that the server gives."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from controlplane import documents
from controlplane.client.connection import Answer, read_file

PREFIX = "params."
LARGEST_FILE = 1024 * 1024 + 1


def add_options(parser: ArgumentParser, schema: Answer) -> None:
    group = parser.add_argument_group("parameters")
    for name, declared in schema["properties"].items():
        kinds = [one for one in declared.get("anyOf", ()) if one.get("type") != "null"]
        options = _options(kinds[0] | declared if len(kinds) == 1 else declared)
        about = declared.get("description", "").replace("%", "%%")
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, dest=PREFIX + name, default=SUPPRESS, help=about, **options)


def given(arguments: Namespace, schema: Answer) -> Answer:
    found = {
        key.removeprefix(PREFIX): value for key, value in vars(arguments).items() if key.startswith(PREFIX)
    }
    for name, values in found.items():
        if isinstance(values, list) and values and isinstance(values[0], tuple):
            found[name] = dict(values)
        elif schema["properties"][name].get("type") == "array":
            found[name] = [value for value in values if value != ""]  # so that '' gives an empty list
    return found


def _options(declared: Answer) -> Answer:
    of_entries = declared.get("additionalProperties")
    match declared.get("type"):
        case _ if "enum" in declared:
            return {"choices": declared["enum"]}
        case "boolean":
            return {"action": BooleanOptionalAction}
        case "integer":
            return {"type": int, "metavar": "N"}
        case "string" if declared.get("format") == "yaml":
            return {"type": _text_of_file, "metavar": "FILE"}
        case "string":
            return {"metavar": "TEXT"}
        case "array" if declared["items"].get("type") == "string":
            return {"action": "append", "metavar": "ITEM"}
        case "object" if isinstance(of_entries, dict) and of_entries.get("type") == "string":
            return {"action": "append", "type": pair, "metavar": "KEY=VALUE"}
    return {"type": document, "metavar": "YAML"}


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("write it as key=value")
    return key, value


def document(text: str) -> Any:
    try:
        return documents.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _text_of_file(path: str) -> str:
    return read_file(Path(path), LARGEST_FILE).decode("utf-8-sig", errors="replace")
