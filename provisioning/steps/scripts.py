"""The shell and unit files that live beside the steps."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template

from provisioning.remote.shell import Script, Shell

HERE = Path(__file__).parent


def script(name: str, /, **variables: object) -> Script:
    return Script.load(HERE / "sh" / f"{name}.sh", **variables)


def unit_file(name: str, /, **values: str) -> str:
    """Only the given ${names} are filled in; systemd's own $VARIABLES stay."""
    return _unit_template(name).safe_substitute(values)


@cache
def _unit_template(name: str) -> Template:
    return Template((HERE / "units" / name).read_text())


def missing_paths(shell: Shell, paths: Iterable[str]) -> list[str]:
    return shell.read(script("missing", paths="\n".join(paths))).decode(errors="replace").splitlines()
