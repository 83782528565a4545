from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from django.forms.models import model_to_dict
from pydantic import BaseModel, Field

from controlplane.errors import Refusal
from nodes.models import Cluster, EtcdMember, Node
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import depending_on, each
from provisioning.errors import Failure, Unreachable
from provisioning.remote.etcd import Member
from provisioning.steps.api_server import readiness
from provisioning.steps.api_server.stop_start import StartControlPlane, StopControlPlane
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Preflight, at, is_reachable
from provisioning.steps.cluster.adopt import MEMBER_FIELDS
from provisioning.steps.etcd import after_restore, restore, topology
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.restoration import Restoration
from provisioning.steps.host import manifest_copies
from provisioning.workflows.base.etcd_members import (
    find_member,
    require_confirmed_snapshot,
    update_api_servers,
)
from provisioning.workflows.base.offers import Offer, Place, SnapshotRow
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Host, LayoutScope, control_planes, layout_of, nodes_of
from provisioning.workflows.base.targets import WholeCluster
from provisioning.workflows.base.workflow import Workflow


class RestoreParams(Params):
    snapshot: str = Field(max_length=160, description="The name of the snapshot to restore.")
    confirm: str = Field(
        max_length=320,
        description=(
            "Type the cluster's name to confirm that everything written after the snapshot will be lost."
        ),
    )
    without: list[str] = Field(
        [],
        max_length=20,
        description=(
            "The names of dead etcd members or control-plane nodes. The restore continues without them."
        ),
    )


class RestoredMember(BaseModel):
    member: Member
    setup: dict[str, Any]

    @classmethod
    def of(cls, row: EtcdMember) -> Self:
        return cls(member=Member(**model_to_dict(row, MEMBER_FIELDS)), setup=row.setup)


class LeftOut(BaseModel):
    urls: list[str]


class RestoreScope(LayoutScope, frozen=True):
    control_planes: list[Host]
    live_control_planes: list[Host]
    member_hosts: list[Host]
    members: dict[int, RestoredMember]  # by their hosts' ids
    left_out: LeftOut


class EtcdRestore(Workflow[RestoreParams, RestoreScope]):
    """Restore the cluster from an etcd snapshot, even if etcd has lost its quorum. The Kubernetes API is
    unavailable during the restore.
    """

    name = "etcd-restore"
    scope = RestoreScope
    destructive = True
    needs_kubeadm = True
    params = RestoreParams
    targets = WholeCluster()

    def make_scope(self, params: RestoreParams, nodes: list[Node], cluster: Cluster | None) -> RestoreScope:
        assert cluster
        require_confirmed_snapshot(cluster, params.snapshot, params.confirm)
        layout_of(cluster)  # refuses a cluster whose etcd has never been read
        all_control_planes = control_planes(cluster)
        control_plane_names = {node.name for node in all_control_planes}
        dead = [
            find_member(cluster, name, "params.without")
            for name in params.without
            if name not in control_plane_names or cluster.etcd_members.filter(node__name=name).exists()
        ]
        dead_names = {*params.without, *(member.node.name for member in dead if member.node)}
        voting = cluster.etcd_members.filter(is_learner=False).order_by("name")
        members = [member for member in voting if member not in dead]
        live_control_planes = [node for node in all_control_planes if node.name not in dead_names]
        if hostless := next((member for member in members if member.node is None), None):
            raise Refusal(
                f"Nodeyard does not know which host runs the etcd member {hostless}.",
                "Run `adopt` to find the host. If the member is dead, add it to `without`.",
                field="params.without",
            )
        if not (members and live_control_planes):
            raise Refusal(
                "The restore needs at least one etcd member and one control-plane node.",
                "Remove a live member or control-plane node from `without`. If all are lost, run `recover`.",
                field="params.without",
            )
        return RestoreScope.of(
            cluster,
            control_planes=Host.list_of(all_control_planes),
            live_control_planes=Host.list_of(live_control_planes),
            member_hosts=Host.list_of(member.node for member in members if member.node),
            members={member.node_id: RestoredMember.of(member) for member in members},
            left_out=LeftOut(urls=[url for member in dead for url in member.client_urls]),
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, SnapshotRow):
            yield Offer("Restore", {"snapshot": place.snapshot.name})

    def steps(self, params: RestoreParams, scope: RestoreScope, run: Run) -> list[Step]:
        members = nodes_of(scope.member_hosts)
        api_hosts = nodes_of(scope.live_control_planes)  # the control-plane nodes that are alive
        dead = [node for node in nodes_of(scope.control_planes) if node not in api_hosts]
        restoration = Restoration(
            params.snapshot,
            {host: one.member for host, one in scope.members.items()},
            {host: one.setup for host, one in scope.members.items()},
            scope.left_out.urls,
        )
        endpoints = update_api_servers(scope, restoration.surviving_endpoints, api_hosts)
        if_unreachable = (
            "Bring the host back online. If it is dead, add it to `without`. "
            "If all control-plane nodes are dead, run `recover`."
        )
        return [
            LockCluster(),
            Preflight(
                restoration.snapshot_fits,
                topology.control_planes_are(nodes_of(scope.control_planes)),
                restoration.all_members_are_known,
                at(dead, _has_no_api_server),
                at([*members, *api_hosts], is_reachable(if_unreachable)),
                at(api_hosts, manifest_copies.problems),
                at(members, restoration.member_can_be_restored, downloadable(restoration.etcdutl())),
            ),
            restore.ChooseRevision(),
            *each(members, lambda: [restoration.etcdutl(), restore.Unpack(restoration)]),
            *each(api_hosts, lambda: [StopControlPlane()]),
            *each(members, lambda: [restore.Swap(restoration)]),
            *each(members, lambda: [restore.StartMember(restoration)]),
            restore.IsRestored(restoration),
            *each(api_hosts, lambda: [StartControlPlane()]),
            *each(api_hosts, lambda: [readiness.ApiServerReady(StartControlPlane)]),
            *endpoints[:-1],
            *depending_on(restore.IsRestored, endpoints[-1:]),  # kubeadm-config comes from the snapshot
            *each(api_hosts, lambda: [after_restore.ControlPlaneReady(), after_restore.MarkControlPlane()]),
            after_restore.NodesReport(),
            RecordEtcd(always_runs=True),
        ]


def _has_no_api_server(ctx: Context) -> Iterator[Failure]:
    with suppress(Unreachable):
        if readiness.running_flags(ctx):
            yield Failure(
                f"{ctx.node} is listed in `without`, but its API server is still running.",
                f"Remove {ctx.node} from `without`.",
            )
