"""Steps that keep the etcd endpoints of API servers and of kubeadm-config in line with etcd's members."""

from urllib.parse import urlsplit

from provisioning.errors import Failure, Transient
from provisioning.remote.tunnel import LOOPBACK
from provisioning.state import static_pods
from provisioning.steps.base import kubeadm_config
from provisioning.steps.base.context import Context, Step
from provisioning.steps.etcd import endpoints, health


def of_api_server() -> Step:
    return endpoints.ApiServerEndpoints(
        lambda ctx: _wanted_endpoints(ctx, static_pods.etcd_servers(static_pods.api_server(ctx.facts)))
    )


def of_kubeadm() -> Step:
    def listed(ctx: Context) -> list[str]:
        return kubeadm_config.external_etcd(kubeadm_config.read(ctx.kube)).get("endpoints", [])

    return endpoints.StoredEndpoints(lambda ctx: _wanted_endpoints(ctx, listed(ctx)))


def _wanted_endpoints(ctx: Context, listed: list[str]) -> list[str]:
    """Return the endpoints that the list should have.

    A list that includes no etcd member points at a virtual IP, a load balancer or the host itself, and is
    returned unchanged.
    """
    if all(urlsplit(url).hostname in LOOPBACK for url in listed):
        return listed
    try:
        voters = health.read(ctx.etcd).voters
    except Transient:
        raise
    except Failure as problem:
        # `check` would record a permanent failure as drift, although nothing has been compared.
        raise Transient(problem.cause, problem.remedy) from None
    members = sorted(url for member in voters for url in health.external_client_urls(member))
    return members if set(members) & set(listed) else listed
