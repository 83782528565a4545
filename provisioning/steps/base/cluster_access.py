"""Connecting to a cluster's API server and etcd through SSH, so that no other port has to be open."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

from django.utils import timezone

from nodes import actions
from nodes.models import JOINED, Cluster, Distribution, Node, NodeRole
from provisioning.certificates.expiry import record_stored
from provisioning.engine.context import Context
from provisioning.errors import Failure, Transient
from provisioning.remote import helm, paths, pki, ssh
from provisioning.remote.kube import Kube
from provisioning.remote.sections import read_files
from provisioning.remote.tunnel import Dial, Stream, client_tls

LOCAL_API_SERVER = ("127.0.0.1", 6443)
ADMIN_KUBECONFIGS: dict[str, str] = {
    Distribution.KUBEADM: paths.ADMIN_KUBECONFIG,
    Distribution.K3S: paths.K3S_ADMIN_KUBECONFIG,
}
RENEW_BEFORE = timedelta(days=30)

Address = tuple[str, int]
Forwarder = Callable[[Node], Callable[[str, int], Stream]]


def split_endpoint(endpoint: str) -> Address:
    parts = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")
    return parts.hostname or "", parts.port or 443


def api_addresses(endpoint: str) -> list[Address]:
    return [LOCAL_API_SERVER, split_endpoint(endpoint)]


def dial_through(ctx: Context, nodes: Sequence[Node], addresses: Sequence[Address]) -> Dial:
    return dial_with(ctx.hosts.forwarder, nodes, addresses)


def dial_with(forwarder: Forwarder, nodes: Sequence[Node], addresses: Sequence[Address]) -> Dial:
    """Return a function that connects by trying each address through each node.

    If there are no nodes, or sshd forbids port forwarding, it also tries the last address directly.
    """

    def dial() -> Stream:
        problems: list[Exception] = []
        for node in nodes:
            try:
                forward = forwarder(node)
            except Failure as problem:
                problems.append(problem)
                continue
            for address in addresses:
                try:
                    return forward(*address)
                except (Failure, OSError) as problem:
                    problems.append(problem)
        if not nodes or any(isinstance(problem, ssh.ForwardingForbidden) for problem in problems):
            try:
                return ssh.dial(*addresses[-1])
            except OSError as problem:
                problems.append(problem)
        raise _connection_failure(addresses[-1], problems)

    return dial


def _connection_failure(address: Address, problems: list[Exception]) -> Failure:
    causes = dict.fromkeys(getattr(problem, "cause", str(problem)).rstrip(".") for problem in problems)
    default = "Check that the control plane is running, and that no firewall blocks this port."
    remedy = next((p.remedy for p in problems if isinstance(p, Failure)), default)
    is_transient = any(isinstance(problem, Transient | OSError) for problem in problems)
    cause = f"Nodeyard cannot connect to {address[0]} port {address[1]}: {'; '.join(causes)}."
    return Transient(cause, remedy) if is_transient else Failure(cause, remedy)


def open_kube(ctx: Context, through: Sequence[Node], endpoint: str, ca: str, certificate: str) -> Kube:
    dial = dial_through(ctx, through, api_addresses(endpoint))
    return Kube(dial, client_tls(ca, certificate), before_write=ctx.lease.renew)


def joined_control_planes(cluster: Cluster) -> list[Node]:
    """Return the joined control-plane nodes, starting with those most likely to be reachable."""
    nodes = cluster.nodes.filter(role=NodeRole.CONTROL_PLANE, state__in=JOINED)
    return sorted(
        nodes.select_related("credential", "via"),
        key=lambda node: (not node.is_member, node.ready is False, not node.host_key, node.pk),
    )


def control_planes_of(ctx: Context, cluster: Cluster) -> list[Node]:
    """Return the joined control-plane nodes. The nodes that this run works on come last."""
    targeted = {ctx.run.node_id, *ctx.requested_node_ids}
    return sorted(joined_control_planes(cluster), key=lambda node: node.pk in targeted)


def route_to(cluster: Cluster, control_planes: list[Node], attempt: int) -> list[Node]:
    """Return the hosts to tunnel through to the API server, in order, or [] to connect directly."""
    if cluster.direct_api:
        return []
    if not control_planes:
        raise Failure(
            f"No control-plane node of {cluster} is in the inventory.",
            "Add a control-plane node and run `adopt` on it, or set the cluster's direct_api to true.",
        )
    # A node that accepts connections may still be unhealthy, so each retry starts with the next node.
    first = attempt % len(control_planes)
    return control_planes[first:] + control_planes[:first]


def connect(ctx: Context, cluster: Cluster) -> Kube:
    control_planes = control_planes_of(ctx, cluster)
    _renew_admin_certificate(ctx, cluster, control_planes)
    through = route_to(cluster, control_planes, ctx.step.retries)
    return open_kube(ctx, through, cluster.endpoint, cluster.ca_certificate, cluster.admin_certificate)


def for_helm(ctx: Context, cluster: Cluster) -> helm.Access:
    through = route_to(cluster, control_planes_of(ctx, cluster), ctx.step.retries)
    dial = dial_through(ctx, through, api_addresses(cluster.endpoint))
    return helm.Access(dial, cluster.ca_certificate, cluster.admin_certificate)


def newer_admin_certificate(ctx: Context, cluster: Cluster, node: Node) -> str:
    """Return this node's admin certificate and key if they expire later than the stored ones, or ""."""
    path, stored_expiry = ADMIN_KUBECONFIGS[cluster.distribution], pki.expiry(cluster.admin_certificate)
    admin = pki.Kubeconfig.parse(read_files(ctx.hosts.shell(node), [path]).get(path, ""))
    host_expiry = pki.expiry(admin.certificate_and_key)
    is_newer = (
        host_expiry
        and stored_expiry
        and host_expiry > stored_expiry
        and pki.same_ca(admin.ca, cluster.ca_certificate)
    )
    return admin.certificate_and_key if is_newer else ""


def keep_admin_certificate(ctx: Context, cluster: Cluster, certificate: str) -> None:
    if ctx.run.plan:
        cluster.admin_certificate = certificate
        return
    with ctx.lease.fenced():
        actions.write(cluster, {"admin_certificate": certificate}, actor=ctx.run.actor, verb="renew-access")
        record_stored(cluster)


def _renew_admin_certificate(ctx: Context, cluster: Cluster, control_planes: list[Node]) -> None:
    """If the stored admin certificate expires soon, look for a newer one on the control-plane nodes.

    Another tool may have renewed admin.conf there.
    """
    expiry = pki.expiry(cluster.admin_certificate)
    assert expiry
    for node in control_planes if expiry - timezone.now() < RENEW_BEFORE else ():
        with suppress(Failure):
            if newer := newer_admin_certificate(ctx, cluster, node):
                keep_admin_certificate(ctx, cluster, newer)
                return
    if expiry < timezone.now():
        renew = "Restart k3s" if cluster.is_k3s else "Run `renew-certs` or `kubeadm certs renew admin.conf`"
        raise Failure(
            f"The admin certificate of {cluster} expired on {expiry:%Y-%m-%d}.",
            f"{renew} on a control-plane node, then resume the run.",
        )
