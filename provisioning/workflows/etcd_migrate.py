from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from controlplane.errors import Refusal
from nodes.models import Cluster, EtcdMember, Layout, Node, NodeRole
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import each, on, only_if, until
from provisioning.state import membership
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.etcd import install, member_changes
from provisioning.steps.etcd.member_setup import MemberSetup
from provisioning.steps.etcd.members import RemoveMember
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import PruneSnapshots, with_snapshot
from provisioning.steps.migration import api_servers, leftovers, pods, preflight, switch
from provisioning.steps.migration.migration import Begin, Current, Draw, Finish, FromAnyMember, Migration
from provisioning.steps.node.trial_pod import DeleteTestPod
from provisioning.workflows.base import new_cluster
from provisioning.workflows.base.etcd_members import EtcdScope
from provisioning.workflows.base.offers import EtcdSection, Offer, Place, known_layout
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Host, control_planes, layout_of, nodes_of
from provisioning.workflows.base.targets import WholeCluster
from provisioning.workflows.base.workflow import Workflow


class MigrateParams(Params):
    layout: Literal["stacked", "colocated", "external"] = Field(
        description=(
            "Where etcd runs afterwards: `stacked` in kubeadm's static pods, `colocated` as a systemd "
            "service on the control-plane nodes, or `external` on the hosts in `etcd_nodes`."
        )
    )
    etcd_nodes: list[str] = Field(
        [],
        title="etcd nodes",
        max_length=7,
        description="All hosts that run etcd in the `external` layout, including any that already do.",
    )

    def named_nodes(self) -> list[str]:
        return self.etcd_nodes


class KnownMember(BaseModel):
    member_id: str
    setup: dict[str, Any]


class MigrateScope(EtcdScope, frozen=True):
    new_hosts: list[Host]  # of the members afterwards
    member_hosts: list[Host]  # of the members now
    members: list[KnownMember]  # in the same order
    was_mixed: bool


class EtcdMigrate(Workflow[MigrateParams, MigrateScope]):
    """Move a running cluster's etcd to another layout, member by member. This also turns members that kubeadm
    made as static pods into services, whose files no reset deletes.
    """

    name = "etcd-migrate"
    params = MigrateParams
    scope = MigrateScope
    destructive = disruptive = needs_kubeadm = True
    targets = WholeCluster()

    def make_scope(self, params: MigrateParams, nodes: list[Node], cluster: Cluster | None) -> MigrateScope:
        assert cluster
        layout_of(cluster)  # refuses a cluster whose etcd has never been read
        dedicated = _dedicated_hosts(params, cluster)
        members = list(cluster.etcd_members.select_related("node").order_by("is_leader", "name"))
        return MigrateScope.for_hosts(
            cluster,
            dedicated,
            new_hosts=Host.list_of(dedicated or control_planes(cluster)),
            member_hosts=Host.list_of(map(_host_of, members)),
            members=[KnownMember(member_id=one.member_id, setup=one.setup) for one in members],
            was_mixed=bool(cluster.etcd.migrating_to),
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, EtcdSection) and known_layout(place.subject):
            yield Offer("Change the layout")

    def steps(self, params: MigrateParams, scope: MigrateScope, run: Run) -> list[Step]:
        current = [
            Current(one.member_id, host.node, MemberSetup(**one.setup))
            for one, host in zip(scope.members, scope.member_hosts, strict=True)
        ]
        move = Migration(params.layout, nodes_of(scope.control_planes), nodes_of(scope.new_hosts), current)
        origin, begin = FromAnyMember(move), Begin(move.layout)
        is_there = move.layout == scope.layout and not (
            move.added or move.switched or move.leaving or scope.was_mixed
        )
        if is_there:
            return [LockCluster(), Draw(move), RecordEtcd(required=True)]
        to_layout = _to_stacked if move.is_stacked else _to_services
        return [
            LockCluster(),
            *until(begin, [Preflight(*preflight.inspections(move, origin))]),
            Draw(move),
            *with_snapshot(begin),
            *(
                step
                for one in move.leaving
                for step in on(one.host, member_changes.remove_if_dead(one.member_id))
            ),
            *to_layout(origin, run.cluster_id, bool(scope.etcd_virtual_ip)),
            api_servers.StoreLayout(origin),
            *(step for one in move.leaving for step in _remove(one)),
            *each(_with_former_keys(move), lambda: [leftovers.DeleteKeys(stacked=move.is_stacked)]),
            Finish(move),
            PruneSnapshots(),
            RecordEtcd(always_runs=True),
        ]


