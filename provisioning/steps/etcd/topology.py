"""Where etcd runs and which API servers use it, as read from the hosts and not from kubeadm-config."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from nodes.models import EtcdCluster, Layout, Node, NodeRole
from provisioning.errors import Failure
from provisioning.remote.etcd import CLIENT_PORT, Member
from provisioning.remote.tunnel import LOOPBACK
from provisioning.state import static_pods
from provisioning.state.layout import ClusterLayout
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.cluster_access import control_planes_of
from provisioning.steps.base.context import Context
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.etcd import member_setup
from provisioning.steps.etcd.health import Health, external_client_urls, read
from provisioning.steps.etcd.member_setup import MemberSetup


@dataclass(frozen=True)
class Topology:
    health: Health
    hosts: dict[str, Node]  # by member id
    setups: dict[str, MemberSetup]  # by member id
    api_servers: dict[Node, list[str]]  # the etcd endpoints of each; empty if its host is unreachable
    virtual_ips: dict[str, str]  # by service
    holder: Node | None  # the host that holds etcd's virtual IP
    stored: dict[str, Any] | None  # kubeadm's ClusterConfiguration; None if no API server responded
    unread_api_servers: dict[Node, str] = field(default_factory=dict)  # why each host could not be read
    quotas: dict[str, int] = field(default_factory=dict)  # by member id

    @property
    def layout(self) -> Layout:
        lists = [endpoints for endpoints in self.api_servers.values() if endpoints]
        only_local = all(urlsplit(url).hostname in LOOPBACK for endpoints in lists for url in endpoints)
        in_pods = all(one.manifest for one in self.setups.values())
        # A reset deletes a stacked member, so etcd counts as stacked only if all of the evidence agrees.
        if lists and only_local and in_pods and not kubeadm_config.external_etcd(self.stored or {}):
            return Layout.STACKED
        shares_a_host = any(host.role == NodeRole.CONTROL_PLANE for host in self.hosts.values())
        return Layout.COLOCATED if shares_a_host else Layout.EXTERNAL

    def members_behind(self, node: Node, endpoint: str) -> list[Member]:
        host = urlsplit(endpoint).hostname
        own = node if host in LOOPBACK else self.holder if host == self.virtual_ips.get("etcd") else None
        return [
            member
            for member in self.health.members
            if (own and self.hosts.get(member.member_id) == own) or endpoint in external_client_urls(member)
        ]

    def disagreements(self) -> Iterator[Failure]:
        """Yield where kubeadm-config is wrong about etcd. The next join or upgrade would act on that."""
        if self.stored is None:
            return
        listed = kubeadm_config.external_etcd(self.stored).get("endpoints") or []
        used = sorted({url for endpoints in self.api_servers.values() for url in endpoints})
        remedy = "Correct the `etcd` section of the ConfigMap kube-system/kubeadm-config."
        if not listed and self.layout != Layout.STACKED:
            cause = f"kubeadm-config says that etcd is stacked, but the API servers use {', '.join(used)}."
            yield Failure(cause, remedy)
        elif listed and used and not any(set(listed) == set(one) for one in self.api_servers.values()):
            cause = (
                f"kubeadm-config lists the etcd endpoints {', '.join(listed)}, but the API servers use "
                f"{', '.join(used)}."
            )
            yield Failure(cause, remedy)


def names_of(node: Node) -> set[str]:
    """Return the names and addresses that a member's peer URL may use for this host."""
    names = {*node.node_ip.split(","), node.address, node.kubernetes_name, node.facts.get("hostname")}
    return {name for name in (*names, *node.facts.get("addresses", [])) if name and name not in LOOPBACK}


def host_of(member: Member, nodes: Sequence[Node]) -> Node | None:
    there = [node for node in nodes if names_of(node) & set(member.hosts)]
    named = [node for node in [*there, *nodes] if node.kubernetes_name == member.name]
    return next(iter(named + there), None)


def hosts_of(ctx: Context, members: Sequence[Member]) -> dict[str, Node]:
    known = {one.member_id: one.node for one in ctx.cluster.etcd_members.select_related("node")}
    nodes = list(ctx.cluster.nodes.order_by("id"))
    for node in nodes:
        if facts := ctx.seen.get(node.pk):
            node.facts = facts.summary()
    found = {member.member_id: known.get(member.member_id) or host_of(member, nodes) for member in members}
    return {key: node for key, host in found.items() for node in nodes if node == host}


