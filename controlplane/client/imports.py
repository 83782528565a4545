"""The `import` command: it sends a file with its mapping, and prints the report."""

import json
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from pathlib import Path

from controlplane.client import output
from controlplane.client.connection import Answer, Connection, Refused, read_file

PARTS = ("clusters", "credentials", "jump_hosts", "nodes", "hardware", "templates")
LARGEST_IMPORT = 20 * 1024 * 1024
# By their key in the API's mapping: the option, its form and its help.
MAPPING_OPTIONS = {
    "groups": ("--group", "GROUP=ROLE", "the role of an Ansible group's hosts; or bastion, none or skip"),
    "columns": ("--column", "HEADING=FIELD", "the field that a table's column holds; or ignore"),
    "roles": ("--role", "WORD=ROLE", "what a word in a table's role column means; or skip"),
}


def import_file(parser: ArgumentParser, words: list[str]) -> int:
    arguments, most = _arguments(parser, words), LARGEST_IMPORT + 1  # enough for the server to refuse it
    data = sys.stdin.buffer.read(most) if str(arguments.file) == "-" else read_file(arguments.file, most)
    form = {name: getattr(arguments, name) for name in ("plan", "cluster", "credential", "stack")}
    mapping = {kind: dict(getattr(arguments, kind)) for kind in MAPPING_OPTIONS} | {"sheet": arguments.sheet}
    if given := {kind: answers for kind, answers in mapping.items() if answers}:
        form["mapping"] = json.dumps(given)
    try:
        report = Connection().post("imports/", files={"file": ("inventory", data)}, data=form)
    except Refused as refusal:
        if "problems" not in refusal.problem:
            raise
        report = refusal.problem
    has_errors = any(not one["is_warning"] for one in report["problems"])
    if arguments.json:
        output.as_json(report)
    else:
        _print_report(report, is_plan=arguments.plan, has_errors=has_errors)
    return int(has_errors)


def _arguments(parser: ArgumentParser, words: list[str]) -> Namespace:
    parser.add_argument("file", type=Path, metavar="FILE", help="or - for standard input")
    parser.add_argument("--plan", action="store_true", help="only show what would change")
    parser.add_argument("--cluster", help="that its nodes are meant for")
    parser.add_argument("--credential", help="for hosts whose password the file does not give")
    parser.add_argument("--stack", help="for hardware and templates")
    for kind, (option, form, about) in MAPPING_OPTIONS.items():
        parser.add_argument(
            option, dest=kind, action="append", default=[], type=_answer, metavar=form, help=about
        )
    parser.add_argument("--sheet", help="the sheet of a workbook that has several")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args(words)


def _answer(text: str) -> tuple[str, str]:
    name, equals, answer = text.rpartition("=")  # a heading may hold an equals sign
    if not equals:
        raise ArgumentTypeError("write it as NAME=ANSWER")
    return name, answer


def _print_report(report: Answer, *, is_plan: bool, has_errors: bool) -> None:
    rows = [one | {"kind": part.replace("_", " ")} for part in PARTS for one in report.get(part, [])]
    questions = [one for one in report["questions"] if one["answer"] is None]
    shown = [one | {"details": _details(one)} for one in rows if one["action"] != "keep" or one["refused"]]
    if shown and not questions:
        output.table(("action", "kind", "name", "details"), shown)
    for one in (one for one in report["problems"] if not one["is_question"]):
        where = f" on line {one['line']}" if one["line"] else ""
        kind = "Warning" if one["is_warning"] else "Error"
        output.say(f"{kind}{where}: {one['cause']} {one['remedy']}", aside=True)
    for question in questions:
        choices = ", ".join(question["choices"])
        output.say(
            f"{question['text']} Pass {_option_for(question)}. The choices are: {choices}.", aside=True
        )
    counts = Counter(
        "refused" if one["action"] == "keep" and one["refused"] else one["action"] for one in rows
    )
    summary = f"{counts['create']} new, {counts['update']} changed, {counts['keep']} as before"
    for key, words in (("skip", "skipped"), ("refused", "kept although the file differs")):
        summary += f", {counts[key]} {words}" if counts[key] else ""
    output.say(
        "Nothing was imported." if has_errors else f"{'Would import' if is_plan else 'Imported'}: {summary}."
    )


def _details(row: Answer) -> str:
    shown = output.shown
    details = [
        *(f"{name}: {shown(value)}" for name, value in row["values"].items()),
        *(f"{name}: {shown(row['before'][name])} -> {shown(new)}" for name, new in row["changes"].items()),
        *(f"{name} not imported: {shown(value)}" for name, value in row["refused"].items()),
    ]
    return row["reason"] or "; ".join(details)


def _option_for(question: Answer) -> str:
    answer = question["suggestion"] or "CHOICE"
    if question["kind"] == "sheet":
        option, value = "--sheet", answer
    else:
        option, value = MAPPING_OPTIONS[question["kind"]][0], f"{question['name']}={answer}"
    return f"{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"
