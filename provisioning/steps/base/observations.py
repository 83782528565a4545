"""What a run has observed about its nodes, and when. It is stored when the run ends or pauses."""

from dataclasses import astuple, dataclass, field, replace
from datetime import UTC, datetime
from typing import ClassVar

from django.db import transaction
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from nodes.models import HAS_NODE, Node, NodeState
from provisioning.remote.facts import Facts, printable
from provisioning.remote.kube import Object
from provisioning.state import membership
from provisioning.state.objects import cordon_reason, is_ready, node_info, ready_condition

NEVER = datetime.fromtimestamp(0, UTC)
STATE_PHRASES = {
    NodeState.PLAIN: "a plain node",
    NodeState.EDGE: "an edge node",
    NodeState.CLOUD: "a cloud node",
    NodeState.BARE: "not joined to any cluster",
}


def describe_node(node: Object | None) -> str:
    if node is None:
        return "the cluster had no Node for it"
    readiness = "Ready" if is_ready(node) else "NotReady"
    return f"its Node was {readiness}" + " and cordoned" * bool(node["spec"].get("unschedulable"))


@dataclass(frozen=True)
class Readiness:
    """Whether a Node is Ready, and what else it reports that can change without a run.

    `ready` is None if the Node does not exist, or if it could not be read, in which case `error` says why.
    """

    ready: bool | None = None
    message: str = ""
    error: str = ""
    cordoned: bool | None = None
    cordon_reason: str = ""
    kubelet_version: str = ""
    runtime_version: str = ""
    kubelet_stopped: bool = False
    at: datetime = field(default_factory=timezone.now, compare=False)

    # The Node fields that hold the attributes above, in the same order.
    FIELDS: ClassVar = (
        *("ready", "ready_message", "ready_error", "cordoned", "cordon_reason"),
        *("kubelet_version", "runtime_version", "kubelet_stopped", "ready_at"),
    )

    @property
    def has_node(self) -> bool:
        return self.ready is not None or bool(self.error)

    @classmethod
    def stored_in(cls, node: Node) -> "Readiness":
        stored = cls(*(getattr(node, name) for name in cls.FIELDS))
        return stored if node.ready_at else replace(stored, at=NEVER)

    @classmethod
    def of(cls, node: Object | None) -> "Readiness":
        if node is None:
            return cls()
        condition = ready_condition(node)
        message = condition.get("message") or condition.get("reason") or "The kubelet has posted no status."
        return cls(
            ready=is_ready(node),
            message="" if is_ready(node) else printable(message)[:1000],
            cordoned=bool(node.get("spec", {}).get("unschedulable")),
            cordon_reason=printable(cordon_reason(node))[:300],
            kubelet_version=printable(node_info(node, "kubeletVersion"))[:100],
            runtime_version=printable(node_info(node, "containerRuntimeVersion"))[:100],
        )

    @classmethod
    def of_stopped_kubelet(cls, facts: Facts) -> "Readiness | None":
        """Return NotReady if the facts show that the kubelet is stopped, and None otherwise.

        Kubernetes takes most of a minute to notice, and never notices while YurtHub renews the node's lease.
        """
        name = membership.kubelet_of(facts).unit
        runs = facts.units[name].active or facts.units["k3s"].active
        if runs or not (facts.units[name].exists and membership.is_joined(facts)):
            return None
        return cls(ready=False, message=f"{name}.service is not running on the host.", kubelet_stopped=True)

    def store(self, node_id: int) -> None:
        self._write(self._older(Node.objects.filter(pk=node_id)))

    def store_unless_busy(self, nodes: QuerySet[Node]) -> None:
        """Skip rows that another transaction has locked. Waiting for several rows could deadlock with it."""
        if (older := self._older(nodes)).exists():
            with transaction.atomic():
                free = older.select_for_update(skip_locked=True, no_key=True)
                self._write(Node.objects.filter(pk__in=free.values("pk")))

    def _older(self, nodes: QuerySet[Node]) -> QuerySet[Node]:
        older = nodes.filter(Q(ready_at=None) | Q(ready_at__lte=self.at))
        # A failed read must not make a host look like a cluster member.
        return older.filter(HAS_NODE) if self.error else older

    def _write(self, nodes: QuerySet[Node]) -> None:
        nodes.update(**dict(zip(self.FIELDS, astuple(self), strict=True)))


@dataclass(frozen=True)
class FailedLogin:
    error: str
    at: datetime = field(default_factory=timezone.now)

    def store(self, node_id: int) -> None:
        since = Coalesce("not_seen_since", "facts_at", "seen_at", Value(self.at))
        row = Node.objects.filter(Q(facts_at=None) | Q(facts_at__lte=self.at), pk=node_id)
        row.update(not_seen_since=since, facts_error=self.error)
