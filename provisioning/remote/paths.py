"""Where things are on a host."""

CA_CERTIFICATE = "/etc/kubernetes/pki/ca.crt"
ADMIN_KUBECONFIG = "/etc/kubernetes/admin.conf"
MANIFESTS = "/etc/kubernetes/manifests"
API_SERVER_MANIFEST = f"{MANIFESTS}/kube-apiserver.yaml"

KUBELET_FOLDER = "/var/lib/kubelet"
KUBELET_KUBECONFIG = "/etc/kubernetes/kubelet.conf"
BOOTSTRAP_KUBECONFIG = "/etc/kubernetes/bootstrap-kubelet.conf"
KUBELET_FLAGS = f"{KUBELET_FOLDER}/kubeadm-flags.env"
KUBELET_CERTIFICATE = f"{KUBELET_FOLDER}/pki/kubelet-client-current.pem"
KUBELET_EXTRA_FLAGS = ("/etc/default/kubelet", "/etc/sysconfig/kubelet")
KUBELET_UNIT = "/etc/systemd/system/kubelet.service"
KUBELET_DROP_IN = f"{KUBELET_UNIT}.d/10-kubeadm.conf"

CONTAINERD_CONFIG = "/etc/containerd/config.toml"
CONTAINERD_SOCKET = "unix:///run/containerd/containerd.sock"
MODULES = "/etc/modules-load.d/nodeyard.conf"
SYSCTLS = "/etc/sysctl.d/90-nodeyard.conf"
IP_FORWARD = "/proc/sys/net/ipv4/ip_forward"

# The same as upstream's node-servant uses, so that either tool can undo the other's work.
HUB_BINARY = "/usr/local/bin/yurthub"
HUB_UNIT = "/etc/systemd/system/yurthub.service"
HUB_DROP_IN = f"{HUB_UNIT}.d/10-yurthub.conf"
HUB_FOLDER = "/var/lib/yurthub"
HUB_CERTIFICATE = f"{HUB_FOLDER}/pki/yurthub-server-current.pem"
HUB_CACHE = "/etc/kubernetes/cache"
HUB_KUBECONFIG = "/var/lib/openyurt/kubelet.conf"
HUB_MANIFESTS = (f"{MANIFESTS}/yurthub.yaml", f"{MANIFESTS}/yurt-hub.yaml")
