"""A node's desired YurtHub setup: which combinations are valid, and which flags they result in."""

from collections.abc import Iterator
from dataclasses import dataclass

from nodes.models import Cluster, HubClients, HubForm, HubIdentity, Mode, Node
from provisioning.remote import paths, pki
from provisioning.state.versions import numbers

OLDEST, FIRST_WITH_DURATION, FIRST_AS_SERVICE = (1, 4), (1, 6), (1, 7)
# From this version the kubelet selects Services by spec.clusterIP, which YurtHub v1.6 rejects with an error.
FIRST_KUBELET_TO_SELECT_SERVICES = (1, 31)

Objection = tuple[str, str, str]  # the parameter, the cause and the remedy


def is_service_release(version: str) -> bool:
    return numbers(version) >= FIRST_AS_SERVICE


def usual_form(version: str) -> HubForm:
    return HubForm.SERVICE if is_service_release(version) else HubForm.STATIC_POD


@dataclass(frozen=True)
class HubSetup:
    mode: str
    pool: str
    node_ip: str = ""
    form: str = HubForm.SERVICE
    identity: str = HubIdentity.CERTIFICATE
    clients: str = HubClients.ALL
    autonomy: str = ""  # empty leaves the Node's annotations alone

    @classmethod
    def of(cls, node: Node, cluster: Cluster) -> "HubSetup":
        """Return the setup that the inventory specifies for an edge or cloud node."""
        is_pod = node.hub_form == HubForm.POD
        return cls(
            node.mode,
            node.node_pool,
            node.node_ip,
            str(HubForm.POD if is_pod else usual_form(cluster.yurthub_version)),
            str(node.hub_identity or HubIdentity.CERTIFICATE),
            str(HubClients.WORKLOADS if is_pod else node.hub_clients or HubClients.ALL),
            node.autonomy,
        )

    @property
    def redirects(self) -> bool:
        """Whether the kubelet connects to the API server through YurtHub."""
        return self.clients == HubClients.ALL

    @property
    def uses_token(self) -> bool:
        return self.identity == HubIdentity.TOKEN

    def problems(self, cluster: Cluster, kubelet: str = "") -> Iterator[Objection]:
        """Yield the reasons why this setup cannot work. `kubelet` is the host's kubelet version, if known."""
        version = cluster.yurthub_version
        if numbers(version) < OLDEST:
            cause = f"YurtHub {version} is older than the oldest version that Nodeyard supports."
            yield "hub_form", cause, "Set the cluster's yurthub_version to v1.4.0 or later."
        elif self.form not in (HubForm.POD, usual_form(version)):
            released_as = "a systemd service" if is_service_release(version) else "an image, for a static pod"
            remedy = f"Set hub_form to {usual_form(version)}, or change the cluster's yurthub_version."
            yield "hub_form", f"YurtHub {version} is released as {released_as}.", remedy
        if self.form == HubForm.POD and self.redirects:
            cause = (
                "The kubelet cannot connect through a YurtHub that runs as a regular pod, "
                "because it would need that YurtHub to find out about the pod."
            )
            yield "hub_clients", cause, "Set hub_clients to workloads, or choose another hub_form."
        kubelet = kubelet or cluster.version
        if (
            self.redirects
            and numbers(version)[:2] == (1, 6)
            and numbers(kubelet) >= FIRST_KUBELET_TO_SELECT_SERVICES
        ):
            cause = (
                f"A {kubelet} kubelet cannot start pods through YurtHub {version}, "
                "because that release rejects its Service queries."
            )
            remedy = (
                "Set the cluster's yurthub_version to v1.7.0 or later, or set hub_clients to workloads. "
                "If the node's kubelet is in fact older, run `probe` on the node first."
            )
            yield "hub_clients", cause, remedy
        if self.uses_token and cluster.is_k3s:
            cause = (
                "On k3s, YurtHub must use the agent's certificate, because k3s tokens work only for agents."
            )
            yield "hub_identity", cause, "Set hub_identity to certificate."
        if self.autonomy not in ("", "off") and self.mode == Mode.CLOUD:
            yield (
                "autonomy",
                "A cloud node cannot have autonomy, because its YurtHub keeps no cache.",
                "Set autonomy to off.",
            )
        elif self.autonomy not in ("", "off", "forever") and numbers(version) < FIRST_WITH_DURATION:
            yield (
                "autonomy",
                f"OpenYurt {version} does not support a duration for autonomy.",
                "Set autonomy to forever.",
            )

    def arguments(self, cluster: Cluster, node_name: str, node_ip: str) -> list[str]:
        arguments = {
            "node-name": node_name,
            "nodepool-name": self.pool,
            "working-mode": self.mode,
            # Taken from the inventory, because a redirected kubelet's configuration points at YurtHub itself.
            "server-addr": f"https://{cluster.endpoint}",
            "bootstrap-mode": "token" if self.uses_token else "kubeletcertificate",
            "bind-address": "127.0.0.1",
            "namespace": "kube-system",
            "v": "2",
        }
        if self.uses_token:
            arguments["bootstrap-file"] = paths.HUB_BOOTSTRAP
            arguments["discovery-token-ca-cert-hash"] = ",".join(pki.ca_hashes(cluster.ca_certificate))
        if node_ip and is_service_release(cluster.yurthub_version):
            arguments["node-ip"] = node_ip.partition(",")[0]
        arguments |= dict(sorted(cluster.yurthub_args.items()))
        return [f"--{name}={value}" for name, value in arguments.items()]


HUB_ADDRESS = "169.254.2.1"  # the address of YurtHub's dummy interface
