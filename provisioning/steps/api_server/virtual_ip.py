"""Virtual IPs for the API servers or for etcd. keepalived assigns each to one healthy host at a time."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass

from provisioning.engine.step import Done, Needed, Verdict
from provisioning.errors import Failure
from provisioning.remote import keepalived, paths
from provisioning.remote.etcd import METRICS_PORT
from provisioning.remote.facts import Facts
from provisioning.scripts import script, unit_file
from provisioning.state.kubelets.base import Contents
from provisioning.steps.base.changes import delete_files, systemctl
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.files import Files
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.base.units import Unit
from provisioning.steps.host import addresses, host_preflight


@dataclass(frozen=True)
class VirtualIp:
    service: str
    port: int
    health_url: str

    @property
    def unit(self) -> str:
        return f"{self.service}-virtual-ip"

    @property
    def files(self) -> tuple[str, str, str]:
        return paths.virtual_ip_files(self.service)

    @property
    def former_check(self) -> str:
        return paths.former_virtual_ip_check(self.service)

    @property
    def traces(self) -> tuple[str, ...]:
        return (*self.files, self.former_check)

    def configured_on(self, facts: Facts) -> str:
        return keepalived.address_in(facts.files.get(self.files[0], ""))

    def why_not_held(self, ctx: Context) -> str:
        """After an outage of all its servers, keepalived needs some seconds to assign the address again."""
        address = self.configured_on(ctx.facts)
        if not (address and ctx.facts.units[self.unit].active) or ctx.facts.owns(address):
            return ""
        is_silent = "silent" in addresses.probe_ports(ctx, [(address, self.port)]).values()
        return f"No host answers at the virtual IP {address} yet." * is_silent

    def steps(self, address: str) -> list[Step]:
        if not address:
            return []
        title = f"Configure keepalived for the virtual IP {address}"
        return [
            Files(
                f"{self.unit}-files", title, lambda ctx: self._contents(ctx, address), script("reload-units")
            ),
            Unit(self.unit, "Enable and start keepalived", self.unit, reads=self.files),
        ]

    def _contents(self, ctx: Context, address: str) -> Contents:
        settings, check, unit = self.files
        values = {
            "service": self.service,
            "address": address,
            "interface": ctx.facts.interface_towards(address),
            # VRRP tells groups on one network apart by this number.
            "router_id": str(ipaddress.ip_address(address).packed[-1] or 255),
            "keepalived": ctx.facts.programs.get("keepalived", ""),
            "check": check,
            "url": self.health_url,
            "port_in_hex": f"{self.port:04X}",
        }
        names = {settings: "virtual-ip.conf", check: "virtual-ip-check.sh", unit: "virtual-ip.service"}
        return {path: unit_file(name, **values) for path, name in names.items()} | {self.former_check: None}

    def move_check(self) -> Step:
        """Return a step that moves the health check from its former place, and changes nothing else."""

        def moved(ctx: Context) -> Contents:
            (settings, check, _), files = self.files, ctx.facts.files
            if self.former_check not in files or settings not in files:
                return {}
            rewritten = files[settings].replace(self.former_check, check)
            return {check: files[self.former_check], settings: rewritten, self.former_check: None}

        title, restart = "Move keepalived's health check", script("restart-if-active", unit=self.unit)
        return Files(f"move-{self.unit}-check", title, moved, restart, [systemctl("restart", self.unit)])

    def can_be_held(self, address: str) -> Inspection:
        def inspect(ctx: Context) -> Iterator[Failure]:
            if address and "keepalived" not in ctx.facts.programs:
                yield Failure(
                    f"keepalived is not installed on {ctx.node}, and the virtual IP needs it.",
                    "Install the keepalived package of the host's distribution.",
                )
            if address:
                yield from host_preflight.can_write(ctx, self.files)
            if address and not ctx.facts.interface_towards(address):
                yield Failure(
                    f"The virtual IP {address} is not in any network that {ctx.node} is attached to.",
                    "Choose a free address in a network that all hosts of the virtual IP share.",
                )

        return inspect


API = VirtualIp("api", 6443, "https://127.0.0.1:6443/readyz")
ETCD = VirtualIp("etcd", METRICS_PORT, f"http://127.0.0.1:{METRICS_PORT}/health?exclude=NOSPACE")


def is_free(ctx: Context, *wanted: str) -> Iterator[Failure]:
    local = [address for address in wanted if address and ctx.facts.interface_towards(address)]
    for (address, _), state in sorted(addresses.probe_ports(ctx, [(one, 22) for one in local]).items()):
        if state != "silent":
            yield Failure(f"Another machine already uses the address {address}.", "Choose a free virtual IP.")


class Release(Step):
    """Stops keepalived, which hands the address over faster than the other hosts would detect a failure."""

    irreversible = True

    def __init__(self, virtual_ip: VirtualIp) -> None:
        self.virtual_ip = virtual_ip
        self.name = f"release-{virtual_ip.unit}"
        self.title = "Release the virtual IP and remove the keepalived configuration"

    def check(self, ctx: Context) -> Verdict:
        deletions = delete_files(filter(ctx.facts.has, self.virtual_ip.traces))
        return Needed([systemctl("stop", self.virtual_ip.unit), *deletions]) if deletions else Done()

    def apply(self, ctx: Context) -> None:
        ctx.run_command(
            script("remove-units", units=self.virtual_ip.unit, paths=" ".join(self.virtual_ip.traces))
        )
