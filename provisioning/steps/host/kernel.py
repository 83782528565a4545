"""The kernel modules and settings that pod networking needs."""

from collections.abc import Iterator, Sequence
from typing import Any

from provisioning.engine.step import Blocked, Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.declared_facts import declare
from provisioning.scripts import script, unit_file
from provisioning.steps.base.changes import run_command
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files, RestoreFiles
from provisioning.steps.host import cni, runtime_in_effect

FORWARDING, BRIDGE_FILTER = "net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"


def sysctl_path(name: str) -> str:
    return f"/proc/sys/{name.replace('.', '/')}"


declare(files=map(sysctl_path, (FORWARDING, BRIDGE_FILTER)))


def is_on(ctx: Context, sysctl: str) -> bool:
    return ctx.facts.files.get(sysctl_path(sysctl), "").strip() == "1"


def required_sysctls(ctx: Context) -> list[str]:
    """Traffic between pods on a bridge bypasses kube-proxy's rules without br_netfilter."""
    uses_bridge = ctx.cluster.is_k3s or "bridge" in cni.read(ctx).needed
    return [FORWARDING, BRIDGE_FILTER] if uses_bridge else [FORWARDING]


def _turned_off(ctx: Context) -> list[str]:
    off = [name for name in (FORWARDING, BRIDGE_FILTER) if not is_on(ctx, name)]
    return [name for name in off if name == FORWARDING or name in required_sysctls(ctx)]


def can_load(ctx: Context, module: str) -> bool:
    return not ctx.shell.run(script("has-module", module=module)).status


def has_bridge_filter(ctx: Context) -> Iterator[Failure]:
    is_loaded = sysctl_path(BRIDGE_FILTER) in ctx.facts.files
    if not is_loaded and BRIDGE_FILTER in required_sysctls(ctx) and not can_load(ctx, "br_netfilter"):
        yield _no_bridge_filter(ctx)


def _no_bridge_filter(ctx: Context) -> Failure:
    return Failure(
        f"The kernel of {ctx.node} cannot load the module br_netfilter, which the pod network needs.",
        "Install the module, "
        f"which the RHEL family has in the package kernel-modules-extra-{ctx.facts.kernel}. "
        "Also check that no file in /etc/modprobe.d disables the module.",
    )


class Kernel(Files):
    def __init__(self) -> None:
        files = {paths.MODULES: unit_file("modules.conf"), paths.SYSCTLS: unit_file("sysctl.conf")}
        super().__init__(
            "kernel",
            "Configure kernel modules and IP forwarding",
            lambda _: files,
            script("kernel", forward=1),
        )

    def check(self, ctx: Context) -> Verdict:
        verdict, off = super().check(ctx), _turned_off(ctx)
        if (
            off == [BRIDGE_FILTER]
            and isinstance(verdict, Done)
            and ctx.saved.get("tried_in") == ctx.attempt.pk
        ):
            return Blocked([_no_bridge_filter(ctx)])
        return (
            Needed([*verdict.changes, *(run_command(f"sysctl {name}=1") for name in off)]) if off else verdict
        )

    def apply(self, ctx: Context) -> None:
        ctx.remember(forwarded=is_on(ctx, FORWARDING))
        ctx.save(tried_in=ctx.attempt.pk)
        with runtime_in_effect.leaving_containerd_alone(ctx):
            super().apply(ctx)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        return [
            RestoreFiles(self.name, saved, None if saved.get("forwarded") else script("kernel", forward=0))
        ]


class Forwarding(Kernel):
    """Acts only if a setting is off. A host that another tool set up may turn them on in other files."""

    def check(self, ctx: Context) -> Verdict:
        return super().check(ctx) if _turned_off(ctx) else Done()
