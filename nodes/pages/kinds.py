"""The kinds of item in the inventory. Each gets the same list, add, edit and delete pages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import django_filters as filters
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from nodes import actions
from nodes.models import Cluster, Credential, JumpHost, Node, NodeRole, NodeState, cluster_secrets
from nodes.pages import forms


class ByName(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", label="Name")


class EndpointFilters(filters.FilterSet):
    q = filters.CharFilter(method="search", label="Name or address")

    def search(self, rows: QuerySet[Any], _: str, text: str) -> QuerySet[Any]:
        return rows.filter(Q(name__icontains=text) | Q(address__icontains=text))


class NodeFilters(EndpointFilters):
    cluster = filters.ModelChoiceFilter(
        label="Cluster",
        queryset=Cluster.objects.only("name").order_by("name"),
        to_field_name="name",
        empty_label="Any",
    )
    state = filters.ChoiceFilter(label="State", choices=NodeState.choices, empty_label="Any")
    role = filters.ChoiceFilter(label="Role", choices=NodeRole.choices, empty_label="Any")


@dataclass(frozen=True)
class Kind:
    slug: str  # in addresses, route names and template names
    rows: QuerySet[Any]
    form: type[forms.ItemForm]
    filters: type[filters.FilterSet]
    about: str
    writes: Any = actions  # the module whose `create`, `update` and `delete` its pages call
    on_edit: str = "This changes only the inventory. Hosts are changed by workflows."
    on_delete: str = (
        "Nodeyard forgets it. Nothing is done to any host or cluster, and the audit keeps its history."
    )
    added: Callable[[HttpRequest, "Kind", Any], HttpResponse] | None = None  # instead of its own page

    @property
    def noun(self) -> str:
        return "machine" if self.slug == "hardware" else self.slug.replace("-", " ")

    @property
    def plural(self) -> str:
        return self.slug if self.slug == "hardware" else f"{self.slug}s"

    @property
    def title(self) -> str:
        return self.plural.replace("-", " ").capitalize()

    def find(self, name: str) -> Any:
        return get_object_or_404(self.rows.model, name=name)

    def url(self, page: str, *name: str) -> str:
        return reverse(f"{self.slug}:{page}", args=name)


def _endpoints(rows: QuerySet[Any]) -> QuerySet[Any]:
    return rows.select_related("credential", "via").defer(*(f"credential__{name}" for name in forms.SECRETS))


CREDENTIAL = Kind(
    "credential",
    Credential.objects.defer(*forms.SECRETS).annotate(node_count=Count("node")),
    forms.CredentialForm,
    ByName,
    "SSH accounts. Their secrets are stored encrypted and never shown again.",
)
JUMP_HOST = Kind(
    "jump-host",
    _endpoints(JumpHost.objects.all()),
    forms.JumpHostForm,
    EndpointFilters,
    "Bastions through which nodes are reached.",
)
CLUSTER = Kind(
    "cluster",
    Cluster.objects.select_related("etcd")
    .prefetch_related("etcd_members")
    .defer(*cluster_secrets())
    .annotate(
        node_count=Count("nodes", filter=Q(nodes__role__in=[NodeRole.WORKER, NodeRole.CONTROL_PLANE])),
        ready_count=Count("nodes", filter=Q(nodes__ready=True)),
    ),
    forms.ClusterForm,
    ByName,
    "Kubernetes clusters. Their settings are their nodes' defaults, and runs discover the rest.",
)
NODE = Kind(
    "node",
    _endpoints(Node.objects.select_related("cluster").defer(*cluster_secrets("cluster__"))),
    forms.NodeForm,
    NodeFilters,
    "Machines that Nodeyard reaches over SSH, in a cluster or not yet.",
)
