"""The pages of nodes and clusters, which show runs beside the inventory."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from controlplane.pages.lists import page_of
from nodes.models import Node, NodeState
from nodes.pages.kinds import CLUSTER, NODE
from nodes.pages.views import render_item, render_list
from provisioning.engine import locks
from provisioning.pages import offers
from provisioning.pages.queries import listed_runs
from provisioning.remote import pki

RECENT = 10
FACT_LABELS = {"os": "OS", "cpus": "CPUs", "memory_mib": "Memory (MiB)"}


@dataclass(frozen=True)
class Comparison:
    what: str
    desired: object
    observed: object
    differs: bool = False


@require_safe
def nodes(request: HttpRequest) -> HttpResponse:
    return render_list(request, NODE, workflows=offers.all_workflows())


@require_safe
def node(request: HttpRequest, name: str) -> HttpResponse:
    item = NODE.find(name)
    facts = [
        (FACT_LABELS.get(key) or key.replace("_id", " ID").replace("_", " "), value)
        for key, value in item.facts.items()
    ]
    return render_item(
        request,
        NODE,
        item,
        workflows=offers.fitting(item),
        busy_with=locks.holder(item),
        comparisons=_comparisons(item),
        facts=facts,
        runs=listed_runs().filter(node=item)[:RECENT],
    )


@require_safe
def cluster(request: HttpRequest, name: str) -> HttpResponse:
    item = CLUSTER.find(name)
    return render_item(
        request,
        CLUSTER,
        item,
        ca_hashes=pki.ca_hashes(item.ca_certificate) if item.ca_certificate else [],
        page=page_of(request, NODE.rows.filter(cluster=item).order_by("name")),
        members=item.etcd_members.select_related("node").order_by("name"),
        runs=listed_runs().filter(cluster=item, parent=None)[:RECENT],
    )


def _comparisons(node: Node) -> list[Comparison]:
    state = node.mode if node.cluster else NodeState.BARE
    version, kubelet = node.cluster.version if node.cluster else "", node.facts.get("kubelet", "")
    addresses = node.facts.get("addresses", [])
    lacks_ip = bool(node.node_ip and addresses) and not set(node.node_ip.split(",")) <= set(addresses)
    return [
        Comparison("State", state, node.state, node.state not in (state, NodeState.UNKNOWN)),
        Comparison("Ready", True if node.cluster else None, node.ready, node.ready is False),
        Comparison("Version", version, kubelet, bool(version and kubelet) and version != kubelet),
        Comparison("Node IP", node.node_ip or "automatic", addresses, lacks_ip),
    ]
