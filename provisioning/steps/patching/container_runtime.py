"""Upgrading a containerd and a runc that Nodeyard has installed, to the cluster's versions."""

import re
from functools import reduce
from operator import add
from pathlib import Path

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict, needs
from provisioning.remote import artifacts, paths, sections
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.state.versions import numbers
from provisioning.steps.base.binaries import send_programs
from provisioning.steps.base.context import Context, Step

CONTAINERD = f"{paths.LOCAL_PROGRAMS}/containerd"


def _installed_by_nodeyard(ctx: Context) -> dict[str, str]:
    """Return the wanted version of each such program, by its name."""
    facts, cluster = ctx.facts, ctx.run.cluster
    if not (cluster and facts.units["containerd"].exists and runtime.is_managed(facts)):
        return {}
    wanted = dict.fromkeys(artifacts.CONTAINERD_PROGRAMS, cluster.containerd_version) | {
        "runc": cluster.runc_version
    }
    return {
        name: wanted[name] for name in wanted if facts.programs.get(name) == f"{paths.LOCAL_PROGRAMS}/{name}"
    }


class UpgradeRuntime(Step):
    name = "upgrade-runtime"
    title = "Upgrade containerd and runc, if Nodeyard installed them"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        if not (wanted := _installed_by_nodeyard(ctx)):
            return Done()
        programs = " ".join(f"{paths.LOCAL_PROGRAMS}/{name}" for name in wanted)
        reading = script("runtime-versions", mark=sections.MARK, programs=programs, containerd=CONTAINERD)
        found, changes, files = sections.split(ctx.shell.read(reading)), [], {}
        for name, version in wanted.items():
            path = f"{paths.LOCAL_PROGRAMS}/{name}"
            # The shim and ctr come from containerd's archive, and follow its version.
            said = found.get(f"version {path if name == 'runc' else CONTAINERD}", "")
            current = re.search(r"\d+\.\d+\.\d+", said)
            if current and numbers(current[0]) < numbers(version):
                file = _fetch(ctx, name, version)
                if not found[f"checksum {path}"].startswith(file.name):
                    files[path], new = file, {"version": version, "sha256": file.name}
                    says = "Replace {target} {old} with {new[version]}: SHA-256 {new[sha256]}"
                    changes.append(Change("replace-program", path, f"v{current[0]}", new, says=says))
        restarts = CONTAINERD in files or ("containerd" in wanted and "replaced" in found)
        return needs([*changes, *runtime.RESTARTS * restarts], found=(files, restarts))

    def apply(self, ctx: Context, files: dict[str, Path], restarts: bool) -> None:
        # containerd is replaced last, because its version says whether the others still have to be.
        in_order = {path: files[path] for path in sorted(files, key=lambda path: path == CONTAINERD)}
        scripts = [send_programs(ctx, in_order)] if files else []
        scripts += [script("restart-if-running", unit="containerd")] * restarts
        ctx.run_command(reduce(add, scripts))


def _fetch(ctx: Context, name: str, version: str) -> Path:
    architecture = ctx.facts.architecture
    is_runc = name == "runc"
    return ctx.fetch(
        artifacts.runc(version, architecture)
        if is_runc
        else artifacts.containerd(name, version, architecture)
    )
