"""Building kubeadm's JoinConfiguration, in the API version that the host's kubeadm expects."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from operator import itemgetter
from typing import Any

from nodes.models import Cluster
from nodes.validators import parse_taint
from provisioning.errors import Failure
from provisioning.state.objects import CONTROL_PLANE
from provisioning.state.registration import Registration, kubelet_may_set
from provisioning.state.versions import minor

FIRST_WITH_V1BETA4 = 31
# A kubeconfig with the endpoint, the CA and the token. Discovery by token would rely on the ConfigMap
# cluster-info, which can be closed to anonymous requests or name a former endpoint.
DISCOVERY_FILE = "discovery.conf"


def speaks_v1beta4(kubeadm: str) -> bool:
    return minor(kubeadm) >= FIRST_WITH_V1BETA4


def header(kind: str, kubeadm: str) -> dict[str, Any]:
    return {
        "apiVersion": f"kubeadm.k8s.io/{'v1beta4' if speaks_v1beta4(kubeadm) else 'v1beta3'}",
        "kind": kind,
    }


def as_arguments(arguments: Collection[tuple[str, str]], kubeadm: str) -> object:
    by_name = sorted(arguments, key=itemgetter(0))  # the order of a repeated flag's values matters
    if speaks_v1beta4(kubeadm):
        return [{"name": name, "value": value} for name, value in by_name]
    for name, count in Counter(name for name, _ in by_name).items():
        if count > 1:
            raise Failure(
                f"The flag {name} is repeated in extraArgs, which kubeadm {kubeadm} does not support.",
                f"Give the flag once, or use Kubernetes v1.{FIRST_WITH_V1BETA4} or later.",
            )
    return dict(by_name)


def as_text(*documents: Mapping[str, Any]) -> str:
    # JSON is YAML in which every string is quoted, so that `no` or `1e3` stays text for any parser.
    return "---\n".join(json.dumps(document, indent=2) + "\n" for document in documents)


def kubelet_flags(cluster: Cluster, registration: Registration) -> dict[str, str]:
    labels = (f"{key}={value}" for key, value in sorted(registration.labels.items()) if kubelet_may_set(key))
    from_fields = {
        "cloud-provider": cluster.cloud_provider,
        "node-ip": registration.node_ip,
        "node-labels": ",".join(labels),
        "provider-id": registration.provider_id,
    }
    given = {key: value for key, value in from_fields.items() if value}
    return {**cluster.kubelet_args, **registration.kubelet_args, **given}


def node_registration(
    cluster: Cluster, name: str, registration: Registration, *, kubeadm: str, control_plane: bool = False
) -> dict[str, Any]:
    taints = [parse_taint(taint) for taint in registration.taints]
    if control_plane and not any(taint["key"] == CONTROL_PLANE for taint in taints):
        taints.append({"key": CONTROL_PLANE, "effect": "NoSchedule"})
    return {
        "name": name,
        "criSocket": registration.cri_socket,
        "taints": taints,
        "ignorePreflightErrors": registration.ignore_preflight_errors,
        "kubeletExtraArgs": as_arguments(kubelet_flags(cluster, registration).items(), kubeadm),
    }


def join_configuration(
    cluster: Cluster,
    name: str,
    registration: Registration,
    *,
    kubeadm: str,
    seconds: int,
    advertise: str = "",
) -> str:
    """Return the configuration as text. With an address to `advertise`, it is for a control-plane node."""
    document = header("JoinConfiguration", kubeadm) | {
        "discovery": {"file": {"kubeConfigPath": DISCOVERY_FILE}},
        "nodeRegistration": node_registration(
            cluster, name, registration, kubeadm=kubeadm, control_plane=bool(advertise)
        ),
    }
    waits = ["discovery", "kubeletHealthCheck", "tlsBootstrap"]
    if advertise:
        document["controlPlane"] = {"localAPIEndpoint": {"advertiseAddress": advertise}}
        waits += ["controlPlaneComponentHealthCheck", "etcdAPICall"]
    if speaks_v1beta4(kubeadm):
        document["timeouts"] = dict.fromkeys(waits, f"{seconds}s")
    else:
        document["discovery"]["timeout"] = f"{seconds}s"
    return as_text(document)
