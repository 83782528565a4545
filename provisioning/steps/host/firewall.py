"""Checking that a host's firewall lets the cluster in, and the pods out."""

import re
from collections.abc import Iterator
from contextlib import suppress

from provisioning.errors import Failure
from provisioning.remote import sections
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.kubelets.base import KUBELET_PORT
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.cluster_access import control_planes_of
from provisioning.steps.base.context import Context
from provisioning.steps.host import addresses, cni

TO_OPEN = {
    "firewalld": "`firewall-cmd --permanent --add-port={port} && firewall-cmd --reload`",
    "ufw": "`ufw allow {port}`",
    "nftables": "a rule in /etc/nftables.conf",
}
ACCEPTING_ZONE = re.compile(r"(?m)^\S+ \(.*active.*\)\n\s+target: ACCEPT")
STOCK_POLICIES = {"allow-host-ipv6"}


def admits_cluster(ctx: Context) -> Iterator[Failure]:
    """Try the ports from a control-plane node, because rules cannot be judged by reading them."""
    facts, node = ctx.facts, ctx.node
    firewall = next((name for name in TO_OPEN if facts.units[name].active), "")
    address = addresses.choose(facts, node.node_ip, node.address)
    if not (firewall and address) or membership.is_joined(facts):
        return
    ssh_port, in_use, blocked = node.port, _flannel_ports(ctx), {}
    for peer in control_planes_of(ctx, ctx.cluster)[:1]:
        with suppress(Failure), ctx.visiting(peer):
            blocked = _blocked_ports(ctx, address, ssh_port, in_use)
    for port, purpose in blocked.items():
        yield Failure(
            f"{firewall} on {node} blocks port {port}, on which {purpose}.",
            f"Open the port with {TO_OPEN[firewall].format(port=port)}.",
        )


def _blocked_ports(ctx: Context, address: str, ssh_port: int, in_use: set[str]) -> dict[str, str]:
    """Return each port that this host cannot reach, with its purpose. A UDP port in use cannot be tried."""
    states = addresses.probe_ports(ctx, [(address, KUBELET_PORT), (address, ssh_port)])
    if states.get((address, ssh_port)) != "open":
        return {}  # something else is in between, such as NAT
    blocked = {}
    if states.get((address, KUBELET_PORT)) == "silent":
        blocked[f"{KUBELET_PORT}/tcp"] = "the API server reaches the kubelet"
    for port in sorted(_flannel_ports(ctx) - in_use):
        if not ctx.shell.read(script("knock-udp", target=f"{address}/{port}")):
            blocked[f"{port}/udp"] = "Flannel carries the pods' traffic between nodes"
    return blocked


def _flannel_ports(ctx: Context) -> set[str]:
    return set(ctx.shell.read(script("flannel-ports")).decode().split())


def forwards_pod_traffic(ctx: Context) -> Iterator[Failure]:
    """Report a firewalld that has no zone or policy which could let the pods' packets through."""
    if not ctx.facts.units["firewalld"].active or membership.is_joined(ctx.facts):
        return
    found = cni.read(ctx)
    plugins = found.active.programs if found.active else set()
    # Other pod networks may bypass the firewall, and the plugin `firewall` adds each pod to a zone.
    if not (found.network.is_flannel or plugins & {"bridge", "ptp"}) or "firewall" in plugins:
        return
    said = sections.split(ctx.shell.read(script("firewalld", mark=sections.MARK)))
    if "policies" not in said:
        ctx.log(f"firewalld on {ctx.node} does not answer, so its rules for pods are not checked.")
        return
    policies = set(re.findall(r"(?m)^\S+", said["policies"]))
    if not ACCEPTING_ZONE.search(said["zones"]) and policies <= STOCK_POLICIES:
        sources = " ".join(f"--add-source={one}" for one in kubeadm_config.pod_ranges(ctx) or ["POD_RANGE"])
        yield Failure(
            f"firewalld on {ctx.node} does not forward the traffic of pods, "
            "so they could not reach other nodes.",
            f"Trust the pods with `firewall-cmd --permanent --zone=trusted {sources} && firewall-cmd "
            "--reload`.",
        )
