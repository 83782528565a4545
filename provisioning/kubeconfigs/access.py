"""Connecting to a cluster's API server outside a run, over the same routes that a run uses."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from django.db import transaction

from controlplane.accounts.actor import Actor
from nodes.models import Cluster, Node
from provisioning.engine.lease import release_database
from provisioning.engine.ssh_targets import SshTargets
from provisioning.errors import Failure
from provisioning.remote.kube import Kube
from provisioning.remote.ssh import Connection
from provisioning.remote.tunnel import Stream, client_tls
from provisioning.steps.base import cluster_access


@contextmanager
def connected(cluster: Cluster, actor: Actor, *, attempt: int = 0, pins_keys: bool = True) -> Iterator[Kube]:
    """Yield a client for the cluster. A new SSH host key is pinned, and audited as the actor's action.

    Without `pins_keys`, hosts that have no pinned key are not used.
    """
    targets = SshTargets(actor, transaction.atomic)
    joined = cluster_access.joined_control_planes(cluster)
    usable = [node for node in joined if pins_keys or node.host_key]
    if joined and not (usable or cluster.direct_api):
        raise Failure(f"No control-plane node of {cluster} has a pinned host key.", "Run `probe` on one.")
    through = cluster_access.route_to(cluster, usable, attempt)
    with ExitStack() as connections:

        def forwarder(node: Node) -> Callable[[str, int], Stream]:
            target = targets.of(node, cluster.pk)
            release_database()
            return connections.enter_context(closing(Connection(target))).forward

        dial = cluster_access.dial_with(forwarder, through, cluster_access.api_addresses(cluster.endpoint))
        tls = client_tls(cluster.ca_certificate, cluster.admin_certificate)
        with closing(Kube(dial, tls, before_write=release_database)) as kube:
            yield kube
