"""The pages of nodes, clusters and hardware, which combine the inventory with runs and drift."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, F, Prefetch, prefetch_related_objects
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_safe

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role, User
from controlplane.pages.lists import page_of
from nodes import k3s_tokens
from nodes.add_ons import OF_OPENYURT
from nodes.api.hardware import WORKFLOWS as TINKERBELL_WORKFLOWS
from nodes.disks import Disk
from nodes.hardware.models import Hardware
from nodes.models import Cluster, EtcdMember, Mode, Node, NodeRole, NodeState, cluster_secrets
from nodes.pages import etcd_drawing
from nodes.pages.hardware import MACHINE
from nodes.pages.inventory import render_item, render_list
from nodes.pages.kinds import CLUSTER, NODE
from provisioning.add_ons import desired as desired_add_ons
from provisioning.engine import locks
from provisioning.pages import diffs, maintenance, offers
from provisioning.pages.offers import ButtonFinder, button_finder
from provisioning.pages.queries import listed_runs, on_node, within_one_cluster, without_scheduled_checks
from provisioning.remote import pki
from provisioning.snapshots import store
from provisioning.snapshots.models import Snapshot
from provisioning.workflows.base.offers import (
    AddOnsSection,
    CertificatesSection,
    ClusterPage,
    DriftSection,
    EtcdSection,
    HardwarePage,
    MemberRow,
    NodePage,
    PoolsSection,
    SnapshotRow,
)

RECENT, MAX_DRIFT = 10, 20
MEMBERS = EtcdMember.objects.select_related("node").order_by(
    F("node__name").asc(nulls_last=True), "name", "member_id"
)
FACT_LABELS = {"os": "OS", "cpus": "CPUs", "memory_mib": "Memory (MiB)", "yurthub": "YurtHub"}


@dataclass(frozen=True)
class Comparison:
    what: str
    desired: object
    observed: object
    differs: bool = False
    seen_at: datetime | None = None
    note: str = ""


@require_safe
def nodes(request: HttpRequest) -> HttpResponseBase:
    return render_list(request, NODE, workflows=offers.for_selected_nodes())


@require_safe
def node(request: HttpRequest, name: str) -> HttpResponse:
    item = NODE.find(name, request.user)
    allowed = button_finder(item, request)
    facts = [
        (FACT_LABELS.get(key) or key.replace("_id", " ID").replace("_", " "), value)
        for key, value in item.facts.items()
    ]
    members = list(item.etcd_members.select_related("cluster__etcd").defer(*cluster_secrets("cluster__")))
    return render_item(
        request,
        NODE,
        item,
        offers=allowed(NodePage(item, has_etcd_member=bool(members))),
        members=[(one, allowed(MemberRow(one.cluster, one))) for one in members],
        busy_with=locks.holder(item),
        comparisons=_comparisons(item),
        facts=facts,
        calendar=maintenance.of_node(item),
        runs=on_node(visible(without_scheduled_checks(listed_runs()), request.user), name)[:RECENT],
        **_drift_and_certificates(item, allowed),
    )


@require_safe
def clusters(request: HttpRequest) -> HttpResponseBase:
    return render_list(request, CLUSTER, workflows=offers.for_selected_clusters())


@require_safe
def cluster(request: HttpRequest, name: str) -> HttpResponse:
    item = CLUSTER.find(name, request.user)
    allowed = button_finder(item, request)
    return render_item(
        request,
        CLUSTER,
        item,
        ca_hashes=_ca_hashes(item),
        private_cas=[one.subject.rfc4514_string() for one in pki.certificates(item.trusted_cas)],
        pools=_pools(item),
        pool_offers=allowed(PoolsSection(item)),
        page=page_of(request, NODE.rows.filter(cluster=item).order_by("name")),
        runs=within_one_cluster(without_scheduled_checks(listed_runs())).filter(cluster=item)[:RECENT],
        schedules=item.schedules.select_related("last_run").order_by("workflow"),
        **_drift_and_certificates(item, allowed),
        offers=allowed(ClusterPage(item)),
        calendars=maintenance.of_cluster(item),
        scripts=item.scripts.only("name", "cluster").order_by("name"),
        **_add_ons_context(item, allowed),
        **_etcd_context(request, item),
    )


@require_safe
def machines(request: HttpRequest) -> HttpResponseBase:
    return render_list(request, MACHINE, workflows=offers.for_selected_machines())


@require_safe
def machine(request: HttpRequest, name: str) -> HttpResponse:
    item = MACHINE.find(name, request.user)
    workflows = TINKERBELL_WORKFLOWS.filter(stack=item.stack_id, hardware_name=item.upstream_name)
    return render_item(
        request,
        MACHINE,
        item,
        offers=button_finder(item, request)(HardwarePage(item)),
        facts=item.known_facts,
        disks=_disks_with_tags(item),
        busy_with=locks.holder(item),
        duplicates=item.duplicates() if _is_global_viewer(request) else [],
        workflows=visible(workflows, request.user).order_by("-id")[:RECENT],
        runs=visible(listed_runs(), request.user).filter(hardware=item)[:RECENT],
    )


def _disks_with_tags(machine: Hardware) -> list[tuple[Disk, list[str]]]:
    disks = machine.known_facts.known_disks
    return [
        (
            disk,
            [
                *filter(
                    None, [disk.spared_as, "installed" * (disk.identity(disks) in machine.system_disks[-1:])]
                )
            ],
        )
        for disk in disks
    ]


def _is_global_viewer(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.has_role(Role.VIEWER)


def _ca_hashes(cluster: Cluster) -> list[str]:
    """Return the hashes of the cluster's CA, in the format that kubeadm or k3s uses to join a node."""
    if not cluster.ca_certificate:
        return []
    ca = cluster.ca_certificate
    return [k3s_tokens.ca_hash(ca)] if cluster.is_k3s else pki.ca_hashes(ca)


