"""A cluster and hosts for the k3s stand-in."""

import json
from pathlib import Path

from .cluster import KUBELET_CONFIGURATION, Cluster, init_documents
from .host import Host
from .lab import Lab
from .settings import DEFAULT_KUBERNETES, FILES

K3S_STAND_IN = Path(__file__).resolve().with_name("k3s_stand_in.py")
K3S_VERSION = f"v{DEFAULT_KUBERNETES}+k3s1"
TLS = "/var/lib/rancher/k3s/server/tls"


def k3s_cluster(lab: Lab) -> Cluster:
    """As in k3s, one CA signs servers and another signs clients."""
    host = lab.host()
    new = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout client-ca.key -out client-ca.crt"
    host.sh(
        f"kubeadm init phase certs ca --kubernetes-version=v{DEFAULT_KUBERNETES}; mkdir -p {TLS}; cd {TLS}; "
        f"openssl req -x509 {new} -subj /CN=k3s-client-ca; "
        "cat client-ca.crt /etc/kubernetes/pki/ca.crt >/etc/kubernetes/pki/clients.crt"
    )
    clients = {"name": "client-ca-file", "value": "/etc/kubernetes/pki/clients.crt"}
    api_server = {"certSANs": ["127.0.0.1"], "extraArgs": [clients]}
    cluster = Cluster(host)
    cluster.init(DEFAULT_KUBERNETES, init_documents(host.address, DEFAULT_KUBERNETES, apiServer=api_server))
    host.write("/usr/local/bin/k3s", K3S_STAND_IN.read_bytes(), 0o755)
    host.sh((FILES / "k3s-server.sh").read_text())
    return cluster


def make_fit_for_k3s(host: Host) -> None:
    """Leave a default host with no Kubernetes in sight, but with what the real k3s has inside it."""
    # On cgroup v1, systemd takes a sandbox out of its devices cgroup, so a restarted containerd drops it.
    host.write("/opt/lab/kubelet.json", json.dumps(KUBELET_CONFIGURATION | {"cgroupDriver": "cgroupfs"}))
    host.sh("sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml")
    host.sh(
        "mkdir /usr/libexec/lab; mv /usr/bin/kubelet /usr/libexec/lab; "
        "rm -r /usr/bin/kubeadm /usr/lib/systemd/system/kubelet.service*; "
        "systemctl disable --now containerd lab-images; systemctl daemon-reload"
    )
