"""Preflight checks that every host must pass, whether it joins with kubeadm or with k3s."""

from collections.abc import Iterable, Iterator
from posixpath import dirname

from provisioning.errors import Failure
from provisioning.remote.facts import ARCHITECTURES
from provisioning.remote.ssh import ForwardingForbidden
from provisioning.scripts import script
from provisioning.steps.base.cluster_access import split_endpoint
from provisioning.steps.base.context import Context
from provisioning.steps.base.preflight import Inspection

MAX_CLOCK_OFFSET = 300  # seconds; new certificates are backdated by only five minutes


def machine(ctx: Context) -> Iterator[Failure]:
    """Check systemd, the architecture and the clock. This also applies to hosts that only run etcd."""
    facts, node = ctx.facts, ctx.node
    if not facts.has("/run/systemd/system"):
        yield Failure(f"{node} does not run systemd.", "Install a Linux distribution that uses systemd.")
    if facts.architecture not in ARCHITECTURES.values():
        yield Failure(
            f"{node} has the unsupported architecture {facts.architecture}.", "Use an amd64 or arm64 machine."
        )
    if abs(facts.clock_offset) > MAX_CLOCK_OFFSET:
        cause = f"The clock of {node} differs from Nodeyard's clock by {abs(facts.clock_offset):.0f} s."
        yield Failure(
            cause, "Synchronize both clocks with NTP. Otherwise the node's certificates will not be valid."
        )


def api_is_reachable(ctx: Context) -> Iterator[Failure]:
    return can_reach(ctx, ctx.cluster.endpoint)


def can_reach(ctx: Context, endpoint: str) -> Iterator[Failure]:
    try:
        ctx.shell.connection.forward(*split_endpoint(endpoint)).close()
    except ForwardingForbidden:
        pass  # this cannot be tested without port forwarding, so the join itself will report it
    except (OSError, ValueError):
        cause = f"{ctx.node} cannot connect to the API server at {endpoint}."
        yield Failure(
            cause, "Check the host's routes and DNS, and the firewalls between the host and the API server."
        )


def settings(node_ip: str) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        for address in filter(None, node_ip.split(",")):
            if not ctx.facts.owns(address):
                known = ", ".join(ctx.facts.addresses[:5])
                yield Failure(
                    f"{address} is not an address of {ctx.node}.", f"Set node_ip to one of {known}."
                )

    return inspect


def can_write(ctx: Context, files: Iterable[str]) -> Iterator[Failure]:
    folders = sorted({dirname(path) for path in files})
    output = ctx.shell.read(script("read-only", folders="\n".join(folders))).decode(errors="replace")
    if read_only := output.splitlines():
        yield Failure(
            f"Nodeyard has to write to these folders on {ctx.node}, but they are read-only: "
            f"{', '.join(read_only)}.",
            "Mount them read-write. If programs are missing there, "
            "you can also add those to the host's image.",
        )
