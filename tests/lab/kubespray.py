"""A cluster with Kubespray's paths, units and names, made without Ansible."""

from string import Template

import yaml

from .cluster import CLUSTER_CONFIGURATION, KUBELET_ON_DISK, Cluster, init_documents
from .haproxy import proxy_api_servers
from .host import Host
from .lab import Lab
from .settings import DEFAULT_KUBERNETES, FILES

CERTIFICATES = "/etc/kubernetes/ssl"
ETCD_CERTIFICATES = "/etc/ssl/etcd/ssl"
ENCRYPTION = f"{CERTIFICATES}/secrets_encryption.yaml"
# Only the node's own file has these. The cluster's kubelet-config does not.
KUBELET_SETTINGS = {
    "nodeStatusUpdateFrequency": "10s",
    "authentication": {
        "anonymous": {"enabled": False},
        "webhook": {"enabled": True},
        "x509": {"clientCAFile": f"{CERTIFICATES}/ca.crt"},
    },
    "authorization": {"mode": "Webhook"},
    "containerLogMaxFiles": 5,
    "containerRuntimeEndpoint": "unix:///var/run/containerd/containerd.sock",
    "maxPods": 120,
    "podPidsLimit": -1,
    "readOnlyPort": 0,
    "clusterDomain": "cluster.local",
    "clusterDNS": ["169.254.25.10"],
    "rotateCertificates": True,
    "kubeReserved": {"cpu": "100m", "memory": "256Mi"},
    "resolvConf": "/etc/resolv.conf",
    "eventRecordQPS": 50,
    "maxParallelImagePulls": 1,
}


class KubesprayCluster(Cluster):
    def __init__(self, control_plane: Host, worker: Host, etcd_host: Host) -> None:
        super().__init__(control_plane)
        self.worker = worker
        self.etcd_host = etcd_host
        self.hosts = list(dict.fromkeys([control_plane, worker, etcd_host]))


def kubespray_like(lab: Lab, etcd_apart: bool = False, version: str = DEFAULT_KUBERNETES) -> KubesprayCluster:
    """One control plane and one worker. etcd is on the first, or `etcd_apart` on a host that is no Node."""
    control_plane, worker = lab.hosts(2, version)
    cluster = KubesprayCluster(control_plane, worker, lab.host(None) if etcd_apart else control_plane)
    external = _start_etcd(cluster.etcd_host, client=control_plane)
    for host in (control_plane, worker):
        _lay_out_node(host)
    control_plane.write(ENCRYPTION, _file("secrets_encryption.yaml", control_plane), 0o640)

    documents = init_documents(
        control_plane.address,
        version,
        clusterName="cluster.local",
        certificatesDir=CERTIFICATES,
        apiServer={
            "certSANs": ["localhost", "127.0.0.1"],
            "extraArgs": [{"name": "encryption-provider-config", "value": ENCRYPTION}],
        },
        **{name: CLUSTER_CONFIGURATION[name] for name in ("controllerManager", "scheduler")},
        etcd={"external": external},
    )
    cluster.init(version, documents, "/etc/kubernetes/kubeadm-config.yaml")
    _point_at(control_plane, "127.0.0.1", "admin", "kubelet", "controller-manager", "scheduler")

    proxy_api_servers(worker, "127.0.0.1", [control_plane])
    cluster.join_by_hand(worker)
    _point_at(worker, "localhost", "kubelet")
    # The lab runs no kube-proxy here, but workflows read its settings.
    local = "clusters:\n- name: default\n  cluster:\n    server: https://127.0.0.1:6443\n"
    settings = "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n"
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "data": {"config.conf": settings, "kubeconfig.conf": local},
    }
    cluster.apply(config_map | {"metadata": {"name": "kube-proxy", "namespace": "kube-system"}})
    return cluster


def _file(name: str, host: Host, **values: str) -> str:
    text = (FILES / "kubespray" / name).read_text()
    return Template(text).safe_substitute(values, name=host.name, address=host.address)


def _start_etcd(host: Host, client: Host) -> dict[str, object]:
    """Returns the `etcd.external` by which `client` reaches it."""
    host.sh(_file("etcd-certificates.sh", host, client=client.name))
    host.write("/etc/etcd.env", _file("etcd.env", host), 0o640)
    host.write("/etc/systemd/system/etcd.service", _file("etcd.service", host))
    host.sh(
        "mv /usr/bin/etcd /usr/bin/etcdctl /usr/bin/etcdutl /usr/local/bin/\n"
        "install -d -o etcd -g etcd -m 700 /var/lib/etcd\n"
        "systemctl daemon-reload; systemctl -q enable --now etcd"
    )
    files = {
        "caFile": f"{ETCD_CERTIFICATES}/ca.pem",
        "certFile": f"{ETCD_CERTIFICATES}/node-{client.name}.pem",
        "keyFile": f"{ETCD_CERTIFICATES}/node-{client.name}-key.pem",
    }
    if client is not host:
        for path in files.values():
            client.write(path, host.read(path), 0o640)
    return {"endpoints": [f"https://{host.address}:2379"], **files}


def _lay_out_node(host: Host) -> None:
    host.sh(
        "mv /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl /usr/local/bin/\n"
        "rm -r /usr/lib/systemd/system/kubelet.service /usr/lib/systemd/system/kubelet.service.d\n"
        f"mkdir -p {CERTIFICATES} /etc/kubernetes/manifests; ln -s {CERTIFICATES} /etc/kubernetes/pki"
    )
    settings = KUBELET_ON_DISK | KUBELET_SETTINGS
    host.write("/etc/kubernetes/kubelet-config.yaml", yaml.safe_dump(settings), 0o600)
    host.write("/etc/kubernetes/kubelet.env", _file("kubelet.env", host), 0o600)
    host.write("/etc/systemd/system/kubelet.service", _file("kubelet.service", host))
    host.sh("systemctl daemon-reload")


def _point_at(host: Host, server: str, *kubeconfigs: str) -> None:
    files = " ".join(f"/etc/kubernetes/{name}.conf" for name in kubeconfigs)
    host.sh(f"sed -i 's|server: .*|server: https://{server}:6443|' {files}; systemctl restart kubelet")
