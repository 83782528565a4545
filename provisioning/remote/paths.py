"""Paths of files and folders on managed hosts."""

PKI = "/etc/kubernetes/pki"
CA_CERTIFICATE = f"{PKI}/ca.crt"
CA_KEY = f"{PKI}/ca.key"
ADMIN_KUBECONFIG = "/etc/kubernetes/admin.conf"
MANIFESTS = "/etc/kubernetes/manifests"
API_SERVER_MANIFEST = f"{MANIFESTS}/kube-apiserver.yaml"
CONTROL_PLANE_MANIFESTS = tuple(
    f"{MANIFESTS}/kube-{part}.yaml" for part in ("apiserver", "controller-manager", "scheduler")
)
ETCD_MANIFEST = f"{MANIFESTS}/etcd.yaml"
HELD_MANIFESTS = "/etc/kubernetes/held-manifests"  # static pods that an etcd restore has stopped
HELD_API_SERVER_MANIFEST = f"{HELD_MANIFESTS}/kube-apiserver.yaml"
# Marks an unfinished kubeadm command. kubelet.conf appears long before a control-plane node is complete.
UNFINISHED = "/etc/kubernetes/.kubeadm-unfinished"
STACKED_ETCD_DATA = "/var/lib/etcd"
STACKED_ETCD_PKI = f"{PKI}/etcd"
STACKED_ETCD_CA, STACKED_ETCD_CA_KEY = f"{STACKED_ETCD_PKI}/ca.crt", f"{STACKED_ETCD_PKI}/ca.key"
STACKED_CLIENT_FILES = (STACKED_ETCD_CA, *(f"{PKI}/apiserver-etcd-client.{end}" for end in ("crt", "key")))
STANDBY_ETCD_MANIFEST = "/etc/kubernetes/etcd-standby.yaml"  # exists only while `etcd-migrate` runs
# The API server has separate copies of the etcd client files, so that a reset can delete them.
ETCD_CLIENT_FOLDER = f"{PKI}/external-etcd"
ETCD_CLIENT_FILES = tuple(f"{ETCD_CLIENT_FOLDER}/{name}" for name in ("ca.crt", "client.crt", "client.key"))
SELINUX_CONFIG, SELINUX_ENFORCE = "/etc/selinux/config", "/sys/fs/selinux/enforce"

# The etcd that Nodeyard installs. These paths avoid those of kubeadm and of a distribution's etcd package.
ETCD_FOLDER = "/etc/etcd-member"
ETCD_SETTINGS = f"{ETCD_FOLDER}/etcd.env"
ETCD_CA, ETCD_CA_KEY = f"{ETCD_FOLDER}/pki/ca.crt", f"{ETCD_FOLDER}/pki/ca.key"
ETCD_CERTIFICATE, ETCD_KEY = f"{ETCD_FOLDER}/pki/member.crt", f"{ETCD_FOLDER}/pki/member.key"
ETCD_DATA = "/var/lib/etcd-member"
ETCD_UNIT = "/etc/systemd/system/etcd-member.service"
# SELinux runs a service unconfined only if its program is in a `bin` folder.
ETCD_HOME = "/opt/etcd-member"
ETCD_PROGRAMS = f"{ETCD_HOME}/bin"
FORMER_ETCD_PROGRAMS = "/usr/local/lib/etcd-member"  # hosts keep the former paths until `repair` moves them
# Keeps a static etcd pod that Nodeyard did not install running between a reset and the next join.
ETCD_KUBELET_UNIT = "/etc/systemd/system/etcd-kubelet.service"
ETCD_KUBELET_CONFIG = "/etc/kubernetes/etcd-kubelet.json"

KUBELET_FOLDER = "/var/lib/kubelet"
KUBELET_KUBECONFIG = "/etc/kubernetes/kubelet.conf"
BOOTSTRAP_KUBECONFIG = "/etc/kubernetes/bootstrap-kubelet.conf"
KUBELET_CONFIG = f"{KUBELET_FOLDER}/config.yaml"
KUBESPRAY_KUBELET_CONFIG = "/etc/kubernetes/kubelet-config.yaml"
KUBELET_FLAGS = f"{KUBELET_FOLDER}/kubeadm-flags.env"
KUBELET_CERTIFICATE = f"{KUBELET_FOLDER}/pki/kubelet-client-current.pem"
KUBELET_SERVING_CERTIFICATE = f"{KUBELET_FOLDER}/pki/kubelet-server-current.pem"
KUBELET_SELF_SIGNED = f"{KUBELET_FOLDER}/pki/kubelet.crt"
KUBELET_INSTANCE_CONFIG = f"{KUBELET_FOLDER}/instance-config.yaml"
KUBELET_EXTRA_FLAGS = ("/etc/default/kubelet", "/etc/sysconfig/kubelet")
KUBELET_UNIT = "/etc/systemd/system/kubelet.service"
KUBELET_DROP_IN = f"{KUBELET_UNIT}.d/10-kubeadm.conf"

