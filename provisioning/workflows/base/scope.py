"""A run's scope: the inventory data that its list of steps depends on, stored when the run is requested.

Every worker must build the same list, even if the inventory changes later. Field names are stored in runs, so
they must stay the same in every release.
"""

from collections.abc import Iterable
from typing import Any, Self, TypeVar

import pydantic

from controlplane.accounts.models import Role
from controlplane.errors import Refusal
from nodes.models import JOINED, Cluster, EtcdCluster, Mode, Node, NodeRole
from provisioning.state.layout import ClusterLayout
from provisioning.state.registration import Registration
from provisioning.steps.site_scripts.points import ScriptVersion
from provisioning.workflows.base.shared_reads import shared


class Host(pydantic.BaseModel, frozen=True):
    id: int
    name: str

    @classmethod
    def list_of(cls, nodes: Iterable[Node]) -> list[Self]:
        return [cls.model_validate(node, from_attributes=True) for node in nodes]

    @property
    def node(self) -> Node:
        """An unsaved Node with only the id and the name. Steps can be placed on it even after a deletion."""
        return Node(pk=self.id, name=self.name)


class JoiningHost(Host, frozen=True):
    """A host that the run joins, with the settings that it had in the inventory."""

    labels: dict[str, str] = {}
    taints: list[str] = []
    node_ip: str = ""
    provider_id: str = ""
    kubelet_args: dict[str, str] = {}
    mode: str = Mode.PLAIN.value

    def registration(self, ignore_preflight_errors: Iterable[str] = ()) -> Registration:
        settings = self.model_dump(exclude={"id", "name", "mode"})
        return Registration(**settings, ignore_preflight_errors=list(ignore_preflight_errors))


def nodes_of(hosts: Iterable[Host]) -> list[Node]:
    return [host.node for host in hosts]


class Scope(pydantic.BaseModel, frozen=True, extra="forbid"):
    """The base class of scopes. The caller needs a role on every host in a field that is a list of hosts."""

    # These are locked when the run is requested. All other hosts are locked together with the cluster.
    nodes: list[Host] = []
    scripts: list[ScriptVersion] = []  # filled in when the run is created

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return cls.model_validate({name: stored[name] for name in stored.keys() & cls.model_fields.keys()})

    @classmethod
    def hosts_in(cls, stored: dict[str, Any]) -> list[Host]:
        names = (name for name, field in cls.model_fields.items() if field.annotation in HOST_LISTS)
        return [Host.model_validate(host) for name in names for host in stored.get(name, ())]

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    @property
    def goes_first(self) -> bool:
        """Whether this run goes before the rest of its batch. Such runs go one at a time and must succeed."""
        return False

    @property
    def needed_role(self) -> Role:
        return Role.OPERATOR

    @property
    def needs_global_role(self) -> bool:
        return False


HOST_LISTS = (list[Host], list[JoiningHost])
S = TypeVar("S", bound=Scope)


class LayoutScope(Scope, frozen=True):
    """The scope of a run that may change a control-plane node or etcd."""

    layout: str = ""  # empty in a run that changes neither, such as a worker's join
    virtual_ip: str = ""
    etcd_virtual_ip: str = ""

    @classmethod
    def of(cls, cluster: Cluster | None, **fields: Any) -> Self:
        layout = layout_of(cluster)
        return cls(
            layout=layout.etcd, virtual_ip=layout.virtual_ip, etcd_virtual_ip=layout.etcd_virtual_ip, **fields
        )

    @property
    def cluster_layout(self) -> ClusterLayout:
        return ClusterLayout(self.layout, self.virtual_ip, self.etcd_virtual_ip)

    @property
    def is_stacked(self) -> bool:
        return self.cluster_layout.is_stacked


@shared
def layout_of(cluster: Cluster | None) -> ClusterLayout:
    etcd = EtcdCluster.objects.filter(cluster=cluster).first()
    if cluster is None or etcd is None:
        raise Refusal(
            f"Nodeyard does not know the etcd layout of {cluster} yet.",
            "Run `etcd-health` on the cluster first.",
            field="cluster",
        )
    return ClusterLayout(etcd.layout, cluster.virtual_ip, etcd.virtual_ip)


@shared
def control_planes(cluster: Cluster | None) -> list[Node]:
    assert cluster
    return list(cluster.nodes.filter(role=NodeRole.CONTROL_PLANE, state__in=JOINED).order_by("name"))
