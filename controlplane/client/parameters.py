"""Builds command-line options from the JSON Schema of a workflow's parameters, which the server provides."""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controlplane import documents
from controlplane.client import output
from controlplane.client.connection import JsonObject, read_file

PREFIX = "params."
SHARED = ("timeout", "verify")  # parameters that many workflows have
MAX_FILE_BYTES = 1024 * 1024 + 1


def add_options(parser: ArgumentParser, schema: JsonObject) -> None:
    group = parser.add_argument_group("workflow parameters")
    own_first = sorted(schema["properties"].items(), key=lambda entry: entry[0] in SHARED)
    for name, declared in own_first:
        kinds = [one for one in declared.get("anyOf", ()) if one.get("type") != "null"]
        merged = kinds[0] | declared if len(kinds) == 1 else declared
        options = options_for(merged)
        # Only the server enforces required parameters, because --from-plan and --overrides can supply them.
        about = help_for(merged, options, is_required=name in schema.get("required", ()))
        group.add_argument(flag(name), dest=PREFIX + name, default=SUPPRESS, help=about, **options)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def with_hyphens(argv: Sequence[str]) -> list[str]:
    """Accept underscores in options too, because messages and the manual spell fields as the API does."""
    return [re.sub(r"^--[\w-]+", lambda option: option[0].replace("_", "-"), word) for word in argv]


def help_for(declared: JsonObject, options: JsonObject, *, is_required: bool) -> str:
    description = re.sub(r"(?m)^\* `.*", "", declared.get("description", "")).strip()  # an enum's values
    sentences = ["Required.", description] if is_required else [description]
    match declared:
        case {"minimum": least, "maximum": most}:
            sentences.append(f"Range: {least} to {most}.")
        case {"minimum": least}:
            sentences.append(f"Minimum: {least}.")
        case {"maximum": most}:
            sentences.append(f"Maximum: {most}.")
    if options.get("action") == "append":
        sentences.append("Can be repeated.")
    if (default := declared.get("default")) and "default" not in description.lower():
        sentences.append(f"Default: {output.shown(default)}.")
    return " ".join(sentences).replace("%", "%%")


def given(arguments: Namespace, schema: JsonObject) -> JsonObject:
    found = {
        key.removeprefix(PREFIX): value for key, value in vars(arguments).items() if key.startswith(PREFIX)
    }
    for name, values in found.items():
        if isinstance(values, list) and values and isinstance(values[0], tuple):
            found[name] = dict(values)
        elif _is_emptied_by_nothing(schema["properties"][name]):
            found[name] = [value for value in values if value != ""]
    return found


def _is_emptied_by_nothing(declared: JsonObject) -> bool:
    """Whether '' gives an empty list. It must not if that list means "all", as a wipe's `disks` does."""
    return declared.get("type") == "array" and not declared["items"].get("minLength")


def options_for(declared: JsonObject) -> JsonObject:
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
        raise ArgumentTypeError("expected KEY=VALUE")
    return key, value


def document(text: str) -> Any:
    try:
        return documents.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _text_of_file(path: str) -> str:
    return read_file(Path(path), MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
