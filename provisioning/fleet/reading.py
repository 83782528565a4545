"""Reading a fleet file, and comparing it with the inventory."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from controlplane.errors import Refusal
from nodes import desired
from nodes.hardware.models import Hardware
from nodes.imports import documents, formats
from nodes.imports.documents import Map
from nodes.imports.formats import nodeyard_export
from nodes.imports.limits import require_size, too_large
from nodes.imports.parsed_file import InvalidInput, ParsedFile, Problem
from nodes.imports.planning import Options, Plan

MAX_FILES = 100
Texts = Sequence[Sequence[str]]  # the name and the text of each file


def decode(files: Sequence[tuple[str, bytes]]) -> Texts:
    if len(files) > MAX_FILES:
        too_large(f"There are more than {MAX_FILES} files.", "Put the items into fewer files.")
    require_size(sum(len(data) for _, data in files))
    parsed, texts = ParsedFile(), []
    for parsed.file, data in sorted(files):
        with parsed:
            texts.append([parsed.file, formats.text_of(data, parsed)])
    require_no_errors(parsed)
    return texts


def parse(texts: Texts) -> ParsedFile:
    parsed, found = ParsedFile(is_exact=True), []
    for parsed.file, text in texts:
        with parsed:
            found += [(parsed.file, document) for document in _documents(text)]
    require_no_errors(parsed)
    with parsed:
        nodeyard_export.read(found, parsed)
    if not (parsed.has_errors or any(getattr(parsed, part) for part in (*nodeyard_export.MODELS, "groups"))):
        parsed.fail(
            None, "The file lists no items.", "Check that it is the right file, and that it is complete."
        )
    require_no_errors(parsed)
    return parsed


def _documents(text: str) -> list[Map]:
    found = formats.json_or_yaml(text) if formats.JSON_START.match(text) else documents.from_yaml(text)
    present = [one for one in found if one is not None]
    if not present:
        raise InvalidInput(None, "The file is empty.", "Check that it is the right file, or delete it.")
    maps = [one for one in present if isinstance(one, Map) and one.get("kind") == nodeyard_export.KIND]
    if len(maps) < len(present):
        remedy = f"Begin it with `kind: {nodeyard_export.KIND}`. For other formats, use `nodeyard import`."
        raise InvalidInput(1, "This is not a fleet file.", remedy, field="kind")
    return maps


def group_key(owner: str, group: str) -> str:
    return f"{owner}/{group}"


def compare(parsed: ParsedFile, owner: str) -> Plan:
    """Return the changes to the inventory. The nodes of a group's machines count as listed in the file."""
    groups = {group_key(owner, group.name): group for group in parsed.groups}
    listed = {entry.name for entry in parsed.nodes}
    members = Hardware.objects.filter(fleet_group__in=groups, node__isnull=False).order_by("name")
    for key, name in members.values_list("fleet_group", "node__name"):
        if name not in listed:
            fields = {field: value for field, value in groups[key].fields.items() if field in desired.OF_NODE}
            parsed.nodes.append(replace(groups[key], name=name, fields=fields, roles=()))
    plan = Plan(parsed, Options())
    require_no_errors(parsed)
    return plan


def describe(problem: Problem) -> str:
    place = [
        problem.file,
        problem.line and f"line {problem.line}",
        problem.field and f"field {problem.field}",
    ]
    return ": ".join(filter(None, [", ".join(str(one) for one in place if one), problem.cause]))


def require_no_errors(parsed: ParsedFile) -> None:
    if errors := [one for one in parsed.problems if not one.is_warning]:
        problems = [asdict(one) | {"text": f"{describe(one)} {one.remedy}"} for one in errors]
        raise Refusal(
            f"Nothing was applied. {describe(errors[0])}", errors[0].remedy, field="file", problems=problems
        )
