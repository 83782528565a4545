from collections.abc import Iterator
from dataclasses import replace

from nodes.models import Cluster, Mode, Node
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.rollback import Rollback
from provisioning.engine.step_lists import after, depending_on, each, on, once_on, only_if, until
from provisioning.recovery.request import RecoverParams, RecoverScope, scope_for
from provisioning.recovery.workers import StartReconnect, WorkersAreBack
from provisioning.remote import etcd, paths
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.context import RunInputs, Step
from provisioning.steps.base.files import Absent
from provisioning.steps.base.preflight import Preflight, as_planned, at
from provisioning.steps.cluster import creation, teardown
from provisioning.steps.cluster.adopt import Adopt
from provisioning.steps.etcd import install
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.etcd.restoration import etcdutl_for
from provisioning.steps.etcd.restore import ChooseRevision
from provisioning.steps.host import host_setup
from provisioning.steps.node import verification
from provisioning.steps.openyurt.openyurt_settings import WarnIfStillPlain
from provisioning.steps.recovery import hosts, preflight, restored_cluster
from provisioning.steps.recovery.source import ReadSnapshot, Recovery, snapshot_of
from provisioning.steps.settings.control_plane import ComponentsRun
from provisioning.steps.settings.endpoint import RestartKubeProxy
from provisioning.workflows.base import new_cluster
from provisioning.workflows.base.offers import FormLayout, Offer, Place, SnapshotRow
from provisioning.workflows.base.scope import nodes_of
from provisioning.workflows.base.targets import AllNodes
from provisioning.workflows.base.workflow import Workflow

HAS_DATA = f"DirAvailable-{paths.STACKED_ETCD_DATA.replace('/', '-')}"


