"""Where a credential may be used. This is asked when a host is entered, and again before each connection."""

from ipaddress import ip_address, ip_network
from typing import Any

from controlplane.errors import Conflict, Forbidden, some_of
from nodes.models import Credential, Node
from nodes.validators import is_ip


def require_address(credential: Credential, address: str) -> None:
    """A name is never in a network: whoever answers for it could change its address afterwards."""
    if not credential.networks:
        return
    if is_ip(address):
        given = ip_address(address)
        dialled = getattr(given, "ipv4_mapped", None) or given
        if any(dialled in ip_network(network) for network in credential.networks):
            return
    raise Forbidden(
        f"The credential {credential} is limited to networks that {address} is not in.",
        "Give an IP address in one of them, or use another credential.",
        field="address",
    )


def require_cluster(credential: Credential, cluster_id: int | None) -> None:
    allowed = [cluster.pk for cluster in credential.clusters.all()] if cluster_id else []
    if allowed and cluster_id not in allowed:
        raise Forbidden(
            f"The credential {credential} is limited to other clusters.",
            "Use another credential, or have an admin add this cluster to it.",
            field="credential",
        )


def require(credential: Credential, address: str, cluster_id: int | None) -> None:
    require_address(credential, address)
    require_cluster(credential, cluster_id)


def require_allowed_for_password(node: Node) -> None:
    """For a route that no global admin chose. Unlike a key, a password is given away to whatever answers.

    Another port or jump host leads to another sshd at the same address, so only those in use are allowed.
    """
    credential = node.credential
    if not _has_password(credential):
        return
    in_use = Node.objects.filter(credential=credential)
    on_this_route = in_use.filter(port=node.port, via=node.via)
    if on_this_route.filter(address=node.address).exists():
        return
    if not credential.networks:
        raise Forbidden(
            f"The credential {credential} has a password, and no global admin has allowed it to be sent to "
            f"{node} at {node.address}.",
            "Ask a global admin to add this node or to give the credential `networks`, or use a key.",
            field="credential",
        )
    require_address(credential, node.address)
    is_usual = (node.port, node.via) == (22, None) and not in_use.exists()
    if not (is_usual or on_this_route.exists()):
        route = f"through {node.via}" if node.via else "without a jump host"
        raise Forbidden(
            f"The credential {credential} has a password, and no global admin has allowed it to be sent to "
            f"port {node.port} {route}.",
            "Use the port and jump host of another node that has this credential, or ask a global admin.",
            field="via" if in_use.filter(port=node.port).exists() else "port",
        )


def require_networks_for_first_password(credential: Credential, fields: dict[str, Any]) -> None:
    """While it had no password, the admins of its clusters could point it at any address."""
    gains_one = not _has_password(credential) and (fields.get("password") or fields.get("sudo_password"))
    if not (gains_one and credential.pk) or fields.get("networks", credential.networks):
        return
    names = list(credential.node_set.order_by("name").values_list("name", flat=True))
    if names and credential.clusters.exists():
        raise Conflict(
            f"The password would be sent to {some_of(names, 5)}, whose addresses a cluster's admin may "
            "have chosen.",
            f"Give {credential} `networks` too, or add a new credential and give it to the nodes you trust.",
            field="networks",
        )


def _has_password(credential: Credential) -> bool:
    return bool(credential.password or credential.sudo_password)
