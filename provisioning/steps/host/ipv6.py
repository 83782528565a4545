"""Forwarding IPv6 on the nodes of an IPv6 or dual-stack cluster."""

import re

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.remote import paths, sections
from provisioning.scripts import script
from provisioning.state.kubelets.base import Contents
from provisioning.state.runtime import MANAGED_MARK
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.changes import run_command
from provisioning.steps.base.context import Context
from provisioning.steps.base.files import Files

SYSCTLS = ("net.ipv6.conf.all.forwarding", "net.ipv6.conf.default.forwarding")
FROM_ADVERTISEMENT = 0x40000  # RTF_ADDRCONF, among a route's flags


def is_needed(ctx: Context) -> bool:
    return any(":" in one for one in kubeadm_config.pod_ranges(ctx))


def _read(ctx: Context) -> dict[str, str]:
    return sections.split(ctx.shell.read(script("ipv6", mark=sections.MARK)))


def _is_on(ctx: Context) -> bool:
    return ctx.with_facts(_read).get("settings", "").count("/forwarding:1") == len(SYSCTLS)


def _advertised_interfaces(ctx: Context) -> list[str]:
    """Return the interfaces on which the kernel takes routes from router advertisements."""
    found = ctx.with_facts(_read)
    accepting = re.findall(r"(?m)^(\S+)/accept_ra:[12]$", found.get("settings", ""))
    routes = (line.split() for line in found.get("routes", "").splitlines() if line)
    advertised = {route[-1] for route in routes if int(route[-2], 16) & FROM_ADVERTISEMENT}
    return sorted(advertised.intersection(accepting))


def _files(ctx: Context) -> Contents:
    written = re.findall(r"conf/(\S+)/accept_ra", ctx.facts.files.get(paths.IPV6_SYSCTLS, ""))
    lines = [
        f"# What IPv6 pod networks need. {MANAGED_MARK}.",
        "# A host that forwards ignores router advertisements, unless accept_ra is 2.",
        *(f"net/ipv6/conf/{name}/accept_ra = 2" for name in written or _advertised_interfaces(ctx)),
        *(f"{name.replace('.', '/')} = 1" for name in SYSCTLS),
    ]
    return {paths.IPV6_SYSCTLS: "\n".join(lines) + "\n"}


class Ipv6Forwarding(Files):
    def __init__(self, *, only_if_off: bool = False) -> None:
        load = script("load-sysctls", path=paths.IPV6_SYSCTLS)
        super().__init__(
            "ipv6-forwarding", "Turn on IPv6 forwarding if pods have IPv6 addresses", _files, load
        )
        self.only_if_off = only_if_off

    def check(self, ctx: Context) -> Verdict:
        if not is_needed(ctx) or (self.only_if_off and _is_on(ctx)):
            return Done()
        verdict = super().check(ctx)
        commands = (run_command(f"sysctl {name}=1") for name in SYSCTLS)
        return verdict if _is_on(ctx) else Needed([*verdict.changes, *commands])
