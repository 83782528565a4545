"""Connecting to etcd as an API server does: from a control-plane node, with the same client certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.context import Context
from provisioning.errors import Failure, Transient
from provisioning.remote import etcd, ssh
from provisioning.remote.etcd import Etcd, Peers
from provisioning.remote.sections import read_files
from provisioning.remote.tunnel import LOOPBACK, Stream, client_tls
from provisioning.state import static_pods
from provisioning.steps.base.cluster_access import control_planes_of

CLIENT_FILES = ("etcd-cafile", "etcd-certfile", "etcd-keyfile")
CONNECT_SECONDS = 3  # the timeout for a connection between two hosts of a cluster


@dataclass(frozen=True)
class Access:
    client: Etcd
    endpoints: list[str]  # tried first; the members that etcd lists are tried too
    ca: str
    through: Node
    # For each unreachable endpoint: until when to skip it, and its last error.
    timed_out: dict[str, tuple[float, Transient]] = field(default_factory=dict)
    # For a leader's endpoint: an earlier reading and its time, so that each step does not wait for silence.
    earlier_peers: dict[str, tuple[float, Peers]] = field(default_factory=dict)


def client_through(ctx: Context, node: Node, ca: str, certificate_and_key: str) -> Etcd:
    connection = ctx.hosts.shell(node).connection

    def dial(host: str, port: int) -> Stream:
        try:
            return connection.forward(host, port, CONNECT_SECONDS)
        except ssh.ForwardingForbidden:
            return ssh.dial(node.address if host in LOOPBACK else host, port)

    return Etcd(dial, client_tls(ca, certificate_and_key), before_write=ctx.lease.renew)


def through(ctx: Context, node: Node, known_endpoints: Sequence[str] = ()) -> Access:
    with ctx.visiting(node):
        pod = static_pods.api_server(ctx.facts)
        locations = [pod.on_host(pod.flags.get(flag, "")) for flag in CLIENT_FILES]
        files = read_files(ctx.shell, filter(None, locations))
    if not (static_pods.etcd_servers(pod) and files.keys() >= set(locations)):
        cause = f"{node} has no kube-apiserver manifest that gives etcd's endpoints and TLS files."
        raise Failure(cause, "Run `adopt` on a control-plane node that runs an API server.")
    ca, certificate, key = (files[location] for location in locations)
    endpoints = list(dict.fromkeys([*static_pods.etcd_servers(pod), *known_endpoints]))
    return Access(client_through(ctx, node, ca, f"{certificate}\n{key}"), endpoints, ca, node)


def connect(ctx: Context, cluster: Cluster) -> Access:
    known = [url for member in cluster.etcd_members.all() for url in member.client_urls]
    # An etcd node that has just been added has no member record yet.
    unlisted = cluster.nodes.filter(role=NodeRole.ETCD, etcd_members=None).exclude(node_ip="")
    known += [etcd.url(node.node_ip.partition(",")[0], etcd.CLIENT_PORT) for node in unlisted]
    problems = []
    for node in control_planes_of(ctx, cluster):
        try:
            return through(ctx, node, known)
        except Failure as problem:
            problems.append(problem)
    missing = Failure(
        f"No control-plane node of {cluster} is in the inventory.",
        "Add a control-plane node and run `adopt` on it.",
    )
    raise next((one for one in problems if isinstance(one, Transient)), problems[0] if problems else missing)
