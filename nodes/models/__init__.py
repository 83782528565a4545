"""The inventory's models. Editable fields hold the desired state, and the others the last observed state."""

from nodes.models.clusters import STANDARD_SCHEDULES, Cluster, Distribution, Drain, cluster_secrets
from nodes.models.etcd import MANAGED_ETCD_UNIT, EtcdCluster, EtcdMember, Layout
from nodes.models.hosts import (
    HAS_NODE,
    JOINED,
    Credential,
    CredentialCluster,
    HubClients,
    HubForm,
    HubIdentity,
    JumpHost,
    Mode,
    Node,
    NodeRole,
    NodeState,
    SshEndpoint,
)
from nodes.models.scripts import Point, Script
from nodes.models.secrets import Secret
from nodes.models.teams import Grant, Kubeconfig
from nodes.named import Named

__all__ = [
    "HAS_NODE",
    "JOINED",
    "MANAGED_ETCD_UNIT",
    "STANDARD_SCHEDULES",
    "Cluster",
    "Credential",
    "CredentialCluster",
    "Distribution",
    "Drain",
    "EtcdCluster",
    "EtcdMember",
    "Grant",
    "HubClients",
    "HubForm",
    "HubIdentity",
    "JumpHost",
    "Kubeconfig",
    "Layout",
    "Mode",
    "Named",
    "Node",
    "NodeRole",
    "NodeState",
    "Point",
    "Script",
    "Secret",
    "SshEndpoint",
    "cluster_secrets",
]
