"""Splitting a script's output into sections, each of which starts with a marker line."""

import secrets
from collections.abc import Iterable
from pathlib import Path

from provisioning.remote.shell import Script, Shell

MARK = f"section-{secrets.token_hex(8)}"  # random, so that no file on a host contains it


def split(output: bytes) -> dict[str, str]:
    """Return the sections by title. Invalid UTF-8 becomes surrogates, so files can be written back intact."""
    parts = output.decode(errors="surrogateescape").split(f"\n{MARK} ")[1:]
    return {title: body for title, _, body in (part.partition("\n") for part in parts)}


def of_kind(sections: dict[str, str], kind: str) -> dict[str, str]:
    """Return the sections that are titled "KIND NAME", keyed by NAME."""
    return {
        title.removeprefix(f"{kind} "): body
        for title, body in sections.items()
        if title.startswith(f"{kind} ")
    }


def read_files(shell: Shell, files: Iterable[str]) -> dict[str, str]:
    return _read(shell, files="\n".join(files))


def read_matching(shell: Shell, patterns: Iterable[str]) -> dict[str, str]:
    """Like `read_files`, for paths that may contain `*`."""
    return _read(shell, files="\n".join(patterns), are_patterns="yes")


def _read(shell: Shell, **variables: str) -> dict[str, str]:
    script = Script.load(Path(__file__).parent / "sh/files.sh", mark=MARK, **variables)
    return of_kind(split(shell.read(script)), "file")
