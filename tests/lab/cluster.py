"""A plain kubeadm cluster, as a team might already have one."""

import json
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from . import network, openyurt
from .host import Host
from .system import wait_until

Object = dict[str, Any]

KUBEADM_API = "kubeadm.k8s.io/v1beta4"
PREPARE_NODE = "sysctl -qw net.ipv4.ip_forward=1; systemctl -q enable kubelet"
KUBELET_CONFIGURATION = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "oomScoreAdj": 0,  # a lab host may not lower it
    # Swap and disk are this machine's, and a collected image could not be pulled again.
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
}
# With what kubeadm would add, for a kubelet whose file it does not write.
KUBELET_ON_DISK = KUBELET_CONFIGURATION | {
    "cgroupDriver": "systemd",
    "staticPodPath": "/etc/kubernetes/manifests",
}

# For a ClusterConfiguration with several control planes. A leader that is starved of CPU has 20 s to renew
# its lease, not 10, and a dead one is still succeeded in about 30 s.
_PATIENT_ELECTION = [
    {"name": "leader-elect-lease-duration", "value": "25s"},
    {"name": "leader-elect-renew-deadline", "value": "20s"},
    {"name": "leader-elect-retry-period", "value": "2s"},
]
CLUSTER_CONFIGURATION = {
    "controllerManager": {"extraArgs": _PATIENT_ELECTION},
    "scheduler": {"extraArgs": _PATIENT_ELECTION},
    "dns": {"disabled": True},
    "proxy": {"disabled": True},
}


def init_documents(
    address: str, version: str, cloud_provider: str | None = None, **settings: object
) -> list[Object]:
    """`settings` replace whole keys of the ClusterConfiguration."""

    def arguments(values: dict[str, str]) -> list[Object]:
        return [{"name": name, "value": value} for name, value in values.items()]

    cloud = {"cloud-provider": cloud_provider} if cloud_provider else {}
    # A leader that is starved of CPU would lose its lease and exit.
    no_election = {"leader-elect": "false"}
    init = {
        "apiVersion": KUBEADM_API,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": address},
        # With a cloud provider, the kubelet reports only an address that it is given.
        "nodeRegistration": {"kubeletExtraArgs": arguments({**cloud, "node-ip": address} if cloud else {})},
    }
    cluster = {
        "apiVersion": KUBEADM_API,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{version}",
        "controlPlaneEndpoint": f"{address}:6443",
        "controllerManager": {"extraArgs": arguments({**no_election, **cloud})},
        "scheduler": {"extraArgs": arguments(no_election)},
        "etcd": {"local": {"extraArgs": arguments({"unsafe-no-fsync": "true"})}},
        "dns": {"disabled": True},  # the lab has no image for either
        "proxy": {"disabled": True},
    }
    return [init, cluster | settings, KUBELET_CONFIGURATION]


class Cluster:
    def __init__(self, control_plane: Host) -> None:
        self.control_plane = control_plane
        self.endpoint = f"{control_plane.address}:6443"

    @classmethod
    def create(cls, host: Host, version: str, cloud_provider: str | None = None) -> "Cluster":
        cluster = cls(host)
        cluster.init(version, init_documents(host.address, version, cloud_provider))
        return cluster

    def init(self, version: str, documents: list[Object], path: str = "/root/init.yaml") -> None:
        """Run `kubeadm init` with these documents, kept at `path`, until pods can start."""
        host = self.control_plane
        host.load_control_plane_images(version)
        host.write(path, as_yaml(documents))
        host.sh(f"{PREPARE_NODE}; kubeadm init --config {path}")
        # No pod can start until the controller manager has made these.
        wait_until(lambda: self.get("serviceaccount", "default"), "the default service account")
        wait_until(lambda: self.get("configmap", "kube-root-ca.crt"), "the CA's ConfigMap")
        self.wait_until_ready(host.name)

    def kubectl(self, *args: str, input: str | bytes | None = None, check: bool = True) -> str:
        """Run kubectl as the administrator, on the control-plane host."""
        command = shlex.join(["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", *args])
        return self.control_plane.sh(command, check=check, input=input)

    def get(self, kind: str, name: str | None = None, *args: str) -> Object | None:
        """One object, or None if it does not exist. Without a name, a list: see its "items"."""
        which = [name, "--ignore-not-found"] if name else []
        output = self.kubectl("get", kind, *which, "--output=json", *args)
        return json.loads(output) if output.strip() else None

    def apply(self, *objects: Object) -> None:
        self.kubectl("apply", "--filename=-", input=_as_list(objects))

    def delete(self, *objects: Object) -> None:
        self.kubectl("delete", "--ignore-not-found", "--filename=-", input=_as_list(objects))

    def wait_until_ready(self, node_name: str) -> None:
        def is_ready() -> bool:
            conditions = (self.get("node", node_name) or {}).get("status", {}).get("conditions", [])
            return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

        wait_until(is_ready, f"node {node_name} to be Ready")

    def join_by_hand(self, host: Host, *flags: str) -> None:
        """A plain `kubeadm join` until the node is Ready. It leaves no token behind."""
        join = self.control_plane.sh("kubeadm token create --ttl=10m --print-join-command").split()
        try:
            host.sh(f"{PREPARE_NODE}; {shlex.join([*join, *flags])}")
        finally:
            self.control_plane.sh(f"kubeadm token delete {join[join.index('--token') + 1]}")
        self.wait_until_ready(host.name)

    def install_openyurt(self) -> None:
        """Install what YurtHub needs. There is no yurt-manager, so nothing approves its certificate."""
        self.apply(openyurt.nodepool_crd(), *openyurt.hub_objects())
        wait_until(lambda: self.kubectl("get", "nodepools", "--output=json", check=False), "the NodePool API")

    def uninstall_openyurt(self) -> None:
        self.delete(openyurt.nodepool_crd(), *openyurt.hub_objects())

    def close_api_to_this_machine(self) -> AbstractContextManager[None]:
        """Lab hosts still get through."""
        return self.close_api_to(network.GATEWAY)

    @contextmanager
    def close_api_to(self, *addresses: str) -> Iterator[None]:
        """Drop their packets to port 6443, as a firewall would."""
        self.control_plane.sh(
            "nft --file -",
            input="add table inet lab_api\n"
            "add chain inet lab_api input { type filter hook input priority 0; }\n"
            f"add rule inet lab_api input ip saddr {{ {', '.join(addresses)} }} tcp dport 6443 drop\n",
        )
        try:
            yield
        finally:
            self.control_plane.sh("nft destroy table inet lab_api")


def as_yaml(documents: list[Object]) -> str:
    return "\n---\n".join(map(json.dumps, documents))


def _as_list(objects: tuple[Object, ...]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
