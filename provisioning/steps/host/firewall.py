"""Checking that a host's firewall lets the cluster in."""

from collections.abc import Iterator
from contextlib import suppress

from provisioning.errors import Failure
from provisioning.state import membership
from provisioning.state.kubelets.base import KUBELET_PORT
from provisioning.steps.base.cluster_access import control_planes_of
from provisioning.steps.base.context import Context
from provisioning.steps.host import addresses

TO_OPEN = {
    "firewalld": "`firewall-cmd --permanent --add-port={port}/tcp && firewall-cmd --reload`",
    "ufw": "`ufw allow {port}/tcp`",
    "nftables": "a rule in /etc/nftables.conf",
}


def admits_control_plane(ctx: Context) -> Iterator[Failure]:
    """Try the kubelet's port from a control-plane node, because rules cannot be judged by reading them."""
    facts, node = ctx.facts, ctx.node
    firewall = next((name for name in TO_OPEN if facts.units[name].active), "")
    if not firewall or membership.is_joined(facts):
        return
    address = addresses.choose(facts, node.node_ip, node.address)
    for peer in control_planes_of(ctx, ctx.cluster)[:1] if address else ():
        states = {}
        with suppress(Failure), ctx.visiting(peer):
            states = addresses.probe_ports(ctx, [(address, KUBELET_PORT), (address, node.port)])
        # If SSH gets no response either, something else is in between, such as NAT.
        if states.get((address, KUBELET_PORT)) == "silent" and states.get((address, node.port)) == "open":
            yield Failure(
                f"{firewall} on {node} blocks port {KUBELET_PORT}, "
                "on which the API server reaches the kubelet.",
                f"Open the port with {TO_OPEN[firewall].format(port=KUBELET_PORT)}.",
            )
