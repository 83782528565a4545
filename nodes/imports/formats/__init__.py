"""Telling a file's format from its content, and reading it."""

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
    own,
    tables,
    tinkerbell,
    workbook,
)
from nodes.imports.limits import require_size
from nodes.imports.mapping import Mapping
from nodes.imports.reading import Reading, Unreadable

FORMATS = "an Ansible inventory, a KubeOne manifest, Tinkerbell's YAML, a table with a header, or an export"
INI_SECTION = re.compile(r"(?m)^[ \t]*\[[^\s\[\],]+\][ \t]*(?:[#;].*)?$")
YAML_KEY = re.compile(r"""(?m)^(?:---|%YAML|[ \t]*(?:- )?["']?[\w.-]+["']?:(?:[ \t]|$))""")
JSON_START = re.compile(r"(?:\s*+(?://|#|/\*).*+)*+\s*+\{")
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]


def read(data: bytes, mapping: Mapping) -> Reading:
    """Raises only for a limit. All else is among the reading's problems and questions."""
    require_size(len(data))
    reading = Reading(mapping)
    with reading:
        if data.startswith(workbook.MAGIC):
            workbook.read(data, reading)
        else:
            _read(_text_of(data, reading), reading)
        has_something = reading.nodes or reading.hardware or reading.templates or reading.format == own.FORMAT
        if not (has_something or reading.has_errors):
            raise Unreadable(None, "The file has no hosts.", f"Give {FORMATS}.")
        if has_something:
            reading.warn_of_unused_answers()
    return reading


def _text_of(data: bytes, reading: Reading) -> str:
    # All bytes must decode, but only the first are judged as prose: a good password would count as noise.
    decoded = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=16, threshold=100, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        remedy = "Save it as UTF-8 text, or from a spreadsheet as .xlsx without a password."
        raise Unreadable(None, "The file is not text.", remedy)
    reading.encoding = decoded.encoding.replace("_", "-")
    if text.startswith("$ANSIBLE_VAULT"):
        raise Unreadable(1, "The file is encrypted.", "Give what `ansible-inventory --list` prints of it.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read(text: str, reading: Reading) -> None:
    if text.lstrip().startswith("```"):
        raise Unreadable(None, "The file is a Markdown code block.", "Delete its first and its last line.")
    if JSON_START.match(text):
        _read_documents(_json_or_yaml(text), reading)
    elif csv_text.has_known_header(text):
        _read_csv(text, reading)
    elif INI_SECTION.search(text):
        _read_ini(text, reading)
    elif YAML_KEY.search(text) and not csv_text.has_rows(text):
        _read_documents(documents.from_yaml(text), reading)
    elif csv_text.looks_like_table(text):
        _read_csv(text, reading)
    else:
        _read_ini(text, reading)


def _read_csv(text: str, reading: Reading) -> None:
    reading.format = "csv"
    tables.read(csv_text.rows(text, reading.mapping.columns), reading)


def _read_ini(text: str, reading: Reading) -> None:
    reading.format = "ansible-ini"
    ansible.read(ansible_ini.parse(text, reading), reading)


def _json_or_yaml(text: str) -> list[object]:
    try:
        return [documents.from_json(text)]
    except json.JSONDecodeError as error:
        with suppress(Unreadable):
            found = documents.from_yaml(text)
            if all(isinstance(one, Map) for one in found):
                return found
        remedy = "Save it again, whole and without comments."
        raise Unreadable(error.lineno, f"This is not JSON: {error.msg}.", remedy) from None


def _read_documents(found: list[object], reading: Reading) -> None:
    maps = [one for one in found if isinstance(one, Map)]
    if len(maps) < sum(one is not None for one in found):
        raise Unreadable(None, "This YAML is not a map of keys and values.", f"Give {FORMATS}.")
    kinds = [one.get("kind") for one in maps]
    if len(maps) > 1 and not all(isinstance(kind, str) for kind in kinds):
        raise Unreadable(maps[1].line, "The file has several documents.", "Import one at a time.")
    if kinds == [own.KIND]:
        own.read(maps[0], reading)
    elif kinds == [kubeone.KIND]:
        kubeone.read(maps[0], reading)
    elif maps and isinstance(kinds[0], str):
        tinkerbell.read(maps, reading)
    elif maps:
        reading.format = "ansible-json" if maps[0].line is None else "ansible-yaml"
        ansible.read(ansible_tree.parse(maps[0], reading), reading)
