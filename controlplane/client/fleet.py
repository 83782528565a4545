"""The `diff` and `apply` commands."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from controlplane.client import runs
from controlplane.client.connection import ClientError, Connection, read_file
from controlplane.client.imports import MAX_IMPORT_BYTES

SUFFIXES = (".yaml", ".yml")


def diff(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Show what applying a fleet file would change. The exit status is 5 if anything would change, "
        "and 0 otherwise. A read-only token is enough."
    )
    return _send(_arguments(parser, argv), plan=True, tells_difference=True)


def apply(parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Make a fleet file real: update the inventory, and run the workflows that bring the hosts to it. "
        "To get a first file, run `nodeyard export`."
    )
    parser.add_argument("--plan", action="store_true", help="show what would change, and change nothing")
    arguments = _arguments(parser, argv)
    return _send(arguments, plan=arguments.plan, tells_difference=False)


def _arguments(parser: ArgumentParser, argv: list[str]) -> Namespace:
    add = parser.add_argument
    add("path", type=Path, metavar="FILE", help="the file, a folder of .yaml files, or - for standard input")
    add("--prune", action="store_true", help="also remove what the file owns and no longer lists")
    add(
        "--max-removals", type=int, metavar="N", help="how many nodes --prune may remove (default: a quarter)"
    )
    add("--timeout", type=int, metavar="N", help="the time limit for each wait, in seconds (default: 300)")
    runs.add_output_options(parser)
    return parser.parse_args(argv)


def _files(path: Path) -> list[tuple[str, bytes]]:
    limit = MAX_IMPORT_BYTES + 1  # the server rejects the extra byte
    if str(path) == "-":
        return [("standard input", sys.stdin.buffer.read(limit))]
    if not path.is_dir():
        return [(path.name, read_file(path, limit))]
    found = (one.relative_to(path) for one in sorted(path.rglob("*")) if one.suffix.lower() in SUFFIXES)
    # Hidden folders such as .github have other YAML. An upload's name cannot contain a slash.
    names = [one for one in found if not any(part.startswith(".") for part in one.parts)]
    if not names:
        raise ClientError(f"The folder {path} has no .yaml or .yml file.")
    return [(" > ".join(name.parts), read_file(path / name, limit)) for name in names]


def _send(arguments: Namespace, *, plan: bool, tells_difference: bool) -> int:
    form = {name: getattr(arguments, name) for name in ("prune", "max_removals", "timeout")} | {"plan": plan}
    api = Connection(name_field=lambda _: "")
    try:
        run = api.post("applies/", files=[("file", one) for one in _files(arguments.path)], data=form)
    except ClientError as error:
        if problems := error.problem.get("problems"):
            lines = [*(one["text"] for one in problems), "Nothing was applied."]
            raise ClientError("\n".join(lines), error.problem) from None
        raise
    return runs.follow(api, run, arguments, tells_difference=tells_difference)
