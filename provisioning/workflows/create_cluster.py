from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial

from controlplane.errors import Conflict
from nodes import add_on_presets, desired, releases
from nodes.add_ons import POD_NETWORKS, AddOn
from nodes.manifests import parse_manifests
from nodes.models import Cluster, Layout, Mode, Node, NodeRole
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run, RunState
from provisioning.engine.rollback import Rollback
from provisioning.engine.step_lists import after, depending_on, each, on, once_on, only_if
from provisioning.errors import Failure
from provisioning.remote.etcd import url
from provisioning.state.blueprint import Blueprint
from provisioning.state.layout import ClusterLayout
from provisioning.steps.add_ons import install as add_on_install
from provisioning.steps.add_ons.status import Wanted
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.context import Context, RunInputs, Step
from provisioning.steps.base.preflight import Preflight, at
from provisioning.steps.cluster import creation, flannel, pod_network, teardown
from provisioning.steps.cluster.adopt import Adopt
from provisioning.steps.etcd import install
from provisioning.steps.etcd.recording import RecordEtcd
from provisioning.steps.host import host_setup
from provisioning.steps.node import verification
from provisioning.steps.openyurt.openyurt_settings import WarnIfStillPlain
from provisioning.steps.settings import control_plane
from provisioning.workflows.base import new_cluster
from provisioning.workflows.base.offers import ClusterPage, FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.scope import Host, JoiningHost, Scope, layout_of, nodes_of
from provisioning.workflows.base.targets import AllNodes
from provisioning.workflows.base.workflow import Workflow
from provisioning.workflows.create_cluster_params import CreateParams, conflicts, version_conflicts


class CreateScope(Scope, frozen=True):
    planes: list[JoiningHost]  # the control-plane nodes
    members: list[Host]  # the hosts of an etcd that is not stacked
    is_new: bool  # False if the cluster exists, and the run only completes it
    has_arguments: bool = False  # the inventory has arguments for the control plane's components


class CreateCluster(Workflow[CreateParams, CreateScope]):
    """Create a kubeadm cluster with these nodes as its control-plane nodes, and with stacked, colocated or
    external etcd.
    """

    name = "create-cluster"
    params = CreateParams
    scope = CreateScope
    targets = AllNodes("Control-plane nodes", "Node names, separated by spaces. Join the workers afterwards.")
    needs_kubeadm = True
    needs_adopted_cluster = False
    form = FormLayout(
        groups={
            "Network": ("pod_range", "service_range", "pod_network", "manifests"),
            "etcd": ("etcd_virtual_ip", "etcd_version", "etcd_args"),
        }
    )

    def with_defaults(self, params: CreateParams, node: Node, cluster: Cluster | None) -> CreateParams:
        assert cluster
        defaults = {
            "version": params.version or cluster.version or node.facts.get("kubeadm", ""),
            "cloud_provider": params.cloud_provider or cluster.cloud_provider,
        }
        return self.parse(params.model_dump() | defaults)

    def make_scope(self, params: CreateParams, nodes: list[Node], cluster: Cluster | None) -> CreateScope:
        assert cluster
        etcd_hosts = new_cluster.etcd_hosts(params.etcd_nodes, nodes)
        control_planes = [node for node in nodes if node not in etcd_hosts]
        for refusal in conflicts(params, len(control_planes), len(etcd_hosts)):
            raise refusal
        new_cluster.require_usable([*control_planes, *etcd_hosts], cluster)
        if cluster.endpoint:
            _require_same_cluster(params, cluster)
        members = {Layout.STACKED: [], Layout.COLOCATED: control_planes, Layout.EXTERNAL: etcd_hosts}
        return CreateScope(
            nodes=Host.list_of(dict.fromkeys([*nodes, *etcd_hosts])),
            planes=JoiningHost.list_of(control_planes),
            members=Host.list_of(members[Layout(params.layout)]),
            is_new=not cluster.endpoint,
            has_arguments=any(getattr(cluster, field) for field in desired.CONTROL_PLANE_ARGUMENTS),
        )

    def inputs(self, params: CreateParams, scope: CreateScope, run: Run) -> RunInputs:
        return replace(super().inputs(params, scope, run), blueprint=lambda _: _blueprint(params, scope))

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, ClusterPage) and not place.is_adopted:
            yield Offer("Create the cluster")
        elif isinstance(place, NodePage) and not (place.is_joined or place.has_etcd_member):
            node = place.subject
            has_existing_cluster = node.cluster and node.cluster.endpoint
            if node.role != NodeRole.ETCD and not has_existing_cluster:
                yield Offer("Create a cluster")

    def steps(self, params: CreateParams, scope: CreateScope, run: Run) -> list[Step]:
        control_planes, members = nodes_of(scope.planes), nodes_of(scope.members)
        first = control_planes[0]
        openyurt_nodes = nodes_of(host for host in scope.planes if host.mode != Mode.PLAIN)
        ignored = params.ignore_preflight_errors
        registration = scope.planes[0].registration(ignored)
        finish = [
            *new_cluster.finish_first(scope.planes[0]),
            *new_cluster.join_others(scope.planes, _layout(params), ignored),
        ]
        etcd = creation.NewEtcd(members, params.etcd_virtual_ip)
        init = creation.KubeadmInit(registration, etcd)
        validation = creation.ValidateConfiguration(init)
        settings = {"cloud_provider": params.cloud_provider, "virtual_ip": params.virtual_ip}
        return [
            LockCluster(),
            Preflight(
                partial(_version_suits, params),
                *new_cluster.inspections(scope.planes, etcd, params.virtual_ip, ignored),
                at([first], validation.problems),
                warning=lambda ctx: releases.untested_warning(ctx.version),
            ),
            *only_if(scope.is_new, creation.RecordCluster(**settings)),
            *new_cluster.record_roles(control_planes, members, run.cluster_id),
            *new_cluster.scripts_before_join(control_planes),
            *each(control_planes, lambda: host_setup.steps(control_plane=True)),
            *on(first, [validation]),
            *each(members, lambda: install.prepare(etcd)),
            *each(members, lambda: [*install.start(etcd), *virtual_ip.ETCD.steps(etcd.virtual_ip)]),
            *on(first, only_if(members, creation.EtcdResponds(etcd))),
            *on(first, virtual_ip.API.steps(params.virtual_ip)),
            once_on(first, init),
            *depending_on(init, only_if(scope.is_new, once_on(first, Adopt()))),
            *only_if(scope.is_new and scope.has_arguments, *after(init, on(first, control_plane.steps()))),
            *(once_on(first, step) for step in _network(params)),
            *depending_on(init, [*finish, RecordEtcd(required=True)]),
            *after(init, each(control_planes, lambda: verification.steps(params.verify))),
            *depending_on(init, new_cluster.scripts_after_join(control_planes, init)),
            *each(openyurt_nodes, lambda: [WarnIfStillPlain()]),
        ]

    def rollback(self, run: Run) -> Rollback:
        scope = CreateScope.load(run.scope)
        if run.state == RunState.SUCCEEDED or not scope.is_new:
            return Rollback(left=["A rollback does not remove a cluster that was created successfully."])
        if not run.changed:
            return Rollback()
        steps = teardown.steps(nodes_of(scope.planes), nodes_of(scope.members), stacked=not scope.members)
        return Rollback(list(steps), ["Not undone: the installed programs and the host settings."])


