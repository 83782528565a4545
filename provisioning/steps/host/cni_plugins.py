"""Installing the standard CNI plugins that a pod network needs, where the container runtime finds them."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from posixpath import basename

from provisioning.engine.changes import Change
from provisioning.engine.step import Verdict, needs
from provisioning.errors import Failure
from provisioning.remote import artifacts, paths
from provisioning.remote.artifacts import Artifact
from provisioning.scripts import script
from provisioning.state import runtime
from provisioning.steps.base.binaries import send_programs
from provisioning.steps.base.context import Context, Step
from provisioning.steps.host import cni


def missing(ctx: Context) -> dict[str, str]:
    """Return, by the path of each plugin to install, a copy on the host, or "" if it must be downloaded."""
    found = cni.read(ctx)
    folders = [found.better_folder] if found.better_folder else found.folders
    if runtime.is_managed(ctx.facts) and paths.CNI_PLUGINS in folders and not found.is_joined:
        return {}  # they are installed together with containerd
    wanted = found.needed
    if found.better_folder and found.active:  # the host's present network must keep working
        wanted |= found.in_use - set(found.missing_for_pods)
    return {
        f"{folders[0]}/{name}": next(
            (f"{one}/{name}" for one, has in found.plugins.items() if name in has), ""
        )
        for name in found.lacks(wanted, folders)
    }


def _downloads(ctx: Context) -> dict[str, Artifact]:
    version, architecture = ctx.cluster.cni_plugins_version, ctx.facts.architecture
    return {
        path: artifacts.cni_plugin(basename(path), version, architecture)
        for path, copy in missing(ctx).items()
        if not copy
    }


def can_be_downloaded(ctx: Context) -> Iterator[Failure]:
    try:
        for artifact in _downloads(ctx).values():
            ctx.fetch(artifact)
    except Failure as problem:
        yield problem


class CniPlugins(Step):
    name = "cni-plugins"
    title = "Install the CNI plugins that the pod network needs"
    irreversible = True

    def check(self, ctx: Context) -> Verdict:
        version = ctx.cluster.cni_plugins_version
        return needs(
            Change("copy-program", path, new=copy, says="Copy {new} to {target}")
            if copy
            else Change("install-program", path, new=version, says="Install {target} from CNI plugins {new}")
            for path, copy in missing(ctx).items()
        )

    def apply(self, ctx: Context) -> None:
        scripts = [
            script("copy-program", source=copy, path=path) for path, copy in missing(ctx).items() if copy
        ]
        if downloads := _downloads(ctx):
            scripts.append(send_programs(ctx, {path: ctx.fetch(one) for path, one in downloads.items()}))
        ctx.run_command(reduce(add, scripts))
