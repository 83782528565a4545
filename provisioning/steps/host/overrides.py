"""Finding the files on a host that override what a node needs, now or at the next boot."""

from collections.abc import Iterator
from itertools import chain
from posixpath import basename

from provisioning.errors import Failure
from provisioning.remote import paths
from provisioning.remote.sections import read_matching
from provisioning.scripts import unit_file
from provisioning.state import runtime, sysctls
from provisioning.state.unit_environment import environment_of, parse_environment_file
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import files_with
from provisioning.steps.host import cni, configure_containerd, egress, ipv6, kernel


def find(ctx: Context) -> Iterator[Failure]:
    return chain(
        of_sysctls(ctx), of_proxy(ctx), of_pod_network(ctx), configure_containerd.overridden_settings(ctx)
    )


def of_sysctls(ctx: Context) -> Iterator[Failure]:
    """Report the required settings that the next boot would turn off, even with Nodeyard's files in place."""
    own = {
        paths.SYSCTLS: unit_file("sysctl.conf"),
        paths.IPV6_SYSCTLS: "".join(f"{name}=1\n" for name in ipv6.SYSCTLS),
    }
    files = read_matching(ctx.shell, sysctls.PATTERNS) | own
    for name in (kernel.FORWARDING, kernel.BRIDGE_FILTER, *ipv6.SYSCTLS):
        found = sysctls.at_boot(name, files)
        if found and found.value != "1" and _is_required(ctx, name):
            yield Failure(
                f"{found.source} on {ctx.node} sets {name} to {found.value}, "
                "so pods would lose their network at the next boot.",
                "Remove that line from the file.",
                about=[name, *found],
            )


def _is_required(ctx: Context, name: str) -> bool:
    return ipv6.is_needed(ctx) if name in ipv6.SYSCTLS else name in kernel.required_sysctls(ctx)


def of_proxy(ctx: Context) -> Iterator[Failure]:
    """Report an environment file that gives the runtime other proxy settings than the cluster's."""
    if not ctx.cluster.proxy:
        return
    name = runtime.of(ctx.facts, ctx.cluster).unit
    unit, wanted = ctx.facts.units[name], egress.wanted_proxy_files(ctx)[paths.PROXY_SETTINGS] or ""
    if paths.PROXY_SETTINGS not in unit.environment_files:
        return
    files = files_with(ctx, unit.environment_files) | {paths.PROXY_SETTINGS: wanted}
    in_effect = environment_of(unit, files)
    differing = {
        in_effect[variable].source: variable
        for variable, value in parse_environment_file(wanted).items()
        if in_effect[variable].value != value
    }
    for path, variable in differing.items():
        yield Failure(
            f"{path} on {ctx.node} sets {variable} for {name}, and overrides the cluster's proxy settings.",
            f"Remove the proxy settings from that file, and restart {name}.",
            about=[path, variable],
        )


def of_pod_network(ctx: Context) -> Iterator[Failure]:
    """Report a CNI configuration that sorts before Flannel's. Multus does so on purpose."""
    found = cni.read(ctx)
    if not (found.network.is_flannel and found.active and basename(found.active.path) < "10-flannel.conf"):
        return
    if not any(name.startswith(("flannel", "multus")) for name in found.active.programs):
        yield Failure(
            f"{found.active.path} on {ctx.node} comes before Flannel's CNI configuration, "
            "so pods would get addresses that other nodes cannot reach.",
            "Delete that file, or move it out of its folder.",
            about=found.active.path,
        )
