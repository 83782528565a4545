"""Preparing a host to join: kernel settings, a container runtime, kubeadm and the kubelet."""

from collections.abc import Iterator, Mapping
from functools import partial

from provisioning.errors import Failure
from provisioning.remote import artifacts, paths
from provisioning.scripts import script, unit_file
from provisioning.state import membership
from provisioning.state.kubelets.base import Contents
from provisioning.state.kubelets.old_wirings import restored_drop_ins
from provisioning.state.versions import kubeadm_needs
from provisioning.steps.base.binaries import Binary
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.units import Unit
from provisioning.steps.host import (
    cni_plugins,
    configure_containerd,
    containerd,
    egress,
    host_preflight,
    images,
    kubelet_drop_in,
    packages,
    runtime_in_effect,
    swap,
)
from provisioning.steps.host.ipv6 import Ipv6Forwarding
from provisioning.steps.host.kernel import Kernel
from provisioning.steps.host.network_leftovers import RemoveStaleBridge


def steps(*, control_plane: bool = False, kubelet_args: Mapping[str, str] | None = None) -> list[Step]:
    return [
        Kernel(),
        Ipv6Forwarding(),
        swap.SwapOff(kubelet_args),
        *egress.steps(),
        packages.LockIsFree(),
        packages.Packages(),
        containerd.programs(),
        containerd.unit(),
        cni_plugins.CniPlugins(),
        RemoveStaleBridge(),
        configure_containerd.Configure(),
        containerd.RuntimeRuns(),
        images.BundledImages(control_plane=control_plane),
        *binaries(),
        configure_containerd.PauseImage(),
        Files(
            "kubelet-unit",
            "Install the kubelet systemd unit",
            _kubelet_unit_files,
            then=script("reload-units"),
        ),
        kubelet_drop_in.before_join(),
        KubeletAtBoot(),
    ]


def can_write(ctx: Context) -> Iterator[Failure]:
    """Check the folders that the steps and kubeadm write to."""
    programs = [one.path for one in binaries() if one.artifact(ctx)]
    programs += [*containerd.missing_programs(ctx.facts, ctx.cluster), *cni_plugins.missing(ctx)]
    always = (
        paths.KUBELET_KUBECONFIG,
        paths.KUBELET_CONFIG,
        paths.KUBELET_UNIT,
        paths.SYSCTLS,
        paths.MODULES,
    )
    return host_preflight.can_write(ctx, [*programs, *always])


class KubeletAtBoot(Unit):
    def __init__(self) -> None:
        super().__init__("kubelet-at-boot", "Enable the kubelet at boot", "kubelet", running=None)

    def apply(self, ctx: Context) -> None:
        with runtime_in_effect.leaving_containerd_alone(ctx):
            super().apply(ctx)


class InstallKubeadm(Binary):
    name = "install-kubeadm"

    def __init__(self) -> None:
        super().__init__(self.name, "Install kubeadm", "/usr/bin/kubeadm", partial(_if_missing, "kubeadm"))


def binaries() -> list[Binary]:
    kubelet = Binary(
        "install-kubelet", "Install the kubelet", "/usr/bin/kubelet", partial(_if_missing, "kubelet")
    )
    title = "Install crictl if kubeadm needs it"
    return [
        InstallKubeadm(),
        kubelet,
        Binary("install-crictl", title, f"{paths.LOCAL_PROGRAMS}/crictl", _crictl),
    ]


def _crictl(ctx: Context) -> artifacts.Artifact | None:
    is_missing = kubeadm_needs("crictl", ctx.version) and "crictl" not in ctx.facts.programs
    return artifacts.crictl(ctx.version, ctx.facts.architecture) if is_missing else None


def _if_missing(program: str, ctx: Context) -> artifacts.Artifact | None:
    if program in ctx.facts.programs:
        return None
    return artifacts.kubernetes(program, ctx.version, ctx.facts.architecture)


def _kubelet_unit_files(ctx: Context) -> Contents:
    """Return the unit files that systemd reports as missing. Packages install them in varying places."""
    unit, kubelet = ctx.facts.units["kubelet"], ctx.facts.programs.get("kubelet", "/usr/bin/kubelet")
    # OpenYurt's reset command leaves drop-ins behind that prevent the kubelet from joining.
    files = {} if membership.is_joined(ctx.facts) else restored_drop_ins(ctx.facts.files)
    if not unit.exists:
        files[paths.KUBELET_UNIT] = unit_file("kubelet.service", kubelet=kubelet)
    if paths.KUBELET_FLAGS not in unit.environment_files and not membership.is_joined(ctx.facts):
        files[paths.KUBELET_DROP_IN] = unit_file("10-kubeadm.conf", kubelet=kubelet)
    return files
