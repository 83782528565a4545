"""Choosing a host's etcd and etcdutl: the installed program if its version fits, or else a download."""

import re
from collections.abc import Callable

from nodes import releases
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import artifacts, paths
from provisioning.scripts import script
from provisioning.state.versions import numbers
from provisioning.steps.base.binaries import Binary
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import write_files

# For each Kubernetes minor version, the first patch whose kubeadm needs external etcd 3.5.24 or later.
NEEDS_3_5_24_FROM = {31: 14, 32: 10, 33: 6, 34: 2}
FIRST_TO_PASS_FEATURE_GATES = 36  # its kubeadm gives a stacked etcd --feature-gates, which etcd 3.5 lacks


def oldest_for(kubernetes: str, *, stacked: bool = False) -> str:
    """Return the oldest etcd that this version of kubeadm can use."""
    _, minor, patch = numbers(kubernetes)
    if stacked:  # kubeadm does not check the version of a stacked etcd
        return "v3.6.0" if minor >= FIRST_TO_PASS_FEATURE_GATES else "v3.5.11"
    if minor > 34 or patch >= NEEDS_3_5_24_FROM.get(minor, patch + 1):
        return "v3.5.24"
    return "v3.5.21" if minor == 34 else "v3.5.11"


def stacked_pin(kubernetes: str, running: str) -> str:
    """Return the version to pin a stacked etcd to, or "" if kubeadm's own has the running minor version."""
    return "" if numbers(running)[:2] == releases.of(kubernetes).stacked_etcd else running


def installed_version(ctx: Context, name: str) -> str:
    if name not in ctx.facts.programs:
        return ""
    word = "--version" if name == "etcd" else "version"
    said = ctx.shell.read(script("version", program=ctx.facts.programs[name], word=word))
    match = re.search(rb"\d+\.\d+\.\d+", said)
    return f"v{match[0].decode()}" if match else ""


class Program(Binary):
    """Installs the program, unless the host has the wanted minor version at the same or a later patch."""

    def __init__(self, program: str, version: Callable[[Context], str]) -> None:
        self.program, self.version = program, version
        path = f"{paths.ETCD_PROGRAMS}/{program}"
        super().__init__(f"install-{program}", f"Install {program}", path, self.download)

    def download(self, ctx: Context) -> artifacts.Artifact | None:
        wanted, own = self.version(ctx), numbers(installed_version(ctx, self.program))
        if own[:2] == numbers(wanted)[:2] and own >= numbers(wanted):
            return None
        return artifacts.etcd(self.program, wanted, ctx.facts.architecture)

    def location(self, ctx: Context) -> str:
        return self.path if self.download(ctx) else ctx.facts.programs[self.program]


class MoveProgram(Step):
    """Moves etcd from its former folder, from which SELinux would not let a service start it."""

    name = "move-etcd"
    title = "Move the etcd binary"
    irreversible = True

    former, path = f"{paths.FORMER_ETCD_PROGRAMS}/etcd", f"{paths.ETCD_PROGRAMS}/etcd"

    def check(self, ctx: Context) -> Verdict:
        if f"ExecStart={self.former}" not in ctx.facts.files.get(paths.ETCD_UNIT, ""):
            return Done()
        says = "Move {old} to {target}, and point etcd's unit at it. etcd keeps running."
        return Needed([Change("move-program", self.path, self.former, says=says)])

    def apply(self, ctx: Context) -> None:
        unit = {paths.ETCD_UNIT: ctx.facts.files[paths.ETCD_UNIT].replace(self.former, self.path)}
        copy = script("copy-program", source=self.former, path=self.path)
        ctx.run_command(
            copy + write_files(ctx.facts, unit, script("move-etcd", former=paths.FORMER_ETCD_PROGRAMS))
        )
