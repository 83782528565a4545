"""Telling a file's format from its content, and reading it."""

import json
import re

from nodes.imports import documents
from nodes.imports.documents import Map
from nodes.imports.formats import ansible, ansible_ini, ansible_tree, kubeone, own, tables, tinkerbell
from nodes.imports.reading import MAX_BYTES, Reading, Unreadable, count_hosts, too_large

FORMATS = "an Ansible inventory, a KubeOne manifest, Tinkerbell's YAML, a CSV with a header, or an export"
INI_SECTION = re.compile(r"(?m)^\[[^\s\[\],]+\][ \t]*(?:[#;].*)?$")
YAML_KEY = re.compile(r"""(?m)^(?:---|%YAML|[ \t]*(?:- )?["']?[\w.-]+["']?:(?:[ \t]|$))""")


def require_size(size: int) -> None:
    if size > MAX_BYTES:
        too_large(f"The file is larger than {MAX_BYTES // 2**20} MiB.")


def read(data: bytes) -> Reading:
    """Raises only for a limit. All else is among the reading's problems."""
    require_size(len(data))
    reading = Reading()
    with reading:
        _read(_text_of(data), reading)
        count_hosts(len(reading.nodes) + len(reading.hardware))
        has_something = reading.nodes or reading.hardware or reading.templates or reading.format == own.FORMAT
        if not (has_something or reading.has_errors):
            raise Unreadable(None, "The file has no hosts.", f"Give {FORMATS}.")
    return reading


def _text_of(data: bytes) -> str:
    # The standard library's one detector: UTF-8, -16 and -32, with or without a byte order mark.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise Unreadable(None, "The file is not text.", "From a spreadsheet, save it as CSV.")
    if text.startswith("$ANSIBLE_VAULT"):
        raise Unreadable(1, "The file is encrypted.", "Give what `ansible-inventory --list` prints of it.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read(text: str, reading: Reading) -> None:
    if text.lstrip().startswith("{"):
        _read_documents(_json_or_yaml(text), reading)
    elif table := tables.find(text):
        tables.read(table, reading)
    elif YAML_KEY.search(text) and not INI_SECTION.search(text):
        _read_documents(documents.from_yaml(text), reading)
    else:
        reading.format = "ansible-ini"
        ansible.read(ansible_ini.parse(text, reading), reading)


def _json_or_yaml(text: str) -> list[object]:
    try:
        return [documents.from_json(text)]
    except json.JSONDecodeError as error:
        try:
            return documents.from_yaml(text)
        except Unreadable:
            cause = f"This is not JSON: {error.msg}."
            raise Unreadable(error.lineno, cause, "Save it again, whole.") from None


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
