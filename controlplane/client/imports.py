"""The `import` command, which uploads an inventory file and prints the server's report."""

import json
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from pathlib import Path

from controlplane.client import output
from controlplane.client.connection import ClientError, Connection, JsonObject, read_file

PARTS = ("clusters", "credentials", "jump_hosts", "nodes", "hardware", "templates", "scripts")
MAX_IMPORT_BYTES = 20 * 1024 * 1024
# Maps each key of the API's `mapping` to the name, metavar and help of its option.
MAPPING_OPTIONS = {
    "groups": (
        "--group",
        "GROUP=ROLE",
        "the role of the hosts in an Ansible group: control-plane, worker, etcd, bastion (the jump host), "
        "none (the group implies no role) or skip (do not import the hosts)",
    ),
    "columns": (
        "--column",
        "HEADING=FIELD",
        "the field that a table column contains, such as name or address, or ignore to leave the column out",
    ),
    "roles": (
        "--role",
        "WORD=ROLE",
        "the role that a word in a table's role column stands for: control-plane, worker, etcd or skip",
    ),
}


def import_file(parser: ArgumentParser, argv: list[str]) -> int:
    arguments, limit = _arguments(parser, argv), MAX_IMPORT_BYTES + 1  # the server rejects the extra byte
    data = sys.stdin.buffer.read(limit) if str(arguments.file) == "-" else read_file(arguments.file, limit)
    form = {name: getattr(arguments, name) for name in ("plan", "cluster", "credential", "stack")}
    mapping = {kind: dict(getattr(arguments, kind)) for kind in MAPPING_OPTIONS} | {"sheet": arguments.sheet}
    if given := {kind: answers for kind, answers in mapping.items() if answers}:
        form["mapping"] = json.dumps(given)
    try:
        report = Connection().post("imports/", files={"file": ("inventory", data)}, data=form)
    except ClientError as error:
        if "problems" not in error.problem:
            raise
        report = error.problem
    has_errors = any(not one["is_warning"] for one in report["problems"])
    if arguments.json:
        output.as_json(report)
    else:
        _print_report(report, is_plan=arguments.plan, has_errors=has_errors)
    return int(has_errors)


def _arguments(parser: ArgumentParser, argv: list[str]) -> Namespace:
    parser.description = (
        "Import hosts or hardware into the inventory. The file can be an Ansible or Kubespray inventory, "
        "a KubeOne manifest, Tinkerbell YAML, a CSV or .xlsx table, or the output of `nodeyard export`. "
        "If the file has an error, nothing is imported."
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the file to import, or - for standard input")
    add("--plan", action="store_true", help="show what would be imported, and change nothing")
    add("--cluster", metavar="NAME", help="the cluster for the imported nodes; it is added if it is missing")
    add("--credential", metavar="NAME", help="the SSH credential for hosts that have no password in the file")
    add("--stack", metavar="NAME", help="the Tinkerbell stack for imported hardware and templates")
    add("--json", action="store_true", help="print the report as JSON")
    mapping = parser.add_argument_group(
        "mapping options",
        "If Nodeyard cannot interpret part of the file, it tells you which of these options to add. "
        "You can repeat --group, --column and --role.",
    )
    for kind, (option, form, about) in MAPPING_OPTIONS.items():
        mapping.add_argument(
            option, dest=kind, action="append", default=[], type=_mapping_entry, metavar=form, help=about
        )
    mapping.add_argument("--sheet", metavar="NAME", help="the sheet to import from an .xlsx workbook")
    return parser.parse_args(argv)


def _mapping_entry(text: str) -> tuple[str, str]:
    name, equals, answer = text.rpartition("=")  # a column heading may contain an equals sign
    if not equals:
        raise ArgumentTypeError("expected NAME=VALUE")
    return name, answer


def _print_report(report: JsonObject, *, is_plan: bool, has_errors: bool) -> None:
    rows = [one | {"kind": part.replace("_", " ")} for part in PARTS for one in report.get(part, [])]
    questions = [one for one in report["questions"] if one["answer"] is None]
    shown = [one | {"details": _details(one)} for one in rows if one["action"] != "keep" or one["refused"]]
    if shown and not questions:
        output.table(("action", "kind", "name", "details"), shown)
    for one in (one for one in report["problems"] if not one["is_question"]):
        where = f" on line {one['line']}" if one["line"] else ""
        kind = "Warning" if one["is_warning"] else "Error"
        output.echo(f"{kind}{where}: {one['cause']} {one['remedy']}", to_stderr=True)
    for question in questions:
        choices = ", ".join(question["choices"])
        output.echo(
            f"{question['text']} Pass {_option_for(question)}. The choices are: {choices}.", to_stderr=True
        )
    counts = Counter(
        "refused" if one["action"] == "keep" and one["refused"] else one["action"] for one in rows
    )
    summary = f"{counts['create']} new, {counts['update']} changed, {counts['keep']} unchanged"
    for key, label in (("skip", "skipped"), ("refused", "left unchanged although the file differs")):
        summary += f", {counts[key]} {label}" if counts[key] else ""
    output.echo(
        "Nothing was imported." if has_errors else f"{'Would import' if is_plan else 'Imported'}: {summary}."
    )


def _details(row: JsonObject) -> str:
    shown = output.shown
    details = [
        *(f"{name}: {shown(value)}" for name, value in row["values"].items()),
        *(f"{name}: {shown(row['before'][name])} -> {shown(new)}" for name, new in row["changes"].items()),
        *(f"{name} not imported: {shown(value)}" for name, value in row["refused"].items()),
    ]
    return row["reason"] or "; ".join(details)


def _option_for(question: JsonObject) -> str:
    answer = question["suggestion"] or "CHOICE"
    if question["kind"] == "sheet":
        option, value = "--sheet", answer
    else:
        option, value = MAPPING_OPTIONS[question["kind"]][0], f"{question['name']}={answer}"
    return f"{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
