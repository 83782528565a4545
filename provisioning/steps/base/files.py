"""Steps that write, restore and delete files on a host."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, StepRef, Verdict, needs, unless
from provisioning.errors import Failure
from provisioning.remote.declared_facts import is_declared_file
from provisioning.remote.facts import Facts
from provisioning.remote.sections import read_files
from provisioning.remote.shell import Script, Shell
from provisioning.scripts import script
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.changes import delete_files, edit_file
from provisioning.steps.base.context import Context, Step

FollowUp = Script | Callable[[Context], Script] | None


def write_files(facts: Facts, contents: Contents, then: Script | None = None) -> Script:
    """Return a script that writes the files that differ.

    It fails if a file has changed since `facts` were read.
    """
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
    """Return a script that writes files that only root can read.

    Their contents appear in no fact, diff or log.
    """
    return reduce(add, (script("write-secret", path=path, content=text) for path, text in contents.items()))


class Files(Step):
    """Writes the files that `wanted` returns, and runs the script `then` if any of them changed.

    The paths must be declared as facts. `consequences` lists the changes that `then` makes, for the plan.
    A rollback restores the files, and then runs `then` too.
    """

    def __init__(
        self,
        name: str,
        title: str,
        wanted: Callable[[Context], Contents],
        then: FollowUp = None,
        consequences: Sequence[Change] = (),
    ) -> None:
        self.name, self.title, self.wanted, self.then = name, title, wanted, then
        self.consequences = consequences

    def differing(self, ctx: Context) -> Contents:
        return {path: text for path, text in self.wanted(ctx).items() if ctx.facts.files.get(path) != text}

    def check(self, ctx: Context) -> Verdict:
        files = ctx.facts.files
        edits = [edit_file(path, files.get(path), text) for path, text in self.differing(ctx).items()]
        if edits:
            return Needed([*edits, *self.consequences])
        if self.then and ctx.last_command_failed:  # the files were written, but `then` did not succeed
            return Needed(self.consequences, report="Run the command that follows the write again.\n")
        return Done()

    def apply(self, ctx: Context) -> None:
        contents = self.differing(ctx)
        ctx.remember(before={path: ctx.facts.files.get(path) for path in contents}, after=contents)
        then = self.then(ctx) if callable(self.then) else self.then
        ctx.run_command(write_files(ctx.facts, contents, then))

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [RestoreFiles(self.name, saved, self.then)]


class RestoreFiles(Files):
    def __init__(self, of: str, saved: dict[str, Any], then: FollowUp) -> None:
        self.before: Contents = saved.get("before", {})
        self.after: Contents = saved.get("after", {})
        super().__init__(
            f"undo-{of}",
            f"Restore {' and '.join(self.before) or 'the previous state'}",
            lambda _: self.before,
            then,
        )

    def check(self, ctx: Context) -> Verdict:
        edited = [path for path in self.differing(ctx) if ctx.facts.files.get(path) != self.after[path]]
        remedy = (
            "To restore the file, revert that edit and resume the run. Otherwise, keep the file as it is."
        )
        problems = (
            Failure(f"{path} has been edited since the original run changed it.", remedy) for path in edited
        )
        return unless(problems, super().check(ctx))


def earlier_contents(ctx: Context, steps: Iterable[StepRef]) -> Contents:
    """Return what these `Files` steps have overwritten, except in files that someone has edited since."""
    return {
        path: text
        for saved in map(ctx.outputs, steps)
        for path, text in saved.get("before", {}).items()
        if ctx.facts.files.get(path) == saved["after"][path]
    }


class Absent(Step):
    """Deletes the given paths if they exist. The paths must be declared as facts."""

    irreversible = True

    def __init__(self, name: str, title: str, paths: Sequence[str]) -> None:
        self.name, self.title, self.paths = name, title, paths

    def present(self, ctx: Context) -> list[str]:
        return [path for path in self.paths if ctx.facts.has(path)]

    def check(self, ctx: Context) -> Verdict:
        return needs(delete_files(self.present(ctx)))

    def apply(self, ctx: Context) -> None:
        ctx.run_command(script("remove", paths=" ".join(self.present(ctx))))


def missing_paths(shell: Shell, paths: Iterable[str]) -> list[str]:
    return shell.read(script("missing", paths="\n".join(paths))).decode(errors="replace").splitlines()


def files_with(ctx: Context, paths: Iterable[str]) -> dict[str, str]:
    """Return the host's declared files together with these files, which need not be declared."""
    others = [path for path in paths if not is_declared_file(path)]
    return {**ctx.facts.files, **(read_files(ctx.shell, others) if others else {})}
