"""Removing what a cluster's networking leaves on a host, and what would break the host's next cluster."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_network

from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Verdict, needs
from provisioning.errors import Failure, Transient
from provisioning.remote import artifacts, sections
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.step_groups import ResetsHost
from provisioning.steps.host import cni

# The interfaces, chains and tables of kube-proxy, Flannel, Calico, Cilium and kube-router.
LINKS = re.compile(
    r"flannel(-v6)?\.\d+|flannel-wg(-v6)?|cilium_(host|net|vxlan|geneve|wg0)|vxlan(-v6)?\.calico"
    r"|wireguard\.cali|wg-v6\.cali|kube-ipvs0|kube-dummy-if|nodelocaldns"
)
CHAINS = "^(KUBE-|FLANNEL-|cali-|CILIUM_|OLD_CILIUM_)"
OF_THE_KUBELET = {"KUBE-FIREWALL", "KUBE-IPTABLES-HINT", "KUBE-KUBELET-CANARY"}  # these alone do no harm
TABLES = r"(?m)^table (\w+) (kube-proxy|flannel-ipv[46]|calico)$"
STATE = ("/run/flannel", "/var/lib/cni/flannel", "/var/lib/cni/networks/cbr0")
STANDARD_PLUGINS = {*artifacts.CNI_PLUGINS, "dhcp", "host-device", "ipvlan", "macvlan", "static", "vlan"}
EBPF_STAYS = (
    "Cilium's eBPF programs stay loaded until the host reboots. "
    "Reboot it before it joins a cluster without Cilium."
)


@dataclass(frozen=True)
class Leftovers:
    links: list[str]
    routes: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    has_chains: bool = False

    @property
    def changes(self) -> list[Change]:
        """They are incidental, because the pod network keeps changing them until the node has stopped."""
        chains = ["KUBE-*, and the pod network's"] if self.has_chains else []
        groups = {
            "interface": self.links,
            "route to": self.routes,
            "nftables table": self.tables,
            "iptables chains": chains,
        }
        listed = [
            Change("delete-network", name, kind, says="Delete the {old} {target}", incidental=True)
            for kind, names in groups.items()
            for name in names
        ]
        return listed + [
            Change("delete-file", path, says="Delete {target}", incidental=True) for path in self.paths
        ]


def _read(ctx: Context) -> dict[str, str]:
    return sections.split(
        ctx.shell.read(script("network-leftovers", mark=sections.MARK, folders=" ".join(STATE)))
    )


def _pod_bridges(ctx: Context, links: str) -> dict[str, list[str]]:
    """Return the ports of each bridge that a CNI plugin has made, and that carries nothing but pods."""
    active = None if ctx.cluster.is_k3s else cni.read(ctx).active
    names = {"cni0", *(active.gateway_bridges if active else ())}
    return {
        name: ports
        for name, *ports in map(str.split, filter(None, links.splitlines()))
        if name in names and all(port.startswith("veth") for port in ports)
    }


def _pod_routes(ctx: Context, routes: str) -> list[str]:
    """Return the routes to other nodes' pods."""
    ranges, found = [ip_network(one, strict=False) for one in kubeadm_config.pod_ranges(ctx)], []
    for destination in re.findall(r"(?m)^(?:blackhole (?=\S)|(?=\S+ via ))(\S+/\d+)", routes):
        with suppress(ValueError):
            network = ip_network(destination)
            if any(network[0] in one and network.prefixlen > one.prefixlen for one in ranges):
                found.append(destination)
    return found


class RemoveLeftovers(Step):
    irreversible = True

    def apply(self, ctx: Context, found: Leftovers) -> None:
        lists = {name: " ".join(getattr(found, name)) for name in ("links", "routes", "tables")}
        chains = CHAINS if found.has_chains else ""
        ctx.run_command(script("clean-network", **lists, paths="\n".join(found.paths), chains=chains))


class CleanNetwork(RemoveLeftovers):
    """Leaves alone a pod network that the host's owner has configured without a DaemonSet."""

    name = "clean-network"
    title = "Remove what the cluster's networking has left on the host"

    def check(self, ctx: Context) -> Verdict:
        if not (ctx.will_change(ResetsHost) or ctx.has_changed(ResetsHost)) or "ip" not in ctx.facts.programs:
            return Done()
        try:
            found = self._find(ctx)
        except Transient:
            raise
        except Failure as problem:  # a broken host must still be able to leave
            return Done(f"The pod network's interfaces and files stay on {ctx.node}. {problem.cause}")
        return needs(found.changes, EBPF_STAYS if "cilium_host" in found.links else "", found=(found,))

    def _find(self, ctx: Context) -> Leftovers:
        found, on_host = _read(ctx), cni.read(ctx)
        chains = set(re.findall(r"(?m)^:(\S+)", found["chains"])) - OF_THE_KUBELET
        has_chains = any(re.match(CHAINS, name) for name in chains)
        tables = [f"{family}:{name}" for family, name in re.findall(TABLES, found["tables"])]
        bridges = list(_pod_bridges(ctx, found["links"]))
        links = [name for name in re.findall(r"(?m)^\S+", found["links"]) if LINKS.fullmatch(name)]
        if not (on_host.network.daemon_sets or ctx.cluster.is_k3s):
            of_proxy = [name for name in links if name.startswith("kube-")]
            return Leftovers([*bridges, *of_proxy], tables=tables, has_chains=has_chains)
        installed = [
            one.path for one in on_host.configs if one.programs - STANDARD_PLUGINS and not ctx.cluster.is_k3s
        ]
        paths = [*installed, *found["folders"].split()]
        return Leftovers([*bridges, *links], _pod_routes(ctx, found["routes"]), tables, paths, has_chains)


class RemoveStaleBridge(RemoveLeftovers):
    """Another tool's reset leaves the bridge, and the bridge plugin fails on a bridge with an old address."""

    name = "stale-bridge"
    title = "Remove the pod bridge of an earlier cluster"

    def check(self, ctx: Context) -> Verdict:
        if membership.is_joined(ctx.facts) or "ip" not in ctx.facts.programs or len(ctx.facts.addresses) < 2:
            return Done()
        found = Leftovers(
            [name for name, ports in _pod_bridges(ctx, _read(ctx)["links"]).items() if not ports]
        )
        return needs(found.changes, found=(found,))