class Recover(Workflow[RecoverParams, RecoverScope]):
    """Rebuild a cluster whose control-plane nodes are all lost, from a snapshot and on blank hosts. The
    workers keep their pods, and are moved to the new endpoint if there is one.
    """

    name = "recover"
    params = RecoverParams
    scope = RecoverScope
    targets = AllNodes("New control-plane nodes", "The names of blank hosts, separated by spaces.")
    destructive = needs_kubeadm = True
    needs_adopted_cluster = False
    resumable_after = ("repair",)
    form = FormLayout(groups={"etcd": ("layout", "etcd_nodes")})

    def make_scope(self, params: RecoverParams, nodes: list[Node], cluster: Cluster | None) -> RecoverScope:
        assert cluster
        return scope_for(params, nodes, cluster)

    def inputs(self, params: RecoverParams, scope: RecoverScope, run: Run) -> RunInputs:
        usual, blueprint = super().inputs(params, scope, run), _recovery(params, scope).blueprint
        return replace(usual, blueprint=blueprint, cluster_edits={"endpoint": "", "version": ""})

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, SnapshotRow):
            yield Offer("Recover", {"snapshot": place.snapshot.name})

    def steps(self, params: RecoverParams, scope: RecoverScope, run: Run) -> list[Step]:
        recovery, planes, old = _recovery(params, scope), nodes_of(scope.planes), nodes_of(scope.old_hosts)
        first, members, ignored = planes[0], nodes_of(scope.members), params.ignore_preflight_errors
        new_etcd = hosts.RecoveredEtcd(members, "")
        init = creation.KubeadmInit(scope.planes[0].registration([*ignored, HAS_DATA]), new_etcd)
        validation, forget = creation.ValidateConfiguration(init), hosts.ForgetControlPlane(scope.virtual_ip)
        inspections = [
            preflight.snapshot_suffices,
            *new_cluster.inspections(scope.planes, new_etcd, scope.virtual_ip, ignored),
            at(planes, preflight.has_mounted_paths),
            at([first], preflight.endpoint_is_usable(recovery), validation.problems),
            at(members or [first], downloadable(etcdutl_for(snapshot_of))),
        ]
        evictions = restored_cluster.AllowEvictions()
        running = ComponentsRun(evictions, "controllers-run", "Wait for the controller manager to restart")
        return [
            LockCluster(),
            ReadSnapshot(),
            once_on(first, preflight.OldHostsAreGone(recovery, old, nodes_of(scope.nodes))),
            *until(forget, [Preflight(*map(as_planned, inspections))]),
            ChooseRevision(asks_members=False),
            forget,
            *each(old, lambda: [hosts.Retire()]),
            *new_cluster.record_roles(planes, members, run.cluster_id),
            *new_cluster.scripts_before_join(planes),
            *each(planes, lambda: host_setup.steps(control_plane=True)),
            *on(first, [validation, hosts.WriteSavedFiles(is_first=True, stacked=not members)]),
            *_etcd(new_etcd, first),
            *on(first, virtual_ip.API.steps(scope.virtual_ip)),
            once_on(first, init),
            *on(first, [restored_cluster.PublishEndpoint(), restored_cluster.DeleteOldNodes(old)]),
            *depending_on(init, [once_on(first, Adopt(only_own_node=not scope.adopts_workers))]),
            StartReconnect(adopts_workers=scope.adopts_workers),
            *depending_on(
                init, [*on(first, [RestartKubeProxy()]), *new_cluster.finish_first(scope.planes[0])]
            ),
            *each(planes[1:], lambda: [hosts.WriteSavedFiles(is_first=False, stacked=False)]),
            *depending_on(init, new_cluster.join_others(scope.planes, scope.cluster_layout, ignored)),
            WorkersAreBack(),
            *depending_on(init, [*on(first, [evictions, running]), RecordEtcd(required=True)]),
            *after(init, each(planes, lambda: verification.steps(params.verify))),
            *depending_on(init, new_cluster.scripts_after_join(planes, init)),
            *each(
                nodes_of(one for one in scope.planes if one.mode != Mode.PLAIN), lambda: [WarnIfStillPlain()]
            ),
        ]

    def rollback(self, run: Run) -> Rollback:
        scope = RecoverScope.load(run.scope)
        changed = run.steps.filter(changed=True)
        if changed.filter(name__in=(StartReconnect.name, Adopt.name)).exists():
            return Rollback(left=["The recovered control plane is in use. Resume the run to finish it."])
        if not run.changed:
            return Rollback()
        planes, members = nodes_of(scope.planes), nodes_of(scope.members)
        data = Absent(
            "delete-restored-data", "Delete the restored data", [f"{paths.STACKED_ETCD_DATA}/member"]
        )
        steps = [
            *teardown.reset_hosts(planes, members, stacked=not members),
            *on(planes[0], only_if(not members, data)),
            *each(nodes_of(scope.nodes), lambda: [teardown.RecordFreeNode()]),
        ]
        left = "Not undone: the programs, the host settings, and the snapshot's files outside the PKI."
        return Rollback(list(steps), [left])


def _recovery(params: RecoverParams, scope: RecoverScope) -> Recovery:
    endpoint = (
        etcd.url(scope.virtual_ip, 6443).removeprefix("https://") if scope.virtual_ip else params.endpoint
    )
    return Recovery(
        nodes_of(scope.planes), scope.is_stacked, endpoint, scope.old_endpoint, scope.old_addresses
    )


def _etcd(new_etcd: creation.NewEtcd, first: Node) -> list[Step]:
    """Stacked members after the first are added by their joins. Other members all start from the snapshot."""
    members = new_etcd.hosts
    if not members:
        return on(first, [etcdutl_for(snapshot_of), hosts.LoadSnapshot([first], paths.STACKED_ETCD_DATA)])
    return [
        *each(members, lambda: [*install.prepare(new_etcd), install.configure(new_etcd)]),
        *each(members, lambda: [etcdutl_for(snapshot_of), hosts.LoadSnapshot(members, paths.ETCD_DATA)]),
        *each(members, lambda: [install.service()]),
        *on(first, [creation.EtcdResponds(new_etcd)]),
    ]