def _pools(cluster: Cluster) -> list[dict[str, object]]:
    counts = dict(cluster.nodes.exclude(mode=Mode.PLAIN).values_list("pool").annotate(Count("pk")).order_by())
    return [pool | {"nodes": counts.get(pool["name"], 0)} for pool in cluster.pools]


def _add_ons_context(cluster: Cluster, allowed: ButtonFinder) -> dict[str, object]:
    wanted = {one.name: one for one in desired_add_ons.of(cluster)}
    found = {one.name: one for one in cluster.installed_add_ons.defer("secrets").order_by("name")}
    section = AddOnsSection(
        cluster, bool(wanted), not found.keys().isdisjoint(OF_OPENYURT), sorted(found.keys() - wanted.keys())
    )
    pending = {one.name for one in desired_add_ons.pending(cluster)} if wanted else set()
    rows = [(wanted.get(name), found.get(name), name in pending) for name in wanted | found]
    return {"add_ons": rows, "add_on_offers": allowed(section)}


def _etcd_context(request: HttpRequest, cluster: Cluster) -> dict[str, object]:
    prefetch_related_objects([cluster], Prefetch("etcd_members", MEMBERS))
    etcd, members = getattr(cluster, "etcd", None), list(cluster.etcd_members.all())
    allowed = button_finder(cluster, request)
    snapshots = cluster.snapshots.defer("key").order_by("-id")
    return {
        "etcd": etcd,
        "quorum": etcd and etcd.quorum,
        "drawing": etcd_drawing.draw(etcd, members),
        "etcd_offers": allowed(EtcdSection(cluster)),
        "members": [(one, allowed(MemberRow(one.cluster, one))) for one in members],
        "snapshots": [(one, allowed(SnapshotRow(one.cluster, one))) for one in snapshots],
        "good_snapshot": Snapshot.good().filter(cluster=cluster).first(),
        "snapshots_are_local": store.is_on_own_disk(),
    }


def _drift_and_certificates(item: Node | Cluster, allowed: ButtonFinder) -> dict[str, object]:
    """Return an item's drift and certificates. For a cluster, include the most urgent ones of its nodes."""
    drift = item.drift.select_related("node").defer("node__facts").order_by("accepted", "node__name", "id")
    certificates = (
        item.certificates.select_related("node").defer("node__facts").order_by("expires_at", "name")
    )
    if isinstance(item, Cluster):
        certificates = certificates.exclude(due_at=None)
    return {
        "drift": [(one, list(diffs.lines(one.diff))) for one in drift[:MAX_DRIFT]],
        "drift_count": drift.filter(accepted=False).count(),
        "drift_offers": allowed(DriftSection(item)),
        "certificates": certificates[:RECENT] if isinstance(item, Cluster) else certificates,
        "certificate_offers": allowed(CertificatesSection(item)),
    }


def _comparisons(node: Node) -> list[Comparison]:
    state = node.mode if node.cluster else NodeState.BARE
    version = node.cluster.version if node.cluster else ""
    kubelet = node.kubelet_version or node.facts.get("kubelet", "")
    kubelet_at = node.ready_at if node.kubelet_version else node.seen_at
    addresses = node.facts.get("addresses", [])
    lacks_ip = bool(node.node_ip and addresses) and not set(node.node_ip.split(",")) <= set(addresses)
    note = "These are all of the host's addresses." if len(addresses) > 1 else ""
    node_ip = Comparison("Node IP", node.node_ip or "automatic", addresses, lacks_ip, node.facts_at, note)
    if node.role == NodeRole.ETCD:  # it belongs to a cluster, but is not a Kubernetes Node
        wanted, has_member = node.cluster is not None, node.etcd_members.exists()
        return [Comparison("etcd member", wanted, has_member, wanted != has_member), node_ip]
    return [
        Comparison("State", state, node.state, node.state not in (state, NodeState.UNKNOWN), node.seen_at),
        Comparison(
            "Ready",
            True if node.cluster else None,
            "unknown" if node.ready_error else node.ready,
            node.ready is False,
            node.ready_at,
            node.ready_error or node.ready_message,
        ),
        Comparison("Version", version, kubelet, bool(version and kubelet) and version != kubelet, kubelet_at),
        node_ip,
    ]
