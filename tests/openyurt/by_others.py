"""Nodes as OpenYurt's older tools left them, laid out by hand."""

import json

from tests.lab import wait_until
from tests.support import witness
from tests.support.witness import EDGE_LABEL, FLAGS, FRAGMENT, POOL_LABEL

DROP_IN = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"
STUB, KUBECONFIG = "/var/lib/openyurt/kubelet.conf", "/etc/kubernetes/kubelet.conf"
BOOTSTRAP_FLAG = b"--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf"
POOL = "old-site"
STUB_TEXT = """\
apiVersion: v1
kind: Config
clusters:
- name: default-cluster
  cluster:
    server: http://127.0.0.1:10261
contexts:
- name: default-context
  context: {cluster: default-cluster, namespace: default, user: default-auth}
current-context: default-context
"""


def as_yurtctl(host):
    text = host.read(DROP_IN)
    host.write(f"{DROP_IN}.bk", text)
    host.write(DROP_IN, text.replace(BOOTSTRAP_FLAG, b"").replace(KUBECONFIG.encode(), STUB.encode()))
    host.write(STUB, STUB_TEXT)


def as_node_servant(host):
    host.write(FLAGS, host.read(FLAGS).removesuffix(b'"\n') + FRAGMENT + b'"\n')
    host.write(STUB, STUB_TEXT)


def as_yurtadm_join(host):
    """Its kubelet has never had a certificate."""
    host.sh("systemctl stop kubelet; rm /var/lib/kubelet/pki/kubelet-client-*")
    host.write(KUBECONFIG, STUB_TEXT, 0o755)
    host.write(DROP_IN, host.read(DROP_IN).replace(BOOTSTRAP_FLAG + b" ", b""))
    own = f" --node-labels={EDGE_LABEL}=true,{POOL_LABEL}={POOL} --rotate-certificates=false".encode()
    host.write(FLAGS, host.read(FLAGS).removesuffix(b'"\n') + own + b'"\n')


# By the name that `probe` gives each: how it is wired, and the name of the hub's manifest.
WIRINGS = {
    "drop-in": (as_yurtctl, "yurt-hub.yaml"),
    "flags": (as_node_servant, "yurthub.yaml"),
    "kubeconfig": (as_yurtadm_join, "yurthub.yaml"),
}


def convert(site, host, wiring):
    wire, manifest = WIRINGS[wiring]
    cluster = site.cluster
    token = cluster.control_plane.sh("kubeadm token create --ttl=10m").strip()
    ca = host.sh("base64 -w0 /etc/kubernetes/pki/ca.crt")
    direct = f"https://{cluster.endpoint}\n    certificate-authority-data: {ca}"
    user = f"users:\n- name: default-auth\n  user:\n    token: {token}\n"
    host.write(
        "/var/lib/yurthub/bootstrap-hub.conf", STUB_TEXT.replace("http://127.0.0.1:10261", direct) + user
    )
    host.write(f"/etc/kubernetes/manifests/{manifest}", json.dumps(_static_pod(site, host)))
    site.approve_until(lambda: host.sh("curl -s localhost:10267/v1/readyz || true") == "OK", "the old hub")
    cluster.control_plane.sh(f"kubeadm token delete {token}")
    host.sh("rm /var/lib/yurthub/bootstrap-hub.conf")

    wire(host)
    host.sh("systemctl daemon-reload; systemctl restart kubelet")
    metadata = {"name": POOL}
    pool = {"apiVersion": "apps.openyurt.io/v1beta1", "kind": "NodePool", "metadata": metadata}
    cluster.apply(pool | {"spec": {"type": "Edge"}})
    as_node = (f"--as=system:node:{host.name}", "--as-group=system:nodes")
    cluster.kubectl("label", "node", host.name, f"{EDGE_LABEL}=true", f"{POOL_LABEL}={POOL}", *as_node)
    wait_until(
        lambda: host.sh("ss -Htnp dst 127.0.0.1:10261 | grep kubelet || true"), "the kubelet at the hub"
    )
    return witness.start_pod(cluster, host, "pod")


def _static_pod(site, host):
    flags = {
        "server-addr": f"https://{site.cluster.endpoint}",
        "node-name": host.name,
        "nodepool-name": POOL,
        "bootstrap-file": "/var/lib/yurthub/bootstrap-hub.conf",
        "working-mode": "edge",
        "enable-dummy-if": "false",
    }
    folders = {"hub-dir": "/var/lib/yurthub", "kubernetes": "/etc/kubernetes"}
    container = {
        "name": "yurt-hub",
        "image": site.image,
        "command": ["yurthub", *(f"--{name}={value}" for name, value in flags.items())],
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in folders.items()],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "yurt-hub", "namespace": "kube-system", "labels": {"k8s-app": "yurt-hub"}},
        "spec": {"hostNetwork": True, "containers": [container], "volumes": volumes},
    }
