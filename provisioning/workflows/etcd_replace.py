from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from controlplane.errors import Refusal
from nodes.models import Cluster, Layout, Mode, Node, NodeRole
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import on, only_if
from provisioning.state.hub_setup import HubSetup
from provisioning.steps.base.context import RunInputs, Step
from provisioning.steps.base.preflight import Preflight, at, is_reachable
from provisioning.steps.control_plane import join, preflight, reset
from provisioning.steps.distributions import KUBEADM
from provisioning.steps.etcd import member_changes
from provisioning.steps.etcd.members import RemoveMember
from provisioning.steps.etcd.quorum import KeepsQuorum
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.snapshots import PruneSnapshots, with_snapshot
from provisioning.steps.host import host_setup
from provisioning.steps.kubeadm import join_preflight
from provisioning.steps.node.inventory import RecordDeparture, RecordPeer
from provisioning.steps.openyurt import convert
from provisioning.steps.site_scripts.points import AfterJoin, BeforeJoin
from provisioning.workflows.base import hub_params
from provisioning.workflows.base.etcd_members import EtcdScope, find_member, update_api_servers
from provisioning.workflows.base.offers import MemberRow, Offer, Place
from provisioning.workflows.base.params import Params
from provisioning.workflows.base.scope import Host, JoiningHost, control_planes, layout_of, nodes_of
from provisioning.workflows.base.targets import OneNode
from provisioning.workflows.base.workflow import Workflow
from provisioning.workflows.join import JoinParams
from provisioning.workflows.reset import confirm_name


class ReplaceParams(Params):
    member: str = Field(
        max_length=320, description="The member to replace: its ID, its name, or the name of its node."
    )
    host_gone: bool = Field(
        False,
        description=(
            "For stacked etcd: the old control-plane node is permanently dead, "
            "so skip the steps on its host. This requires `confirm`."
        ),
    )
    confirm: str = Field("", max_length=320, description="Type the old node's name to confirm `host_gone`.")
    force: bool = Field(
        False,
        description=(
            "For stacked etcd: delete the old node's pods even if a disruption budget does not "
            "allow their eviction."
        ),
    )


class ReplaceScope(EtcdScope, frozen=True):
    # The new host, followed by the old host if they differ.
    nodes: list[JoiningHost]  # type: ignore[assignment]
    on_same_host: bool
    hub: HubSetup | None = None  # set if the new control-plane node of a stacked etcd is a cloud node


class EtcdReplace(Workflow[ReplaceParams, ReplaceScope]):
    """Replace a live or dead etcd member with a new member on this node. With stacked etcd, this resets the
    old control-plane node and joins the new one.
    """

    name = "etcd-replace"
    scope = ReplaceScope
    destructive = True
    needs_kubeadm = True
    params = ReplaceParams
    targets = OneNode("Replacement node", "The name of the node that will run the new member.")

    def make_scope(self, params: ReplaceParams, nodes: list[Node], cluster: Cluster | None) -> ReplaceScope:
        (new,) = nodes
        member = find_member(cluster, params.member)
        old, is_stacked = member.node, layout_of(cluster).is_stacked
        if other := new.etcd_members.exclude(pk=member.pk).first():
            raise Refusal(
                f"{new} already runs the etcd member {other}.",
                "Choose a node that runs no other member.",
                field="nodes",
            )
        fields: dict[str, Any]
        if not is_stacked:
            fields = {"control_planes": Host.list_of(control_planes(cluster))}
        elif old is None or old.role != NodeRole.CONTROL_PLANE or old == new:
            raise Refusal(
                f"The stacked member {member} can be replaced only if it runs on a control-plane "
                f"node other than {new}.",
                "Run `reset` on the member's control-plane node, or `etcd-remove` if it has none. "
                f"Then run `join` on {new} with `role` set to control-plane.",
                field="params.member",
            )
        else:
            confirm_name(params.host_gone, params.confirm, old)
            fields = {"hub": _hub_of(new, cluster)}
        same_host = bool(old and (old.address, old.port, old.via_id) == (new.address, new.port, new.via_id))
        hosts = JoiningHost.list_of([new, old] if old and old != new else [new])
        return ReplaceScope.of(
            cluster, nodes=hosts, member=member.member_id, on_same_host=same_host, **fields
        )

    def inputs(self, params: ReplaceParams, scope: ReplaceScope, run: Run) -> RunInputs:
        # A rollback resets the replacement node, whose machine is not dead.
        host_gone = params.host_gone and not run.rollback_of_id
        return replace(super().inputs(params, scope, run), host_gone=host_gone)

    def offers(self, place: Place) -> Iterator[Offer]:
        if not (isinstance(place, MemberRow) and place.layout):
            return
        if place.layout != Layout.STACKED or place.is_on_stacked_control_plane:
            yield Offer("Replace", {"member": place.member.member_id}, primary=True)

    def steps(self, params: ReplaceParams, scope: ReplaceScope, run: Run) -> list[Step]:
        replacement = _for_stacked(params, scope, run) if scope.is_stacked else _for_unstacked(scope, run)
        return [LockCluster(), *replacement, PruneSnapshots(), RecordEtcd(always_runs=True)]


