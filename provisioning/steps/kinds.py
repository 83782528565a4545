"""The kinds that most steps are instances of: files, a unit, a binary, a preflight and a wait."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from nodes.models import Node
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait, needs, unless
from provisioning.errors import Failure, Transient, Unreachable
from provisioning.remote import paths
from provisioning.remote.artifacts import Artifact
from provisioning.remote.facts import Facts
from provisioning.remote.shell import Script
from provisioning.remote.spool import upload_path
from provisioning.steps.changes import delete_files, edit_file, systemctl
from provisioning.steps.context import Context, Step
from provisioning.steps.kubelets.base import Contents
from provisioning.steps.scripts import script

Inspection = Callable[[Context], Iterable[Failure]]
Afterwards = Script | Callable[[Context], Script] | None


def write_files(facts: Facts, contents: Contents, then: Script | None = None) -> Script:
    """A script that writes those files that differ, provided that each is still as `facts` has it."""
    parts = []
    for path, content in contents.items():
        seen = facts.files.get(path)
        if seen != content:
            sha256 = "" if seen is None else hashlib.sha256(seen.encode(errors="surrogateescape")).hexdigest()
            parts.append(
                script(
                    "write-file", path=path, content=content or "", remove=content is None, sha256_seen=sha256
                )
            )
    return reduce(add, [*parts, then] if then else parts)


def write_secrets(contents: Mapping[str, str]) -> Script:
    """A script that writes files for root alone. They are in no fact, diff or log."""
    return reduce(add, (script("write-secret", path=path, content=text) for path, text in contents.items()))


class Files(Step):
    """Files with given contents, and a script to run after any of them changed. Facts must watch them.

    `consequences` are the changes that the script makes.
    """

    def __init__(
        self,
        name: str,
        title: str,
        wanted: Callable[[Context], Contents],
        then: Afterwards = None,
        consequences: Sequence[Change] = (),
    ) -> None:
        self.name, self.title, self.wanted, self.then = name, title, wanted, then
        self.consequences = consequences

    def differing(self, ctx: Context) -> Contents:
        return {path: text for path, text in self.wanted(ctx).items() if ctx.facts.files.get(path) != text}

    def check(self, ctx: Context) -> Verdict:
        files = ctx.facts.files
        edits = [edit_file(path, files.get(path), text) for path, text in self.differing(ctx).items()]
        return Needed([*edits, *self.consequences]) if edits else Done()

    def apply(self, ctx: Context) -> None:
        contents = self.differing(ctx)
        ctx.remember(before={path: ctx.facts.files.get(path) for path in contents}, after=contents)
        then = self.then(ctx) if callable(self.then) else self.then
        ctx.run_command(write_files(ctx.facts, contents, then))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RestoreFiles(self.name, saved, self.then)]


class RestoreFiles(Files):
    def __init__(self, of: str, saved: dict[str, Any], then: Afterwards) -> None:
        self.before: Contents = saved.get("before", {})
        self.after: Contents = saved.get("after", {})
        super().__init__(
            f"undo-{of}",
            f"Put back {' and '.join(self.before) or 'the earlier state'}",
            lambda _: self.before,
            then,
        )

    def check(self, ctx: Context) -> Verdict:
        edited = [path for path in self.differing(ctx) if ctx.facts.files.get(path) != self.after[path]]
        remedy = "Take that edit out and resume, or keep the file as it is."
        problems = (Failure(f"{path} has been edited since the run.", remedy) for path in edited)
        return unless(problems, super().check(ctx))


class Unit(Step):
    """A systemd unit's state. None leaves that half alone.

    It is restarted if it started before one of the files that it `reads` was written.
    """

    def __init__(
        self,
        name: str,
        title: str,
        unit: str,
        *,
        enabled: bool | None = True,
        running: bool | None = True,
        reads: Sequence[str] = (),
        after: Sequence[str] = (),
    ) -> None:
        self.name, self.title, self.unit = name, title, unit
        self.enabled, self.running, self.reads, self.after = enabled, running, reads, after

    def verbs(self, ctx: Context) -> dict[str, str]:
        unit = ctx.facts.units[self.unit]
        verbs = {"boot": "", "now": ""}
        if self.enabled not in (None, unit.enabled):
            verbs["boot"] = "enable" if self.enabled else "disable"
        if self.running == unit.stopped:
            verbs["now"] = "start" if self.running else "stop"
        elif self.running:
            outdated = any(int(ctx.facts.changed_at.get(path, 0)) > unit.started_at for path in self.reads)
            verbs["now"] = "restart" if outdated or ctx.will_change(*self.after) else ""
        return verbs

    def check(self, ctx: Context) -> Verdict:
        return needs(systemctl(verb, self.unit) for verb in self.verbs(ctx).values() if verb)

    def apply(self, ctx: Context) -> None:
        unit = ctx.facts.units[self.unit]
        ctx.remember(enabled=unit.enabled, running=not unit.stopped)
        ctx.run_command(script("set-unit", unit=self.unit, **self.verbs(ctx)))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        running = None if self.running is None else saved.get("running")
        title = f"Put {self.unit} back as it was"
        return [Unit(f"undo-{self.name}", title, self.unit, enabled=saved.get("enabled"), running=running)]


def send_programs(ctx: Context, programs: Mapping[str, Path]) -> Script:
    """Upload them, and give the script that puts each at its path."""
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
    """A program from the artifact cache. `artifact` gives None if the host's own copy is to stay."""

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
        artifact = self.artifact(ctx)
        assert artifact
        binary = ctx.fetch(artifact)
        ctx.remember(replaced=ctx.facts.has(self.path))
        ctx.run_command(send_programs(ctx, {self.path: binary}))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step] | None:
        if saved.get("replaced"):
            return None  # the old one was not kept
        return [Absent(f"undo-{self.name}", f"Remove {self.path}", [self.path])]