KUBELET_CONFIG_FOLDER = "/etc/kubernetes/kubelet.conf.d"  # kubeadm leaves this alone in an upgrade
KUBELET_CONFIG_DROP_IN = f"{KUBELET_CONFIG_FOLDER}/50-nodeyard.conf"
KUBELET_SWAP_DROP_IN = f"{KUBELET_UNIT}.d/20-nodeyard-swap.conf"
FSTAB = "/etc/fstab"

MARKS = "/var/lib/nodeyard/marks"  # each file names the run that last performed a one-time action

LOCAL_PROGRAMS = "/usr/local/bin"
CNI_PLUGINS = "/opt/cni/bin"
CNI_NETWORKS = "/etc/cni/net.d"
CONTAINERD_UNIT = "/etc/systemd/system/containerd.service"
CONTAINERD_REGISTRIES = "/etc/containerd/certs.d"
CRIO_SOCKET = "unix:///var/run/crio/crio.sock"
CRIO_OWN_REGISTRIES = "/etc/containers/registries.conf"
CRIO_REGISTRIES = f"{CRIO_OWN_REGISTRIES}.d/90-nodeyard.conf"
PROXY_SETTINGS = "/etc/nodeyard/proxy.env"
DEBIAN_CAS = "/usr/local/share/ca-certificates/nodeyard.crt"
RHEL_CAS = "/etc/pki/ca-trust/source/anchors/nodeyard.crt"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
CONTAINERD_SOCKET = "unix:///run/containerd/containerd.sock"
MODULES = "/etc/modules-load.d/nodeyard.conf"
SYSCTLS = "/etc/sysctl.d/90-nodeyard.conf"
IPV6_SYSCTLS = "/etc/sysctl.d/90-nodeyard-ipv6.conf"
ROUTES = "/proc/net/route"
RESOLV_CONF = "/etc/resolv.conf"
SYSTEMD_RESOLV_CONF = "/run/systemd/resolve/resolv.conf"

# OpenYurt's node-servant uses the same paths, so that either tool can undo the other's work.
HUB_BINARY = "/usr/local/bin/yurthub"
KEPT_HUB_BINARY = "/usr/local/bin/.yurthub.previous"  # exists only while a run replaces the program
HUB_UNIT = "/etc/systemd/system/yurthub.service"
HUB_DROP_IN = f"{HUB_UNIT}.d/10-yurthub.conf"
HUB_FOLDER = "/var/lib/yurthub"
HUB_CERTIFICATE = f"{HUB_FOLDER}/pki/yurthub-server-current.pem"
HUB_CLIENT_CERTIFICATE = f"{HUB_FOLDER}/pki/yurthub-current.pem"
HUB_CA = f"{HUB_FOLDER}/pki/ca.crt"
HUB_OWN_KUBECONFIG = f"{HUB_FOLDER}/yurthub.conf"
HUB_BOOTSTRAP = f"{HUB_FOLDER}/bootstrap-hub.conf"
HUB_CACHE = "/etc/kubernetes/cache"
HUB_KUBECONFIG = "/var/lib/openyurt/kubelet.conf"
HUB_MANIFESTS = (f"{MANIFESTS}/yurthub.yaml", f"{MANIFESTS}/yurt-hub.yaml")

K3S_BINARY = f"{LOCAL_PROGRAMS}/k3s"
K3S_DATA = "/var/lib/rancher/k3s"
K3S_ADMIN_KUBECONFIG = "/etc/rancher/k3s/k3s.yaml"
K3S_CONFIG = "/etc/rancher/k3s/config.yaml"
K3S_DROP_INS = f"{K3S_CONFIG}.d"
K3S_JOIN_CONFIG = f"{K3S_DROP_INS}/90-nodeyard.yaml"
K3S_HUB_CONFIG = f"{K3S_DROP_INS}/zz-yurthub.yaml"
K3S_TOKEN = "/etc/rancher/k3s/nodeyard-token"
K3S_REGISTRIES = "/etc/rancher/k3s/registries.yaml"
K3S_NODE_PASSWORD = "/etc/rancher/node/password"
K3S_AGENT_UNIT = "/etc/systemd/system/k3s-agent.service"
K3S_AGENT_ENVIRONMENT = (f"{K3S_AGENT_UNIT}.env", "/etc/default/k3s-agent", "/etc/sysconfig/k3s-agent")
# This script and these units keep YurtHub's copy of the k3s agent's certificate up to date.
K3S_COPY_SCRIPT = "/etc/nodeyard/yurthub-k3s.sh"
K3S_COPY_UNITS = ("/etc/systemd/system/yurthub-k3s.path", "/etc/systemd/system/yurthub-k3s.service")


def proxy_drop_in(unit: str) -> str:
    return f"/etc/systemd/system/{unit}.service.d/90-nodeyard-proxy.conf"


def virtual_ip_files(service: str) -> tuple[str, str, str]:
    """Return the paths of keepalived's configuration, health check and unit, for "api" or "etcd"."""
    unit = f"/etc/systemd/system/{service}-virtual-ip.service"
    check = f"/usr/libexec/keepalived/nodeyard-{service}-check.sh"  # SELinux allows no other folder
    return f"/etc/virtual-ip/{service}.conf", check, unit


def former_virtual_ip_check(service: str) -> str:
    return f"/etc/virtual-ip/{service}-check.sh"
