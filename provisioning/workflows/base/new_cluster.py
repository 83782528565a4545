"""Code shared by the workflows that build a control plane on blank hosts."""

from collections.abc import Iterator, Sequence

from controlplane.errors import Refusal
from nodes.models import Cluster, Node, NodeRole
from provisioning.engine.step import StepRef
from provisioning.engine.step_lists import each, on
from provisioning.state.layout import ClusterLayout
from provisioning.steps.api_server import virtual_ip
from provisioning.steps.base.binaries import downloadable
from provisioning.steps.base.context import Step
from provisioning.steps.base.preflight import Inspection, at
from provisioning.steps.cluster import creation, creation_preflight
from provisioning.steps.control_plane import join, preflight
from provisioning.steps.etcd import install
from provisioning.steps.kubeadm import join_preflight
from provisioning.steps.node.inventory import RecordPeer
from provisioning.steps.node.metadata import NodeMetadata
from provisioning.steps.node.readiness import NodeReady
from provisioning.steps.node.serving_certificate import ApproveServingCertificate
from provisioning.steps.site_scripts.points import AfterJoin, BeforeJoin
from provisioning.workflows.base.request import no_such_node
from provisioning.workflows.base.scope import JoiningHost, nodes_of
from provisioning.workflows.base.workflow import belongs_to_another_cluster


def etcd_hosts(names: Sequence[str], nodes: Sequence[Node]) -> list[Node]:
    """Return the nodes in `etcd_nodes`, and the requested nodes that have the role etcd."""
    by_name = Node.objects.in_bulk(names, field_name="name")
    if missing := [name for name in names if name not in by_name]:
        raise no_such_node(missing[0], field="params.etcd_nodes")
    named = [by_name[name] for name in names]
    return list(dict.fromkeys([*named, *(node for node in nodes if node.role == NodeRole.ETCD)]))


def require_usable(hosts: list[Node], cluster: Cluster) -> None:
    for node in hosts:
        node.require_not_retired()
        if belongs_to_another_cluster(node, cluster):
            raise Refusal(
                f"{node} already belongs to the cluster {node.cluster}.",
                f"Remove {node} from that cluster first, with `reset` or `etcd-remove`.",
                field="nodes",
            )
    if len({node.kubernetes_name for node in hosts}) < len(hosts):
        raise Refusal(
            "Two of these nodes have the same Kubernetes name.",
            "Give each node a different `kubernetes_name` in the inventory.",
            field="nodes",
        )


def inspections(
    planes: Sequence[JoiningHost], etcd: creation.NewEtcd, api_address: str, ignored: Sequence[str]
) -> Iterator[Inspection]:
    """`api_address` is the API's virtual IP, and `ignored` are kubeadm's preflight checks to ignore."""
    control_planes, members = nodes_of(planes), list(etcd.hosts)
    all_hosts = list(dict.fromkeys([*control_planes, *members]))
    for node in all_hosts:
        is_control_plane, is_member = node in control_planes, node in members
        yield at([node], creation_preflight.is_untouched(control_plane=is_control_plane, member=is_member))
    for host in planes:
        registration = host.registration(ignored)
        yield at(
            [host.node],
            *join_preflight.of_host(registration),
            preflight.host(registration, stacked=not members),
            virtual_ip.API.can_be_held(api_address),
        )
    binary = downloadable(install.EtcdProgram(etcd))
    yield at(members, install.host_is_suitable, virtual_ip.ETCD.can_be_held(etcd.virtual_ip), binary)
    yield at(all_hosts, creation_preflight.hosts_reach_each_other(all_hosts, members or control_planes))
    yield at(control_planes[:1], creation_preflight.virtual_ips_are_free(api_address))
    yield at(members[:1], creation_preflight.virtual_ips_are_free(etcd.virtual_ip))


def record_roles(
    control_planes: Sequence[Node], members: Sequence[Node], cluster_id: int | None
) -> list[Step]:
    etcd_only_hosts = [host for host in members if host not in control_planes]
    return [
        *each(control_planes, lambda: [RecordPeer(cluster=cluster_id, role=NodeRole.CONTROL_PLANE.value)]),
        *each(etcd_only_hosts, lambda: [RecordPeer(cluster=cluster_id, role=NodeRole.ETCD.value)]),
    ]


def finish_first(first: JoiningHost) -> list[Step]:
    labels = NodeMetadata("labels-and-taints", "Set the node's labels and taints", first.labels, first.taints)
    return on(first.node, [NodeReady(), ApproveServingCertificate(first.node.kubelet_args), labels])


def join_others(planes: Sequence[JoiningHost], layout: ClusterLayout, ignored: Sequence[str]) -> list[Step]:
    return [
        step
        for host in planes[1:]
        for step in on(host.node, join.steps(host.registration(ignored), layout, is_new_cluster=True))
    ]


def scripts_before_join(control_planes: Sequence[Node]) -> list[Step]:
    return each(control_planes, lambda: [BeforeJoin()])


def scripts_after_join(control_planes: Sequence[Node], init: StepRef) -> list[Step]:
    first, *others = control_planes
    return [*on(first, [AfterJoin(join=init)]), *each(others, lambda: [AfterJoin()])]
