"""Several answers in one script's output, each under a line that begins with a mark."""

import secrets
from collections.abc import Iterable
from pathlib import Path

from provisioning.remote.shell import Script, Shell

MARK = f"section-{secrets.token_hex(8)}"  # random, so that no file on a host holds it


def split(output: bytes) -> dict[str, str]:
    """Bytes that are not UTF-8 survive as surrogates, so a file can be written back unchanged."""
    parts = output.decode(errors="surrogateescape").split(f"\n{MARK} ")[1:]
    return {title: body for title, _, body in (part.partition("\n") for part in parts)}


def titled(sections: dict[str, str], kind: str) -> dict[str, str]:
    """The sections whose title is `kind` and a name, by that name."""
    return {
        title.removeprefix(f"{kind} "): body
        for title, body in sections.items()
        if title.startswith(f"{kind} ")
    }


def read_files(shell: Shell, files: Iterable[str]) -> dict[str, str]:
    script = Script.load(Path(__file__).parent / "sh/files.sh", mark=MARK, files="\n".join(files))
    return titled(split(shell.read(script)), "file")
