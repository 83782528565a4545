"""Steps that install programs from the download cache."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, needs
from provisioning.errors import Failure
from provisioning.remote.artifacts import Artifact
from provisioning.remote.shell import Script
from provisioning.remote.spool import upload_path
from provisioning.scripts import script
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Absent
from provisioning.steps.base.preflight import Inspection


def send_programs(ctx: Context, programs: Mapping[str, Path]) -> Script:
    """Upload the programs, and return the script that installs each one at its path."""
    scripts = []
    for path, binary in programs.items():
        ctx.upload(binary, binary.name)
        scripts.append(
            script("install-binary", upload=upload_path(binary.name), sha256=binary.name, path=path)
        )
    return reduce(add, scripts)


def _install(path: str, artifact: Artifact, sha256: str, *, replaces: bool = False) -> Change:
    kind, verb = ("replace-program", "Replace") if replaces else ("install-program", "Install")
    return Change(kind, path, new=sha256, says=verb + " {target}: {note}, SHA-256 {new}", note=artifact.title)


class Binary(Step):
    """Installs one program from the download cache.

    `artifact` returns None if the program that is on the host should be kept.
    """

    def __init__(
        self, name: str, title: str, path: str, artifact: Callable[[Context], Artifact | None]
    ) -> None:
        self.name, self.title, self.path, self.artifact = name, title, path, artifact

    def check(self, ctx: Context) -> Verdict:
        artifact = self.artifact(ctx)
        if artifact is None:
            return Done()
        sha256 = ctx.fetch(artifact).name
        exists = ctx.facts.has(self.path)
        if exists and ctx.shell.read(script("checksum", path=self.path)).startswith(sha256.encode()):
            return Done()
        return Needed([_install(self.path, artifact, sha256, replaces=exists)])

    def apply(self, ctx: Context) -> None:
        ctx.run_command(self.installation(ctx))

    def installation(self, ctx: Context) -> Script:
        artifact = self.artifact(ctx)
        assert artifact
        binary = ctx.fetch(artifact)
        ctx.remember(replaced=ctx.facts.has(self.path))
        return send_programs(ctx, {self.path: binary})

    def undo(self, saved: dict[str, Any]) -> Sequence[Step] | None:
        if saved.get("replaced"):
            return None  # there is no backup of the replaced program
        return [Absent(f"undo-{self.name}", f"Remove {self.path}", [self.path])]


class Programs(Step):
    """Installs the programs that `missing` returns, by path. The paths must be declared as facts."""

    def __init__(self, name: str, title: str, missing: Callable[[Context], Mapping[str, Artifact]]) -> None:
        self.name, self.title, self.missing = name, title, missing

    def check(self, ctx: Context) -> Verdict:
        return needs(_install(path, one, ctx.fetch(one).name) for path, one in self.missing(ctx).items())

    def apply(self, ctx: Context) -> None:
        missing = self.missing(ctx)
        ctx.remember(paths=list(missing))
        ctx.run_command(send_programs(ctx, {path: ctx.fetch(one) for path, one in missing.items()}))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [Absent(f"undo-{self.name}", "Remove the installed programs", saved.get("paths", []))]


def downloadable(*binaries: Binary) -> Inspection:
    """Return a preflight check that each of these programs can be downloaded."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        for binary in binaries:
            try:
                if artifact := binary.artifact(ctx):
                    ctx.fetch(artifact)
            except Failure as problem:
                yield problem

    return inspect
