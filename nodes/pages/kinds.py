"""The kinds of inventory item. Every kind gets the same list, add, edit and delete pages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import django_filters as filters
from django.core.exceptions import ValidationError
from django.db.models import Func, IntegerField, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce, NullIf
from django.forms import TextInput
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from controlplane.accounts.access import Principal, visible
from controlplane.errors import Refusal
from controlplane.pages.spreadsheets import Columns
from nodes import actions, selectors
from nodes.filters import LiveStateFilters
from nodes.models import (
    Cluster,
    Credential,
    Distribution,
    JumpHost,
    Node,
    NodeRole,
    NodeState,
    Script,
    Secret,
    cluster_secrets,
)
from nodes.pages import forms

ENCRYPTED = (*forms.SECRETS, "second_private_key")  # the fields of a credential that no list needs
NODE_COLUMNS = (
    *("name", "address", "port", "credential", "via", "cluster", "kubernetes_name", "role", "pool"),
    *("node_ip", "labels", "taints"),
)


class ByName(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", label="Name")


class ClusterFilters(ByName):
    sorts = {"name": "name", "version": "version", "nodes": "node_count", "adopted": "adopted_at"}

    distribution = filters.ChoiceFilter(label="Distribution", choices=Distribution.choices, empty_label="Any")
    version = filters.CharFilter(label="Version", lookup_expr="icontains")


def by_labels(rows: QuerySet[Any], _: str, selector: str) -> QuerySet[Any]:
    return selectors.matching(rows, selector)


def label_filter(
    method: Callable[..., QuerySet[Any]] = by_labels,
    parse: Callable[[str], object] = selectors.parse,
) -> filters.CharFilter:
    def validate(selector: str) -> None:
        try:
            parse(selector)
        except Refusal as refusal:
            raise ValidationError(str(refusal)) from None

    return filters.CharFilter(
        label="Labels",
        method=method,
        max_length=500,
        validators=[validate],
        widget=TextInput({"placeholder": "rack=a1,!retired"}),
    )


class EndpointFilters(filters.FilterSet):
    q = filters.CharFilter(method="search", label="Name or address")

    def search(self, rows: QuerySet[Any], _: str, text: str) -> QuerySet[Any]:
        return rows.filter(Q(name__icontains=text) | Q(address__icontains=text))


class NodeFilters(EndpointFilters, LiveStateFilters):
    sorts = {name: name for name in ("name", "state", "role", "pool", "address")}
    sorts |= {"cluster": "cluster__name", "kubelet": "kubelet", "seen": "seen_at"}

    cluster = filters.ModelChoiceFilter(
        label="Cluster",
        queryset=lambda request: visible(
            Cluster.objects.only("name").order_by("name"), request and request.user
        ),
        to_field_name="name",
        empty_label="Any",
    )
    state = filters.ChoiceFilter(label="State", choices=NodeState.choices, empty_label="Any")
    role = filters.ChoiceFilter(label="Role", choices=NodeRole.choices, empty_label="Any")
    pool = filters.CharFilter(label="Pool")
    labels = label_filter()


@dataclass(frozen=True)
class Kind:
    slug: str  # used in URLs, route names and template names
    rows: QuerySet[Any]
    form: type[forms.ItemForm]
    filters: type[filters.FilterSet]
    about: str
    writes: Any = actions  # the module that provides `create`, `update` and `delete`
    on_edit: str = "Saving changes only the inventory. To change a host, run a workflow."
    on_delete: str = (
        "This only removes it from Nodeyard's inventory. "
        "No host or cluster is changed, and the audit log keeps its history."
    )
    # The response after adding an item.
    added: Callable[[HttpRequest, "Kind", Any], HttpResponse] | None = None
    columns: Columns = field(default_factory=dict)  # the columns of the CSV export, if there is one
    per_cluster: bool = False  # whether cluster admins may change items in their clusters
    is_added_per_cluster: bool = False  # whether they may add and delete items too

    @property
    def noun(self) -> str:
        return "machine" if self.slug == "hardware" else self.slug.replace("-", " ")

    @property
    def plural(self) -> str:
        return self.slug if self.slug == "hardware" else f"{self.slug}s"

    @property
    def title(self) -> str:
        return self.plural.replace("-", " ").capitalize()

    def find(self, name: str, user: Principal) -> Any:
        return get_object_or_404(visible(self.rows.model._default_manager.all(), user), name=name)

    def url(self, page: str, *name: str) -> str:
        return reverse(f"{self.slug}:{page}", args=name)


def _endpoints(rows: QuerySet[Any]) -> QuerySet[Any]:
    return rows.select_related("credential", "via").defer(*(f"credential__{name}" for name in ENCRYPTED))


def _nodes(**lookups: Any) -> Subquery:
    """Count the matching nodes in a subquery. A join would repeat each listed row once per node."""
    count = Func("pk", function="COUNT", output_field=IntegerField())
    return Subquery(Node.objects.filter(**lookups).values(count=count))


CREDENTIAL = Kind(
    "credential",
    Credential.objects.defer(*ENCRYPTED).annotate(node_count=_nodes(credential=OuterRef("pk"))),
    forms.CredentialForm,
    ByName,
    "The SSH accounts that Nodeyard logs in with. "
    "Keys and passwords are stored encrypted and never shown again.",
)
SECRET = Kind(
    "secret",
    Secret.objects.select_related("cluster").defer("value", *cluster_secrets("cluster__")),
    forms.SecretForm,
    ByName,
    "Passwords and keys that add-ons and scripts use by name. "
    "They are stored encrypted and never shown again.",
    on_edit="Saving changes only the inventory. To use the new value, run `add-ons` or `run-script`.",
    per_cluster=True,
    is_added_per_cluster=True,
)
SCRIPT = Kind(
    "script",
    Script.objects.select_related("cluster").defer("text", *cluster_secrets("cluster__")),
    forms.ScriptForm,
    ByName,
    "Your own shell scripts. They run as root at fixed points of a node's life, or on request.",
    on_edit="Saving runs nothing by itself. Plans and scheduled checks run the script's check as root.",
    per_cluster=True,
    is_added_per_cluster=True,
)
JUMP_HOST = Kind(
    "jump-host",
    _endpoints(JumpHost.objects.all()),
    forms.JumpHostForm,
    EndpointFilters,
    "Bastion hosts through which Nodeyard reaches nodes over SSH.",
)
CLUSTER = Kind(
    "cluster",
    Cluster.objects.select_related("etcd")
    .prefetch_related("etcd_members")
    .defer(*cluster_secrets())
    .annotate(
        node_count=_nodes(cluster=OuterRef("pk"), role__in=[NodeRole.WORKER, NodeRole.CONTROL_PLANE]),
        ready_count=_nodes(cluster=OuterRef("pk"), ready=True),
    ),
    forms.ClusterForm,
    ClusterFilters,
    "Kubernetes clusters. A cluster's settings are the defaults for its nodes. "
    "Runs discover its other details.",
    columns={name: name for name in ("name", "distribution", "version", "endpoint", "adopted_at")}
    | {"nodes": "node_count", "ready": "ready_count"},
    per_cluster=True,
)
NODE = Kind(
    "node",
    _endpoints(Node.objects.select_related("cluster").defer(*cluster_secrets("cluster__"))).alias(
        kubelet=Coalesce(NullIf("kubelet_version", Value("")), KT("facts__kubelet"), output_field=TextField())
    ),
    forms.NodeForm,
    NodeFilters,
    "Machines that Nodeyard manages over SSH, whether or not they have joined a cluster.",
    columns={name: name for name in (*NODE_COLUMNS, "mode", "state", "ready", "seen_at")}
    | {"kubelet": lambda node: node.kubelet_version or node.facts.get("kubelet"), "cordoned": "cordoned"},
    per_cluster=True,
    is_added_per_cluster=True,
)