def _to_services(origin: FromAnyMember, cluster_id: int | None, has_virtual_ip: bool) -> list[Step]:
    """The API servers first learn of all members, so that none of them waits while one member restarts."""
    move = origin.migration
    steps = each(move.added, lambda: member_changes.add(origin, cluster_id, takes_snapshot=False))
    steps += each(
        move.control_planes, lambda: [api_servers.ClientFiles(origin), api_servers.PointApiServer(origin)]
    )
    steps += each(only_if(has_virtual_ip, *move.hosts), lambda: [virtual_ip.Release(virtual_ip.ETCD)])
    for member in move.switched:
        service = [*install.prepare(origin), install.configure(origin)]
        steps += on(
            member.host,
            [
                *service,
                *switch.steps(member.member_id, member.setup, switch.SERVICE),
                leftovers.DeleteStandbyManifest(),
            ],
        )
    return steps


def _to_stacked(origin: FromAnyMember, cluster_id: int | None, has_virtual_ip: bool) -> list[Step]:
    """An API server keeps all its members until its own runs as a pod. But a pod cannot hold a virtual IP."""
    move = origin.migration
    steps = each(move.hosts, lambda: [pods.Certificates(origin)]) + each(move.added, lambda: pods.add(origin))
    switched = [one.host for one in move.switched]
    steps += each(switched, lambda: [pods.StandbyManifest(origin), pods.ImageRuns(), DeleteTestPod()])
    pointing = each(move.control_planes, lambda: [api_servers.PointApiServer(origin)])
    steps += only_if(has_virtual_ip, *pointing)
    for member in move.switched:
        release = only_if(has_virtual_ip, virtual_ip.Release(virtual_ip.ETCD))
        steps += on(member.host, [*release, *switch.steps(member.member_id, switch.SERVICE, pods.STACKED)])
    steps += only_if(not has_virtual_ip, *pointing)
    return steps + each(move.control_planes, lambda: [leftovers.UninstallService()])


def _remove(member: Current) -> list[Step]:
    is_service = member.setup.is_managed
    removal = [
        RemoveMember(member_changes.by_id(member.member_id)),
        *only_if(not is_service, pods.RemovePod(member.setup)),
    ]
    return [
        *on(member.host, removal),
        *member_changes.clean_up(member.host, member.member_id, uninstall=is_service),
    ]


def _with_former_keys(move: Migration) -> list[Node]:
    with_pods = [one.host for one in move.current if one.setup.manifest and not move.is_stacked]
    return list(dict.fromkeys([*move.control_planes, *with_pods]))


def _dedicated_hosts(params: MigrateParams, cluster: Cluster) -> list[Node]:
    hosts = new_cluster.etcd_hosts(params.etcd_nodes, [])
    if (params.layout == Layout.EXTERNAL) != bool(hosts):
        raise Refusal(
            "The external layout needs dedicated etcd hosts, and the other layouts cannot use them.",
            "Set `layout` to external and name all of its hosts in `etcd_nodes`, or do neither.",
            field="params.etcd_nodes",
        )
    for host in (one for one in hosts if one.is_member or one.role == NodeRole.CONTROL_PLANE):
        cause = f"{host} is a Kubernetes node, so it cannot be a dedicated etcd host."
        raise Refusal(cause, "Choose other hosts, or the layout colocated.", field="params.etcd_nodes")
    new_cluster.require_usable(hosts, cluster)
    return hosts


def _host_of(member: EtcdMember) -> Node:
    if member.node is None or not member.setup:
        cause = f"Nodeyard does not know where and how the etcd member {member} runs."
        raise Refusal(cause, "Run `adopt`. If the member is dead, run `etcd-remove`.", field="cluster")
    if not (member.is_managed or member.setup.get("manifest")):
        cause = f"Another installer manages the etcd member {member}."
        raise Refusal(cause, membership.take_over(member.node), field="cluster")
    return member.node
