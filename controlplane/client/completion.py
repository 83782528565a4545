"""Shell completion. The shell asks this program, so that the words also come from the server."""

import io
import re
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Collection, Iterable
from contextlib import redirect_stderr, redirect_stdout, suppress

from controlplane.client import output
from controlplane.client.connection import ClientError, Connection
from controlplane.client.inventory import COLUMNS
from controlplane.client.kinds import plural

BASH = """\
_nodeyard() {
    local IFS=$'\\n'
    COMPREPLY=($(nodeyard completion bash --words "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _nodeyard nodeyard"""
ZSH = """\
_nodeyard() {
    compadd -- ${(f)"$(nodeyard completion zsh --words "${(@)words[2,CURRENT]}" 2>/dev/null)"} || _files
}
compdef _nodeyard nodeyard"""
SCRIPTS = {"bash": BASH, "zsh": ZSH}
# The kind of resource that follows a command or an option.
NAMED_AFTER = {
    **{"run": "workflows", "kubeconfig": "clusters", "set-key": "credentials", "sync": "stacks"},
    **{"--cluster": "clusters", "--credential": "credentials", "--via": "jump-hosts", "--stack": "stacks"},
    **{"accept": "hardware", "send-test": "subscriptions", "call-token": "triggers"},
}
Run = Callable[[list[str]], object]


def complete(commands: Collection[str], run: Run, parser: ArgumentParser, argv: list[str]) -> int:
    parser.description = (
        "Print a shell's completion script. "
        "To use it, add `source <(nodeyard completion bash)` to ~/.bashrc, or the same with zsh to ~/.zshrc."
    )
    parser.add_argument("shell", choices=SCRIPTS)
    parser.add_argument("--words", nargs="...", help=SUPPRESS)
    arguments = parser.parse_args(argv)
    if not arguments.words:
        output.echo(SCRIPTS[arguments.shell])
        return 0
    *before, typed = arguments.words
    with suppress(ClientError):
        for word in sorted(set(_candidates(before, typed, run) if before else commands)):
            if word.startswith(typed):
                output.echo(word)
    return 0


def _candidates(before: list[str], typed: str, run: Run) -> Iterable[str]:
    if typed.startswith("-"):
        subject = before[1:2] if before[0] in ("run", "add", "edit") else []
        return re.findall(r"(?m)(?:^  |, )(--[\w-]+)", _help([before[0], *subject], run))
    if kind := NAMED_AFTER.get(before[-1]):
        return _names(kind)
    if len(before) == 1:
        listed = re.search(
            r"KIND\s+one of: ((?:[\w-]+,\s+)+[\w-]+)", re.sub(r"-\n\s+", "-", _help(before, run))
        )
        return re.findall(r"[\w-]+", listed[1]) if listed else []
    if before[0] == "run" and not before[-1].startswith("-"):
        takes = {one["name"]: one["takes"] for one in Connection().get("workflows/")["results"]}
        return _names("hardware" if takes.get(before[1]) == "hardware" else "nodes")
    names_one = before[0] in ("show", "edit", "delete", "accept-host-key", "rotate-secret")
    return _names(plural(before[1], COLUMNS)) if names_one and len(before) == 2 else []


def _help(words: list[str], run: Run) -> str:
    with redirect_stdout(text := io.StringIO()), redirect_stderr(io.StringIO()), suppress(SystemExit):
        run([*words, "--help"])
    return text.getvalue()


def _names(kind: str) -> list[str]:
    items = Connection().paginate(f"{kind}/", {"limit": 1000}) if kind in COLUMNS else ()
    return [one["name"] for one in items if "name" in one]
