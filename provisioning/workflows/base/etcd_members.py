"""Code shared by the workflows that change etcd's members."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from django.db.models import Q

from controlplane.errors import Refusal
from nodes.models import Cluster, EtcdMember, Node
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.etcd import endpoints, member_changes
from provisioning.workflows.base.scope import Host, LayoutScope, control_planes, nodes_of


class EtcdScope(LayoutScope, frozen=True):
    control_planes: list[Host] = []
    member: str = ""  # the id of the member that the run removes or replaces

    @classmethod
    def for_hosts(cls, cluster: Cluster | None, hosts: Iterable[Node], **fields: Any) -> Self:
        """Return the scope of a run on these hosts that may also update every API server."""
        api_servers = Host.list_of(control_planes(cluster))
        return cls.of(cluster, control_planes=api_servers, nodes=Host.list_of(hosts), **fields)

    @property
    def inspections(self) -> list[Inspection]:
        return member_changes.inspections(self.cluster_layout, nodes_of(self.control_planes))


def update_api_servers(scope: LayoutScope, wanted: endpoints.Wanted, nodes: Sequence[Node]) -> list[Step]:
    """Return the steps that give the API servers a new list of etcd endpoints.

    There are none if the API servers use a virtual IP, or if each uses its own stacked member.
    """
    return [] if scope.etcd_virtual_ip or scope.is_stacked else endpoints.steps(nodes, wanted)


def find_member(cluster: Cluster | None, given: str, field: str = "params.member") -> EtcdMember:
    members = EtcdMember.objects.filter(cluster=cluster).select_related("node")
    for match in (Q(member_id=given), Q(node__name=given), Q(name=given)):
        if given and (member := members.filter(match).first()):
            return member
    known = ", ".join(map(str, members.order_by("name")))
    raise Refusal(
        f"Nodeyard knows no etcd member {given!r:.80} in this cluster.",
        f"Give the ID, the name or the node of one of these members: {known}. "
        "To refresh the list, run `etcd-health`.",
        field=field,
    )


def require_confirmed_snapshot(cluster: Cluster, snapshot: str, confirm: str) -> None:
    if confirm != cluster.name:
        raise Refusal(
            "Going back to a snapshot must be confirmed with the cluster's name.",
            f"Set `confirm` to {cluster}.",
            field="params.confirm",
        )
    if not cluster.snapshots.filter(name=snapshot).exists():
        raise Refusal(
            f"{cluster} has no snapshot named {snapshot!r:.160}.",
            "Choose a snapshot from the cluster's page, or from `nodeyard list snapshots`. "
            "To use another Nodeyard's file, run `nodeyard add-snapshot` first.",
            field="params.snapshot",
        )
