"""Real Linux hosts and kubeadm clusters on one machine. The manual is docs/lab.md."""

from .cluster import CLUSTER_CONFIGURATION, KUBELET_CONFIGURATION, Cluster
from .etcd_release import ETCD_VERSION
from .host import Host
from .lab import Lab, build
from .mirror import Mirror
from .openyurt import STAND_IN
from .releases import binaries
from .settings import APT_PACKAGES, DEFAULT_KUBERNETES, PAUSE_IMAGE, why_unavailable
from .system import LabError, wait_until

__all__ = [
    "APT_PACKAGES",
    "CLUSTER_CONFIGURATION",
    "DEFAULT_KUBERNETES",
    "ETCD_VERSION",
    "KUBELET_CONFIGURATION",
    "PAUSE_IMAGE",
    "STAND_IN",
    "Cluster",
    "Host",
    "Lab",
    "LabError",
    "Mirror",
    "binaries",
    "build",
    "wait_until",
    "why_unavailable",
]