def member_on(ctx: Context, health: Health) -> Member | None:
    """Return the member on the context's host. The host may be unreachable, or not in the cluster yet."""
    hosts = hosts_of(ctx, health.members)
    own = next((member for member in health.members if hosts.get(member.member_id) == ctx.node), None)
    stray = health.at(
        *names_of(ctx.node), *(ctx.seen[ctx.node.pk].addresses if ctx.node.pk in ctx.seen else ())
    )
    return own or (stray if stray and stray.member_id not in hosts else None)


def survey(ctx: Context, health: Health) -> Topology:
    """Read the topology from the hosts, skipping any that are unreachable."""
    hosts, setups, virtual_ips, holder = hosts_of(ctx, health.members), {}, {}, None
    api_servers: dict[Node, list[str]] = {}
    unread = {}
    for node in ctx.cluster.nodes.filter(role=NodeRole.CONTROL_PLANE).order_by("name"):
        try:
            facts = ctx.facts_of(node)
        except Failure as problem:
            api_servers[node], unread[node] = [], problem.cause
            continue
        if endpoints := static_pods.etcd_servers(static_pods.api_server(facts)):
            api_servers[node] = endpoints
        if address := virtual_ip.API.configured_on(facts):
            virtual_ips["api"] = address
    for member in health.members:
        if host := hosts.get(member.member_id):
            with suppress(Failure), ctx.visiting(host):
                if found := member_setup.find(ctx, member):
                    setups[member.member_id] = found
                if address := virtual_ip.ETCD.configured_on(ctx.facts):
                    virtual_ips["etcd"] = address
                    holder = host if ctx.facts.owns(address) else holder
    stored = None
    if health.quorum.holds:  # without a quorum, a request to an API server would only time out
        with suppress(Failure):
            stored = kubeadm_config.read(ctx.kube)
    unresponsive = {
        host: member
        for member in health.members
        if member.member_id not in health.statuses and (host := hosts.get(member.member_id))
    }
    down = {
        one.member_id: why
        for host, one in unresponsive.items()
        if (why := stopped_on(ctx, host, one.client_urls))
    }
    health = replace(health, down=health.down | down)
    return Topology(
        health, hosts, setups, api_servers, virtual_ips, holder, stored, unread, quotas_of(ctx, health)
    )


def quotas_of(ctx: Context, health: Health) -> dict[str, int]:
    """Return the quota of each member that reports it."""
    quotas = {}
    for member_id, endpoint in health.endpoints.items():
        with suppress(Failure):
            if quota := ctx.etcd.client.quota(endpoint):
                quotas[member_id] = quota
    return quotas


def stopped_on(ctx: Context, host: Node, client_urls: Sequence[str]) -> str:
    """Return evidence that the member is down, or "" if its port is open or its host is unreachable."""
    ports = {urlsplit(url).port or CLIENT_PORT for url in client_urls} or {CLIENT_PORT}
    with suppress(Failure):
        if not ports & ctx.facts_of(host).listening:
            return f"Nothing listens on port {min(ports)} of {host}."
    return ""


def is_not_mixed(ctx: Context) -> Iterator[Failure]:
    """A migration that is running holds the cluster's lock, so this one has stopped."""
    rows = EtcdCluster.objects.filter(cluster=ctx.run.cluster_id).exclude(migrating_to="")
    if etcd := rows.first():
        yield Failure(
            f"The etcd layout of {ctx.cluster} is mixed: its move to {etcd.migrating_to} is unfinished.",
            "Resume that `etcd-migrate` run, or run `etcd-migrate` to either layout.",
        )


def layout_is(layout: ClusterLayout) -> Inspection:
    """Check that etcd still has the layout that was used to choose the run's steps."""

    def inspect(ctx: Context) -> Iterator[Failure]:
        if not ctx.inputs.host_gone and (problems := list(is_not_mixed(ctx))):
            yield from problems
            return
        found = survey(ctx, read(ctx.etcd))
        if (found.layout == Layout.STACKED) != layout.is_stacked:
            yield Failure(
                f"The etcd layout is {found.layout}, but this run was requested for the layout "
                f"{layout.etcd}.",
                "Run `etcd-health` to update the inventory, then start a new run.",
            )

    return inspect


def control_planes_are(expected: Sequence[Node]) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        if set(expected) != set(control_planes_of(ctx, ctx.cluster)):
            yield Failure(
                "The cluster's control-plane nodes have changed since this run was requested.",
                "Start a new run.",
            )

    return inspect
