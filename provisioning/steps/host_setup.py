"""Making a host fit to join: kernel settings, a container runtime, kubeadm and the kubelet."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import artifacts, paths
from provisioning.steps import membership
from provisioning.steps.changes import run_command
from provisioning.steps.context import Context, Step
from provisioning.steps.host import containerd, images, outside, packages, swap
from provisioning.steps.host.containerd import containerd_files
from provisioning.steps.host.containerd_config import CRI_PLUGIN, RUNTIME_PLUGIN, Changes, containerd_config
from provisioning.steps.kinds import Binary, Contents, Files, RestoreFiles, Unit
from provisioning.steps.kubelets.old_wirings import mended_drop_ins
from provisioning.steps.scripts import script, unit_file
from provisioning.steps.stored_configuration import of_kubelets as kubelet_configuration
from provisioning.steps.versions import kubeadm_needs

# Workflows of others import these from here.
__all__ = [
    "CRI_PLUGIN",
    "RUNTIME_PLUGIN",
    "Changes",
    "containerd_config",
    "containerd_files",
    "kubelet_configuration",
]


def steps(*, control_plane: bool = False, kubelet_args: Mapping[str, str] | None = None) -> list[Step]:
    bundled = partial(images.of_kubernetes, control_plane=control_plane)
    return [
        Kernel(),
        swap.SwapOff(kubelet_args),
        *outside.steps(),
        packages.LockIsFree(),
        packages.Packages(),
        containerd.programs(),
        containerd.unit(),
        containerd.configuration(),
        containerd.RuntimeRuns(),
        images.Images("images", "Import the bundle's images", bundled),
        *binaries(),
        Files("kubelet-unit", "Give the kubelet a unit", _kubelet_unit_files, then=script("reload-units")),
        Unit("kubelet-at-boot", "Start the kubelet at boot", "kubelet", running=None),
    ]


def binaries() -> list[Binary]:
    own = [
        Binary(
            f"install-{program}", f"Install {program}", f"/usr/bin/{program}", partial(_if_missing, program)
        )
        for program in ("kubeadm", "kubelet")
    ]
    title = "Install crictl, if kubeadm needs it"
    return [*own, Binary("install-crictl", title, f"{paths.LOCAL_PROGRAMS}/crictl", _crictl)]


def _crictl(ctx: Context) -> artifacts.Artifact | None:
    is_missing = kubeadm_needs("crictl", ctx.version) and "crictl" not in ctx.facts.programs
    return artifacts.crictl(ctx.version, ctx.facts.architecture) if is_missing else None


def _if_missing(program: str, ctx: Context) -> artifacts.Artifact | None:
    if program in ctx.facts.programs:
        return None
    return artifacts.kubernetes(program, ctx.version, ctx.facts.architecture)


def _kubelet_unit_files(ctx: Context) -> Contents:
    """Only what is missing. systemd is asked, because packages put these files in several places."""
    unit, kubelet = ctx.facts.units["kubelet"], ctx.facts.programs.get("kubelet", "/usr/bin/kubelet")
    # OpenYurt's own reset leaves drop-ins with which no kubelet can join.
    files = {} if membership.is_joined(ctx.facts) else mended_drop_ins(ctx.facts.files)
    if not unit.exists:
        files[paths.KUBELET_UNIT] = unit_file("kubelet.service", kubelet=kubelet)
    if not unit.environment_files:
        files[paths.KUBELET_DROP_IN] = unit_file("10-kubeadm.conf", kubelet=kubelet)
    return files


class Kernel(Files):
    def __init__(self) -> None:
        files = {paths.MODULES: unit_file("modules.conf"), paths.SYSCTLS: unit_file("sysctl.conf")}
        super().__init__(
            "kernel", "Let the kernel forward pods' traffic", lambda _: files, script("kernel", forward=1)
        )

    def check(self, ctx: Context) -> Verdict:
        verdict = super().check(ctx)
        forward = run_command("sysctl net.ipv4.ip_forward=1")
        return verdict if _forwards(ctx) else Needed([*verdict.changes, forward])

    def apply(self, ctx: Context) -> None:
        ctx.remember(forwarded=_forwards(ctx))
        super().apply(ctx)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [
            RestoreFiles(self.name, saved, None if saved.get("forwarded") else script("kernel", forward=0))
        ]


class Forwarding(Kernel):
    """A host that others set up may keep that setting in files of its own."""

    def check(self, ctx: Context) -> Verdict:
        return Done() if _forwards(ctx) else super().check(ctx)


def _forwards(ctx: Context) -> bool:
    return ctx.facts.files.get(paths.IP_FORWARD, "").strip() == "1"
