"""The places where pages show a workflow's buttons.

A button is only a suggestion. The workflow's own checks decide whether it can run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodes.hardware.models import Hardware
from nodes.models import JOINED, Cluster, Credential, EtcdMember, Layout, Node, NodeRole, Script
from nodes.models.hosts import is_live
from provisioning.snapshots.models import Snapshot

Subject = Node | Cluster | Hardware | Credential


@dataclass(frozen=True)
class Offer:
    """A button that opens the workflow's form, with these parameters filled in."""

    label: str
    params: Mapping[str, str] = field(default_factory=dict)
    primary: bool = False  # comes before the other buttons in its place
    subject: Subject | None = None  # what the workflow runs on, if that is not the place's subject


@dataclass(frozen=True)
class FormLayout:
    """How a workflow's form arranges its parameters. Parameters that are not named here are collapsed."""

    in_view: Sequence[str] = ()  # always visible; by default the first four parameters
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    cluster_help: str = "Optional."  # shown if the workflow needs no cluster


def known_layout(cluster: Cluster | None) -> str:
    """Return the layout of the cluster's etcd, or an empty string if that has never been read."""
    return cluster.etcd.layout if cluster and hasattr(cluster, "etcd") else ""


@dataclass(frozen=True)
class Place:
    """A part of a page that has buttons for workflows."""

    subject: Subject


@dataclass(frozen=True)
class NodePage(Place):
    subject: Node
    has_etcd_member: bool

    @property
    def is_joined(self) -> bool:
        return self.subject.state in JOINED

    @property
    def is_control_plane(self) -> bool:
        return self.subject.role == NodeRole.CONTROL_PLANE

    @property
    def is_k3s_server(self) -> bool:
        return self.is_control_plane and bool(self.subject.cluster and self.subject.cluster.is_k3s)

    @property
    def is_managed_node(self) -> bool:
        """Whether Nodeyard may join, convert and reset this host."""
        return self.subject.role != NodeRole.ETCD and not self.is_k3s_server

    @property
    def is_in_service(self) -> bool:
        return bool(self.subject.cluster and (self.is_joined or self.has_etcd_member))

    @property
    def is_managed_member(self) -> bool:
        """Whether Nodeyard may change this host, and last saw it as a Node of its cluster."""
        return self.is_managed_node and self.subject.is_member

    @property
    def role_param(self) -> dict[str, str]:
        return {"role": NodeRole.CONTROL_PLANE} if self.is_control_plane else {}


@dataclass(frozen=True)
class ClusterPage(Place):
    subject: Cluster

    @property
    def is_adopted(self) -> bool:
        """Whether the cluster has been adopted or created, so that its API server is known."""
        return bool(self.subject.endpoint)

    @property
    def is_adopted_kubeadm(self) -> bool:
        return self.is_adopted and not self.subject.is_k3s


@dataclass(frozen=True)
class HardwarePage(Place):
    subject: Hardware

    @property
    def is_available(self) -> bool:
        return not (self.subject.taken_by or self.subject.deleted_upstream_at or self.subject.is_pending)

    @property
    def runs_live_node(self) -> bool:
        return bool(self.subject.node and is_live(self.subject.node))


@dataclass(frozen=True)
class CredentialPage(Place):
    subject: Credential


@dataclass(frozen=True)
class ScriptPage(Place):
    subject: Cluster
    script: Script


@dataclass(frozen=True)
class DriftSection(Place):
    subject: Node | Cluster


@dataclass(frozen=True)
class CertificatesSection(Place):
    subject: Node | Cluster


@dataclass(frozen=True)
class PoolsSection(Place):
    subject: Cluster


@dataclass(frozen=True)
class AddOnsSection(Place):
    subject: Cluster
    has_add_ons: bool
    has_openyurt_charts: bool
    unlisted: Sequence[str]  # installed, but no longer wanted


@dataclass(frozen=True)
class EtcdSection(Place):
    subject: Cluster


@dataclass(frozen=True)
class SnapshotRow(Place):
    subject: Cluster
    snapshot: Snapshot


@dataclass(frozen=True)
class MemberRow(Place):
    subject: Cluster
    member: EtcdMember

    @property
    def layout(self) -> str:
        return known_layout(self.subject)

    @property
    def is_on_stacked_control_plane(self) -> bool:
        node = self.member.node
        return self.layout == Layout.STACKED and node is not None and node.role == NodeRole.CONTROL_PLANE

    @property
    def is_removed_by_reset(self) -> bool:
        return self.is_on_stacked_control_plane and not self.member.is_learner