def _for_unstacked(scope: ReplaceScope, run: Run) -> list[Step]:
    new, *old = nodes_of(scope.nodes)
    origin = member_changes.FromMembers(scope.etcd_virtual_ip, scope.member)
    leaving = member_changes.by_id(scope.member)
    endpoints = member_changes.wanted_endpoints(new, leaving)
    same_host = scope.on_same_host
    return [
        Preflight(
            *scope.inspections,
            member_changes.etcd_is_managed,
            member_changes.new_member_inspections(new, origin),
        ),
        KeepsQuorum(member_changes.change(new, leaving, on_same_host=same_host)),
        *member_changes.remove_first(scope.member, on_same_host=same_host),
        *member_changes.add(origin, run.cluster_id),
        *update_api_servers(scope, endpoints, nodes_of(scope.control_planes)),
        *with_snapshot(RemoveMember(leaving)),
        *(member_changes.clean_up(old[0], scope.member, uninstall=not same_host) if old else []),
    ]


def _for_stacked(params: ReplaceParams, scope: ReplaceScope, run: Run) -> list[Step]:
    new, old = nodes_of(scope.nodes)
    registration, layout, hub = scope.nodes[0].registration(), scope.cluster_layout, scope.hub
    options = {"force": params.force, "host_gone": params.host_gone}
    if_dead = f"If {old} is permanently dead, set `host_gone`, and set `confirm` to {old}."
    hub_settings = hub_params.desired(hub) if hub else {}
    return [
        Preflight(
            at(
                [old],
                *only_if(not params.host_gone, is_reachable(if_dead)),
                *reset.inspections(layout, **options),
            ),
            *join_preflight.inspections(registration),
            *preflight.for_join(registration, layout),
            *(convert.inspections_for(hub, KUBEADM) if hub else []),
        ),
        KeepsQuorum(member_changes.change(new, member_changes.by_id(scope.member), on_same_host=True)),
        *on(old, [*reset.steps(layout, **options), RecordDeparture(host_gone=params.host_gone)]),
        RecordPeer(cluster=run.cluster_id, role=NodeRole.CONTROL_PLANE.value, **hub_settings),
        BeforeJoin(),
        *host_setup.steps(control_plane=True),
        *join.steps(registration, layout),
        *(convert.steps_for(hub, KUBEADM) if hub else []),
        AfterJoin(),
    ]


def _hub_of(node: Node, cluster: Cluster | None) -> HubSetup | None:
    """Return the YurtHub settings of the replacement node, which joins in its own mode as with `join`."""
    if node.mode == Mode.EDGE:
        cause = f"{node} has the mode edge, but a control-plane node cannot be an edge node."
        raise Refusal(cause, "Change the node's `mode` to plain or cloud in the inventory.", field="nodes")
    if node.mode == Mode.PLAIN:
        return None
    given = JoinParams.model_validate({"mode": "cloud"})
    params = hub_params.completed(given, node, cluster, control_plane=True)
    return hub_params.setup_of(params, node.node_ip)
