"""Builds the options that set a resource's fields, from the server's OpenAPI schema."""

import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from controlplane.client import parameters
from controlplane.client.connection import JsonObject, read_file

PREFIX = "field."
LONG_TEXTS = ("certificate", "trusted_cas", "add_ons", "maintenance", "text", "check_text")


def request_schema(schema: JsonObject, path: str, method: str) -> JsonObject:
    content = schema["paths"][f"/api/v1/{path}"][method]["requestBody"]["content"]
    name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
    found: JsonObject = schema["components"]["schemas"][name]
    return found


def comes_from_file(name: str, declared: JsonObject) -> bool:
    """A secret is never an argument, because other users can read arguments, and shells store them."""
    return name in LONG_TEXTS or (declared.get("writeOnly", False) and name != "confirm")


def option_for(name: str, declared: JsonObject) -> str:
    return parameters.flag(f"{name}_file" if comes_from_file(name, declared) else name)


def add_options(parser: ArgumentParser, body: JsonObject, *, without: str = "") -> None:
    group = parser.add_argument_group("fields")
    for name, declared in body["properties"].items():
        if name == without:
            continue
        options = parameters.options_for(declared)
        if comes_from_file(name, declared):
            options = {
                "type": _document_in if declared.get("type") == "array" else text_of_file,
                "metavar": "FILE",
            }
        elif options.get("type") is parameters.pair:
            options["type"] = _entry
        about = parameters.help_for(declared, options, is_required=name in body.get("required", ()))
        group.add_argument(
            option_for(name, declared), dest=PREFIX + name, default=SUPPRESS, help=about, **options
        )


def given(arguments: Namespace, body: JsonObject, current: JsonObject) -> JsonObject:
    """Return the request's body. A map's entries are merged into the `current` ones."""
    found = {
        key.removeprefix(PREFIX): value for key, value in vars(arguments).items() if key.startswith(PREFIX)
    }
    return {name: _value(value, body["properties"][name], current.get(name)) for name, value in found.items()}


def _value(value: Any, declared: JsonObject, current: Any) -> Any:
    if not isinstance(value, list):
        return None if value == "" and declared.get("nullable") else value
    if value and isinstance(value[0], tuple):
        return {key: one for key, one in ((current or {}) | dict(value)).items() if one is not None}
    return [one for one in value if one != ""]


def _entry(text: str) -> tuple[str, str | None]:
    if text.endswith("-") and "=" not in text:  # as in `kubectl label`
        return text[:-1], None
    return parameters.pair(text)


def text_of_file(path: str) -> str:
    limit = parameters.MAX_FILE_BYTES
    data = sys.stdin.buffer.read(limit) if path == "-" else read_file(Path(path), limit)
    if len(data) == limit:
        raise ArgumentTypeError("the file is larger than 1 MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ArgumentTypeError("the file is not UTF-8 text. Save it as UTF-8") from None
    return text if "\n" in text.rstrip("\r\n") else text.rstrip("\r\n")  # a password has no line break


def _document_in(path: str) -> Any:
    if (document := parameters.document(text_of_file(path))) is None:
        raise ArgumentTypeError("the file is empty. To remove all entries, write [] in it")
    return document
