"""Where a credential may be used. This is asked when a host is entered, and again before each connection."""

from ipaddress import ip_address, ip_network

from controlplane.errors import Forbidden
from nodes.models import Credential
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