def _require_same_cluster(params: CreateParams, cluster: Cluster) -> None:
    """Refuse parameters that contradict the existing cluster, which the run could only complete."""
    remedy = "Use the parameters that it was created with, or add another cluster to the inventory."
    if (endpoint := _endpoint(params)) not in ("", cluster.endpoint):
        cause = f"Cluster {cluster} already exists, and its endpoint is not {endpoint}."
        raise Conflict(cause, remedy, field="cluster")
    if layout_of(cluster) != _layout(params):
        cause = f"Cluster {cluster} already exists, with a different etcd layout or different virtual IPs."
        raise Conflict(cause, remedy, field="cluster")


def _endpoint(params: CreateParams) -> str:
    return url(params.virtual_ip, 6443).removeprefix("https://") if params.virtual_ip else params.endpoint


def _layout(params: CreateParams) -> ClusterLayout:
    return ClusterLayout(params.layout, params.virtual_ip, params.etcd_virtual_ip)


def _blueprint(params: CreateParams, scope: CreateScope) -> Blueprint:
    settings = params.model_dump(include={field.name for field in fields(Blueprint)})
    settings["endpoint"] = _endpoint(params)
    return Blueprint(**settings, first_node_id=scope.planes[0].id)


def _network(params: CreateParams) -> list[Step]:
    ranges = params.pod_range.split(",")
    if params.pod_network in POD_NETWORKS:
        preset = AddOn.model_validate(add_on_presets.pod_network(params.pod_network, ranges))
        return add_on_install.steps([Wanted(preset, is_preset=True)])
    if params.pod_network == "flannel":
        return [flannel.Flannel(ranges)]
    return [pod_network.PodNetwork(parse_manifests(params.manifests))]


def _version_suits(params: CreateParams, ctx: Context) -> Iterator[Failure]:
    """Check the version again, because it may come from the first host's kubeadm."""
    for refusal in version_conflicts(params, ctx.version):
        yield Failure(refusal.cause, refusal.remedy)
