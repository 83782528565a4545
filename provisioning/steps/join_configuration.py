"""kubeadm's JoinConfiguration, in the API version that the host's kubeadm wants."""

import json
from dataclasses import dataclass, field
from typing import Any

from nodes.models import Cluster
from nodes.validators import parse_taint
from provisioning.remote import paths, pki
from provisioning.steps.objects import in_kubernetes_namespace
from provisioning.steps.versions import minor

FIRST_WITH_V1BETA4 = 31
# In Kubernetes' own namespaces a kubelet may give itself only these. Any other label makes it exit.
KUBELET_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
KUBELET_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"beta.kubernetes.io/{name}" for name in ("os", "arch", "instance-type")),
    *(
        f"{domain}.kubernetes.io/{name}"
        for domain in ("topology", "failure-domain.beta")
        for name in ("zone", "region")
    ),
}


@dataclass(frozen=True)
class Registration:
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    node_ip: str = ""
    provider_id: str = ""
    kubelet_args: dict[str, str] = field(default_factory=dict)
    ignore_preflight_errors: list[str] = field(default_factory=list)


def kubelet_may_set(label: str) -> bool:
    domain = label.rpartition("/")[0]
    return (
        not in_kubernetes_namespace(label)
        or label in KUBELET_LABELS
        or f".{domain}".endswith(KUBELET_DOMAINS)
    )


def join_configuration(
    cluster: Cluster, name: str, registration: Registration, *, kubeadm: str, token: str, seconds: int
) -> str:
    labels = (f"{key}={value}" for key, value in sorted(registration.labels.items()) if kubelet_may_set(key))
    own = {
        "cloud-provider": cluster.cloud_provider,
        "node-ip": registration.node_ip,
        "node-labels": ",".join(labels),
        "provider-id": registration.provider_id,
    }
    arguments = (
        cluster.kubelet_args | registration.kubelet_args | {key: value for key, value in own.items() if value}
    )
    arguments = dict(sorted(arguments.items()))
    discovery = {
        "apiServerEndpoint": cluster.endpoint,
        "token": token,
        "caCertHashes": pki.ca_hashes(cluster.ca_certificate),
    }
    document: dict[str, Any] = {
        "apiVersion": "kubeadm.k8s.io/v1beta3",
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": discovery},
        "nodeRegistration": {
            "name": name,
            "criSocket": paths.CONTAINERD_SOCKET,
            "taints": [parse_taint(taint) for taint in registration.taints],
            "ignorePreflightErrors": registration.ignore_preflight_errors,
            "kubeletExtraArgs": arguments,
        },
    }
    if minor(kubeadm) >= FIRST_WITH_V1BETA4:
        document["apiVersion"] = "kubeadm.k8s.io/v1beta4"
        document["nodeRegistration"]["kubeletExtraArgs"] = [
            {"name": key, "value": value} for key, value in arguments.items()
        ]
        document["timeouts"] = dict.fromkeys(
            ("discovery", "kubeletHealthCheck", "tlsBootstrap"), f"{seconds}s"
        )
    else:
        document["discovery"]["timeout"] = f"{seconds}s"
    # JSON is YAML in which every string is quoted, so that `no` or `1e3` stays text for any parser.
    return json.dumps(document, indent=2) + "\n"
