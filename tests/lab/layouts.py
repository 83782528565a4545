"""Clusters that Nodeyard did not make, in layouts that teams have."""

import secrets
from collections.abc import Sequence

from .cluster import CLUSTER_CONFIGURATION, KUBELET_ON_DISK, Cluster, as_yaml, init_documents
from .haproxy import proxy_api_servers
from .host import Host
from .kubespray import KubesprayCluster, kubespray_like
from .lab import Lab
from .settings import DEFAULT_KUBERNETES
from .system import wait_until

__all__ = [
    "ExternalEtcdCluster",
    "KubesprayCluster",
    "kubeadm_made_external_etcd",
    "kubespray_like",
    "load_balancer",
]

ETCD_CLIENT_FILES = {
    "caFile": "/etc/kubernetes/pki/etcd/ca.crt",
    "certFile": "/etc/kubernetes/pki/apiserver-etcd-client.crt",
    "keyFile": "/etc/kubernetes/pki/apiserver-etcd-client.key",
}
ETCD_CERTIFICATES = (
    "etcd-ca",
    "etcd-server",
    "etcd-peer",
    "etcd-healthcheck-client",
    "apiserver-etcd-client",
)
STANDALONE_DROP_IN = "/etc/systemd/system/kubelet.service.d/20-etcd-service-manager.conf"
# What `kubeadm join --control-plane` raises on the member's host.
IGNORED_AT_JOIN = ("Port-10250", "FileAvailable--etc-kubernetes-manifests-etcd.yaml")


def load_balancer(lab: Lab, hosts: Sequence[Host]) -> Host:
    """A new bare host whose port 6443 leads to those of these hosts' API servers that are ready."""
    host = lab.host(None)
    proxy_api_servers(host, host.address, hosts)
    return host


class ExternalEtcdCluster(Cluster):
    def __init__(self, first: Host, second: Host, balancer: Host) -> None:
        super().__init__(first)
        self.control_planes = [first, second]
        self.etcd_host = second
        self.load_balancer = balancer
        self.hosts = [first, second, balancer]
        self.endpoint = f"{balancer.address}:6443"


def kubeadm_made_external_etcd(lab: Lab) -> ExternalEtcdCluster:
    """Two control planes. The one "external" member is a static pod on the second, on kubeadm's paths."""
    first, second = lab.hosts(2)
    cluster = ExternalEtcdCluster(first, second, load_balancer(lab, [first, second]))
    _start_static_etcd(second)
    for path in ETCD_CLIENT_FILES.values():
        first.write(path, second.read(path), 0o600)

    documents = init_documents(
        first.address,
        DEFAULT_KUBERNETES,
        None,
        **CLUSTER_CONFIGURATION,
        controlPlaneEndpoint=cluster.endpoint,
        etcd={"external": {"endpoints": [f"https://{second.address}:2379"], **ETCD_CLIENT_FILES}},
    )
    documents[0]["certificateKey"] = key = secrets.token_hex(32)
    cluster.init(DEFAULT_KUBERNETES, documents)
    first.sh("kubeadm init phase upload-certs --upload-certs --config /root/init.yaml")

    # The standalone kubelet runs on until kubeadm restarts it, and etcd's container outlives that.
    second.sh(f"rm {STANDALONE_DROP_IN}; systemctl daemon-reload")
    cluster.join_by_hand(
        second,
        "--control-plane",
        f"--certificate-key={key}",
        f"--apiserver-advertise-address={second.address}",
        f"--ignore-preflight-errors={','.join(IGNORED_AT_JOIN)}",
    )
    return cluster


def _start_static_etcd(host: Host) -> None:
    host.load_control_plane_images()
    host.write("/root/etcd.yaml", as_yaml(init_documents(host.address, DEFAULT_KUBERNETES)))
    for phase in [*(f"certs {name}" for name in ETCD_CERTIFICATES), "etcd local"]:
        host.sh(f"kubeadm init phase {phase} --config /root/etcd.yaml")

    standalone = {
        "address": "127.0.0.1",
        "authentication": {"webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    host.write("/root/standalone-kubelet.yaml", as_yaml([KUBELET_ON_DISK | standalone]))
    command = "/usr/bin/kubelet --config=/root/standalone-kubelet.yaml"
    host.write(STANDALONE_DROP_IN, f"[Service]\nExecStart=\nExecStart={command}\n")
    host.sh("systemctl daemon-reload; systemctl restart kubelet")
    ask = "curl -sf --max-time 2 http://127.0.0.1:2381/health"
    wait_until(lambda: host.sh(ask, check=False), f"etcd on {host.name}")
