"""Installing containerd on a host that has no runtime, and starting a host's runtime."""

from nodes.models import Cluster
from provisioning.remote import artifacts, paths
from provisioning.remote.artifacts import Artifact
from provisioning.remote.facts import Facts
from provisioning.scripts import script, unit_file
from provisioning.state import runtime
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.binaries import Programs
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files
from provisioning.steps.base.units import Unit


def programs() -> Programs:
    title = "Install containerd, runc and the CNI plugins"
    return Programs("install-runtime", title, lambda ctx: missing_programs(ctx.facts, ctx.cluster))


def missing_programs(facts: Facts, cluster: Cluster) -> dict[str, Artifact]:
    if not runtime.is_managed(facts):
        return {}
    architecture = facts.architecture
    of_runtime = {
        name: artifacts.containerd(name, cluster.containerd_version, architecture)
        for name in artifacts.CONTAINERD_PROGRAMS
    } | {"runc": artifacts.runc(cluster.runc_version, architecture)}
    wanted = {
        f"{paths.LOCAL_PROGRAMS}/{name}": one
        for name, one in of_runtime.items()
        if name not in facts.programs
    }
    for name in artifacts.CNI_PLUGINS:
        plugin = artifacts.cni_plugin(name, cluster.cni_plugins_version, architecture)
        wanted[f"{paths.CNI_PLUGINS}/{name}"] = plugin
    return {path: artifact for path, artifact in wanted.items() if not facts.has(path)}


def unit() -> Files:
    return Files(
        "containerd-unit",
        "Install the containerd systemd unit",
        lambda ctx: unit_files(ctx.facts),
        script("reload-units"),
    )


def unit_files(facts: Facts) -> Contents:
    if facts.units["containerd"].exists or not runtime.is_managed(facts):
        return {}
    program = facts.programs.get("containerd", f"{paths.LOCAL_PROGRAMS}/containerd")
    return {paths.CONTAINERD_UNIT: unit_file("containerd.service", containerd=program)}


class RuntimeRuns(Unit):
    def __init__(self) -> None:
        super().__init__("containerd", "Start and enable the container runtime", "containerd")

    def unit_name(self, ctx: Context) -> str:
        return runtime.of(ctx.facts).unit
