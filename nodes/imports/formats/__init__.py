"""Detects a file's format from its content, and parses the file."""

import json
import re
from contextlib import suppress

import charset_normalizer

from nodes.imports import documents
from nodes.imports.documents import Map
from nodes.imports.formats import (
    ansible,
    ansible_ini,
    ansible_tree,
    csv_text,
    kubeone,
    nodeyard_export,
    tables,
    tinkerbell,
    workbook,
)
from nodes.imports.limits import require_size
from nodes.imports.mapping import Mapping
from nodes.imports.parsed_file import InvalidInput, ParsedFile

FORMATS = (
    "an Ansible inventory, a KubeOne manifest, Tinkerbell YAML, a table with a header row, "
    "or a Nodeyard export"
)
INI_SECTION = re.compile(r"(?m)^[ \t]*\[[^\s\[\],]+\][ \t]*(?:[#;].*)?$")
YAML_KEY = re.compile(r"""(?m)^(?:---|%YAML|[ \t]*(?:- )?["']?[\w.-]+["']?:(?:[ \t]|$))""")
JSON_START = re.compile(r"(?:\s*+(?://|#|/\*).*+)*+\s*+\{")
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]


def read(data: bytes, mapping: Mapping) -> ParsedFile:
    """Parse a file. Only an exceeded limit raises: other errors become the result's problems or questions."""
    require_size(len(data))
    parsed = ParsedFile(mapping)
    with parsed:
        if data.startswith(workbook.MAGIC):
            workbook.read(data, parsed)
        else:
            _read(text_of(data, parsed), parsed)
        has_items = (
            parsed.nodes or parsed.hardware or parsed.templates or parsed.format == nodeyard_export.FORMAT
        )
        if not (has_items or parsed.has_errors):
            raise InvalidInput(None, "The file has no hosts.", f"Import {FORMATS}.")
        if has_items:
            parsed.warn_of_unused_answers()
    return parsed


def text_of(data: bytes, parsed: ParsedFile) -> str:
    # All bytes must decode, but only the first 16 are scored as language: a strong password looks like noise.
    decoded = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=16, threshold=100, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        remedy = "Save it as UTF-8 text. Save a spreadsheet as .xlsx without a password."
        raise InvalidInput(None, "The file is neither text nor an .xlsx workbook.", remedy)
    parsed.encoding = decoded.encoding.replace("_", "-")
    if text.startswith("$ANSIBLE_VAULT"):
        raise InvalidInput(
            1,
            "The file is encrypted with Ansible Vault.",
            "Run `ansible-inventory --list` on it, and import the output.",
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read(text: str, parsed: ParsedFile) -> None:
    if text.lstrip().startswith("```"):
        raise InvalidInput(
            None,
            "The file is a Markdown code block.",
            "Delete the first and last lines, which contain the backticks.",
        )
    if JSON_START.match(text):
        _read_documents(json_or_yaml(text), parsed)
    elif csv_text.has_known_header(text):
        _read_csv(text, parsed)
    elif INI_SECTION.search(text):
        _read_ini(text, parsed)
    elif YAML_KEY.search(text) and not csv_text.has_rows(text):
        _read_documents(documents.from_yaml(text), parsed)
    elif csv_text.looks_like_table(text):
        _read_csv(text, parsed)
    else:
        _read_ini(text, parsed)


def _read_csv(text: str, parsed: ParsedFile) -> None:
    parsed.format = "csv"
    tables.read(csv_text.rows(text, parsed.mapping.columns), parsed)


def _read_ini(text: str, parsed: ParsedFile) -> None:
    parsed.format = "ansible-ini"
    ansible.read(ansible_ini.parse(text, parsed), parsed)


def json_or_yaml(text: str) -> list[object]:
    try:
        return [documents.from_json(text)]
    except json.JSONDecodeError as error:
        with suppress(InvalidInput):
            found = documents.from_yaml(text)
            if all(isinstance(one, Map) for one in found):
                return found
        remedy = "Check that the file is complete and has no comments."
        raise InvalidInput(error.lineno, f"The file is not valid JSON: {error.msg}.", remedy) from None


def _read_documents(found: list[object], parsed: ParsedFile) -> None:
    maps = [one for one in found if isinstance(one, Map)]
    if len(maps) < sum(one is not None for one in found):
        raise InvalidInput(
            None, "The top level of the YAML is not a map of keys and values.", f"Import {FORMATS}."
        )
    kinds = [one.get("kind") for one in maps]
    if len(maps) > 1 and not all(isinstance(kind, str) for kind in kinds):
        raise InvalidInput(
            maps[1].line, "The file contains several YAML documents.", "Import one document at a time."
        )
    if kinds == [nodeyard_export.KIND]:
        nodeyard_export.read([("", maps[0])], parsed)
    elif kinds == [kubeone.KIND]:
        kubeone.read(maps[0], parsed)
    elif maps and isinstance(kinds[0], str):
        tinkerbell.read(maps, parsed)
    elif maps:
        parsed.format = "ansible-json" if maps[0].line is None else "ansible-yaml"
        ansible.read(ansible_tree.parse(maps[0], parsed), parsed)
