"""What a host's container runtime is really configured with. The runtime itself merges its files."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from posixpath import basename, dirname, join, normpath

from provisioning.errors import Failure
from provisioning.remote import paths, sections
from provisioning.remote.facts import Facts
from provisioning.remote.shell import error_summary
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.state.containerd_settings import ContainerdSettings
from provisioning.state.kubelets.k3s import K3sKubelet
from provisioning.steps.base.context import Context

TICKS_PER_SECOND = 100
TOLERANCE_SECONDS = 0.2


@dataclass(frozen=True)
class Containerd:
    settings: ContainerdSettings  # from all of its files, as they are now
    main_file: str = paths.CONTAINERD_CONFIG
    imported: dict[str, ContainerdSettings] = field(default_factory=dict)  # by path, in the order of merging
    unread_files: list[str] = field(default_factory=list)  # those written after the running process started


def containerd(ctx: Context) -> Containerd:
    """Return containerd's settings. If it is not installed yet, they are those of its main file."""
    return ctx.with_facts(_read_containerd)


def leaving_containerd_alone(ctx: Context) -> AbstractContextManager[None]:
    """For a command that changes neither containerd nor its files. Asking containerd again is slow."""
    return ctx.leaving_alone(_read_containerd)


def _read_containerd(ctx: Context) -> Containerd:
    facts = ctx.facts
    if not (program := _program(facts)):
        return Containerd(ContainerdSettings.parse(facts.files.get(paths.CONTAINERD_CONFIG, "")))
    main_file = runtime.containerd_flag(facts, "config") or paths.CONTAINERD_CONFIG
    pid = facts.units["containerd"].main_pid
    reading = script("containerd-settings", mark=sections.MARK, program=program, config=main_file, pid=pid)
    found = sections.split(ctx.shell.read(reading))
    if "error" in found:
        raise Failure(
            f"containerd on {ctx.node} cannot load {main_file}: {error_summary(found['error'])}.",
            "Fix that file, or the file that it imports, on the host.",
            about=facts.files.get(paths.CONTAINERD_CONFIG),
        )
    settings = ContainerdSettings.parse(found["dump"])
    patterns = {normpath(join(dirname(main_file), one)) for one in settings.imports} - {main_file}
    imported = sections.read_matching(ctx.shell, sorted(patterns)) if patterns else {}
    imported.pop(main_file, None)
    return Containerd(
        settings,
        main_file,
        {path: ContainerdSettings.parse(text) for path, text in imported.items()},
        _written_since(ctx, found.get("started", ""), [main_file, *imported]),
    )


def _program(facts: Facts) -> str:
    """Return the binary that the unit starts. A wrapper is never run, because it might start the daemon."""
    in_unit = [word for word in facts.units["containerd"].command[:1] if basename(word) == "containerd"]
    return next(iter(in_unit), facts.programs.get("containerd", ""))


def _written_since(ctx: Context, process: str, files: list[str]) -> list[str]:
    if not process:
        return []
    now, uptime, ticks = map(float, process.split())
    started = now - uptime + ticks / TICKS_PER_SECOND
    changed_at = ctx.facts.changed_at
    if files != [paths.CONTAINERD_CONFIG]:
        listed = ctx.shell.read(script("changed-at", files="\n".join(files))).decode(errors="surrogateescape")
        changed_at = {path: float(when) for when, path in re.findall(r"(?m)^([\d.]+) (.+)$", listed)}
    return [path for path in files if started + TOLERANCE_SECONDS < changed_at.get(path, 0) <= now]


def pause_image(ctx: Context) -> str:
    """Return the image that the runtime uses for every pod's sandbox, or "" if the runtime does not say."""
    facts = ctx.facts
    if runtime.of(facts) == runtime.K3S:
        path = f"{K3sKubelet(facts).folder}/etc/containerd/config.toml"
        return ContainerdSettings.parse(sections.read_files(ctx.shell, [path]).get(path, "")).pause_image
    if runtime.of(facts) == runtime.CRI_O:
        output = ctx.shell.read(script("crio-settings")).decode(errors="replace")
        return "".join(re.findall(r'(?m)^(?:# )?pause_image = "(.+)"', output)[:1])
    return containerd(ctx).settings.pause_image if runtime.is_known(facts) else ""
