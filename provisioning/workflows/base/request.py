"""A caller's request for a run, and the lookups of the nodes and the cluster that it names."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import QuerySet

from controlplane.accounts.access import Principal, visible
from controlplane.errors import Refusal
from nodes import selectors
from nodes.hardware.models import Hardware
from nodes.models import Cluster, Node, cluster_secrets
from provisioning.engine.models import Run

MAX_NODES = 10_000


@dataclass(frozen=True)
class BatchOptions:
    parallelism: int | None = None
    first: str = ""
    max_failures: int | None = None
    per_pool: int | None = None
    defer_until: datetime | None = None


@dataclass(frozen=True)
class RunRequest(BatchOptions):
    workflow: str = ""
    nodes: list[str] = field(default_factory=list)
    hardware: list[str] = field(default_factory=list)
    selector: str = ""
    count: int | None = None
    stack: str = ""
    cluster: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    # `params` for single nodes or machines, by name.
    overrides: dict[str, dict[str, Any]] = field(default_factory=dict)
    plan: bool = False
    from_plan: int | None = None
    start_at: datetime | None = None
    awaits_host: bool = False
    override_window: bool = False

    @property
    def has_batch_options(self) -> bool:
        return any(getattr(self, option.name) for option in fields(BatchOptions))

    def params_for(self, name: str) -> dict[str, Any]:
        return self.params | self.overrides.get(name, {})

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def digest(self) -> str:
        """A hash of the fields that were given, so a repeat still matches after a release adds a field."""
        text = json.dumps(self.given, sort_keys=True, cls=DjangoJSONEncoder)
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class RunSpec:
    """The description of a run to create: for one node, one machine, or a whole cluster."""

    node: Node | None
    cluster: Cluster | None
    params: dict[str, Any]
    from_plan: Run | None = None
    rollback_of: Run | None = None
    notes: list[str] = field(default_factory=list)
    scope: dict[str, Any] = field(default_factory=dict)
    hardware: Hardware | None = None
    title: str = ""  # the subject of a run that is about something else, such as a file

    @classmethod
    def like(cls, run: Run, **fields: Any) -> "RunSpec":
        title = "" if run.target_id else run.subject
        return cls(
            run.node, run.cluster, run.params, scope=run.scope, hardware=run.hardware, title=title, **fields
        )

    @property
    def subject(self) -> str:
        return self.title or str(self.hardware or self.node or self.cluster)

    @property
    def run_fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "title"} | {
            "subject": self.subject
        }


def find_cluster(name: str, user: Principal) -> Cluster | None:
    if not name:
        return None
    cluster = visible(Cluster.objects.filter(name=name), user).first()
    if cluster is None:
        raise Refusal(
            f"There is no cluster named {name!r:.80}.",
            "Check the name with `nodeyard list clusters`, or add the cluster first.",
            field="cluster",
        )
    return cluster


def no_such_node(name: str, *, field: str) -> Refusal:
    remedy = "Check the name with `nodeyard list nodes`, or add the node to the inventory first."
    return Refusal(f"There is no node named {name!r:.80}.", remedy, field=field)


def find_nodes(request: RunRequest, cluster: Cluster | None, user: Principal) -> list[Node]:
    if not (request.nodes or request.selector):
        raise Refusal(
            "No node was given.",
            "Name at least one node, or choose nodes by label with a selector.",
            field="nodes",
        )
    if request.nodes and request.selector:
        raise Refusal(
            "Both node names and a selector were given.",
            "Leave out either the names or the selector.",
            field="nodes",
        )
    nodes = visible(Node.objects.select_related("cluster").defer(*cluster_secrets("cluster__")), user)
    names = list(dict.fromkeys(request.nodes or _select(nodes, request.selector, cluster)))
    if len(names) > MAX_NODES:
        raise Refusal(
            f"The request has {len(names)} nodes, but the limit is {MAX_NODES}.",
            "Split the nodes over several runs.",
            field="nodes",
        )
    found = {node.name: node for node in nodes.filter(name__in=names)}
    if missing := [name for name in names if name not in found]:
        raise no_such_node(missing[0], field="nodes")
    return [found[name] for name in names]


def _select(nodes: QuerySet[Node], selector: str, cluster: Cluster | None) -> list[str]:
    requirements = selectors.parse(selector)
    candidates = nodes.order_by("name").values_list("name", "labels", "cluster_id")
    names = [
        name
        for name, labels, cluster_id in candidates
        # Skip the nodes of other clusters. A node that is in no cluster can still join this one.
        if (cluster is None or cluster_id in (None, cluster.pk)) and selectors.all_hold(requirements, labels)
    ]
    if not names:
        raise Refusal(
            "The selector matches no node.",
            "Compare the selector with the nodes' labels in the inventory.",
            field="selector",
        )
    return names