class Programs(Step):
    """Several of those, by path. Only what is `missing` is installed, and facts must watch it."""

    def __init__(self, name: str, title: str, missing: Callable[[Context], Mapping[str, Artifact]]) -> None:
        self.name, self.title, self.missing = name, title, missing

    def check(self, ctx: Context) -> Verdict:
        return needs(_install(path, one, ctx.fetch(one).name) for path, one in self.missing(ctx).items())

    def apply(self, ctx: Context) -> None:
        missing = self.missing(ctx)
        ctx.remember(paths=list(missing))
        ctx.run_command(send_programs(ctx, {path: ctx.fetch(one) for path, one in missing.items()}))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [Absent(f"undo-{self.name}", "Remove the programs that it installed", saved.get("paths", []))]


class Absent(Step):
    """Paths that must not exist. Facts must watch them."""

    irreversible = True

    def __init__(self, name: str, title: str, paths: Sequence[str]) -> None:
        self.name, self.title, self.paths = name, title, paths

    def present(self, ctx: Context) -> list[str]:
        return [path for path in self.paths if ctx.facts.has(path)]

    def check(self, ctx: Context) -> Verdict:
        return needs(delete_files(self.present(ctx)))

    def apply(self, ctx: Context) -> None:
        ctx.run_command(script("remove", paths=" ".join(self.present(ctx))))


class Once(Step):
    """An act that leaves nothing to check, such as a restart. A mark on the host says which run did it."""

    irreversible = True

    @property
    def mark(self) -> str:
        return f"{paths.MARKS}/{self.name}"

    def is_marked(self, ctx: Context) -> bool:
        return ctx.facts.files.get(self.mark) == ctx.run.uid

    def run_and_mark(self, ctx: Context, act: Script, seconds: int = 120) -> None:
        marked = act + script("mark", path=self.mark, run=ctx.run.uid)
        ctx.run_command(Script(act.name, marked.text), seconds=seconds)


class Preflight(Step):
    """Reports every problem that its inspections find at once, before the first change."""

    name = "preflight"
    title = "Check the host and the cluster"
    changes = False
    repeats = True

    def __init__(self, *inspections: Inspection) -> None:
        self.inspections = inspections

    def check(self, ctx: Context) -> Verdict:
        found = {str(problem): problem for inspect in self.inspections for problem in inspect(ctx)}
        problems = list(found.values())
        if problems and all(isinstance(problem, Transient) for problem in problems):
            raise problems[0]
        return unless(problems)


def at(nodes: Iterable[Node], *inspections: Inspection) -> Inspection:
    """Inspect several hosts. One that cannot be reached is one problem among the others."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        problems: list[Failure] = []
        for node in nodes:
            with ctx.visiting(node):
                try:
                    for inspection in inspections:
                        problems += inspection(ctx)
                except Failure as problem:
                    problems.append(problem)
        return problems

    return inspect


def answers(remedy: str) -> Inspection:
    """Silence is not waited out, and ends the inspections of that host."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        try:
            ctx.hosts.shell(ctx.node)
        except Unreachable as error:
            raise Failure(error.cause, remedy) from None
        return ()

    return inspect


def can_be_planned(*steps: Step) -> Inspection:
    """Whatever would stop these steps' checks, such as a broken file or a missing download."""

    def inspect(ctx: Context) -> Iterable[Failure]:
        for step in steps:
            try:
                step.check(ctx)
            except Failure as problem:
                yield problem

    return inspect


def downloadable(*binaries: Binary) -> Inspection:
    def inspect(ctx: Context) -> Iterable[Failure]:
        for binary in binaries:
            try:
                if artifact := binary.artifact(ctx):
                    ctx.fetch(artifact)
            except Failure as problem:
                yield problem

    return inspect


class IfReachable(Step):
    """Work on a host that may be dead. Once it has begun, the host must see it through."""

    left_undone: str

    def verdict(self, ctx: Context) -> Verdict:
        try:
            return super().verdict(ctx)
        except Unreachable:
            if ctx.step.changed:
                raise
            return Done(f"{ctx.node} does not answer, so {self.left_undone}")


class Until(Step):
    """Waits until `unmet` has nothing to say."""

    changes = False
    what: str
    remedy: str
    after: Sequence[str] = ()  # in a plan, it cannot be judged before these steps have been applied

    def unmet(self, ctx: Context) -> str:
        raise NotImplementedError

    def check(self, ctx: Context) -> Verdict:
        self.status = "" if ctx.will_change(*self.after) else self.unmet(ctx)
        return self.waiting if self.status or ctx.will_change(*self.after) else Done()

    @property
    def waiting(self) -> Needed:
        return Needed(report=f"Wait for {self.what}.\n")

    def apply(self, ctx: Context) -> None:
        raise Wait(self.what, ctx.timeout, self.remedy, status=self.status)
