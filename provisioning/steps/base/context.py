"""Extends the engine's context with access to the run's cluster, etcd and Tinkerbell stack."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone
from django.utils.functional import cached_property  # Python 3.11's has one lock for all runs

from controlplane import disk
from nodes import releases
from nodes.desired import edited
from nodes.hardware.models import Hardware
from nodes.models import JOINED, Cluster, Node, NodeState
from provisioning.bundles import actions as bundles
from provisioning.drift import applied, baseline
from provisioning.engine import context, locks, step
from provisioning.engine.lease import Lease
from provisioning.errors import Failure
from provisioning.notifications import announcements
from provisioning.remote import paths
from provisioning.remote.artifacts import Artifact, Cache
from provisioning.remote.facts import Facts
from provisioning.remote.kube import Kube, Object
from provisioning.remote.shell import Shell
from provisioning.remote.tinkerbell import Tinkerbell
from provisioning.scripts import script
from provisioning.state import membership
from provisioning.state.blueprint import Blueprint
from provisioning.state.objects import node_path
from provisioning.steps.base import cluster_access, etcd_access
from provisioning.steps.base.observations import STATE_PHRASES, FailedLogin, Readiness, describe_node
from provisioning.tinkerbell import access as stack_access


@dataclass(frozen=True)
class RunInputs:
    """The few request values that steps of every topic need. Steps get all others as arguments."""

    timeout: int = 300
    node_ids: Collection[int] = ()  # the hosts that the request names, besides the run's own node
    host_gone: bool = False  # the user has confirmed that the machine of the node to remove is dead
    by_name: Collection[int] = ()  # nodes whose Node is taken on the inventory's word, as the host may be off
    blueprint: Callable[["Context"], Blueprint] | None = None
    brings_openyurt: Callable[["Context"], bool] = lambda _: False  # before a hub needs it in the cluster
    # Fields that will be in the inventory when the steps run. A plan judges the host by these.
    node_edits: Mapping[str, Any] = field(default_factory=dict)
    cluster_edits: Mapping[str, Any] = field(default_factory=dict)


class Context(context.Context):
    def __init__(self, lease: Lease, inputs: RunInputs) -> None:
        super().__init__(lease, inputs.node_ids)
        self.inputs, self.timeout = inputs, inputs.timeout
        self._kube: Kube | None = None
        self._etcd: etcd_access.Access | None = None
        self._stacks: dict[int, Tinkerbell] = {}
        self._visited_machine: Hardware | None = None
        self.readiness: dict[int, Readiness] = {}
        self._facts_at: dict[int, datetime] = {}
        self._failed_logins: dict[int, FailedLogin] = {}

    @property
    def node(self) -> Node:
        node = self.stored_node
        return edited(node, self.inputs.node_edits) if self.planning and node.pk == self.run.node_id else node

    @property
    def stored_node(self) -> Node:
        return super().node

    @property
    def cluster(self) -> Cluster:
        return (
            edited(self.stored_cluster, self.inputs.cluster_edits) if self.planning else self.stored_cluster
        )

    @property
    def stored_cluster(self) -> Cluster:
        if self.run.cluster is None:
            raise Failure(
                "This run's cluster has been deleted.",
                "Run `adopt` to add the cluster again, then start a new run.",
            )
        return self.run.cluster

    @property
    def version(self) -> str:
        """The cluster's Kubernetes version, or the requested version if this run creates the cluster."""
        return self.cluster.version or self.blueprint.version or self._version_of_first_node

    @cached_property
    def _version_of_first_node(self) -> str:
        facts = self.facts_of(Node(pk=self.blueprint.first_node_id))
        return facts.versions.get("kubeadm", releases.DEFAULT_KUBERNETES)

    @property
    def blueprint(self) -> Blueprint:
        """The settings of the cluster that this run creates or recovers."""
        assert self.inputs.blueprint
        return self.inputs.blueprint(self)

    def take_cluster(self, cluster: Cluster) -> None:
        self.run.cluster = cluster

    @property
    def kube(self) -> Kube:
        self._kube = self._kube or cluster_access.connect(self, self.cluster)
        self.lease.before_wait()
        return self._kube

    @property
    def etcd(self) -> etcd_access.Access:
        self._etcd = self._etcd or etcd_access.connect(self, self.cluster)
        self.lease.before_wait()
        return self._etcd

    @property
    def hardware(self) -> Hardware:
        if (hardware := self._visited_machine or self.run.hardware) is None:
            raise Failure(f"{self.run.subject} has been deleted.", "Start a new run.")
        return hardware

    @contextmanager
    def visiting_machine(self, hardware: Hardware) -> Iterator[None]:
        """Temporarily work on another machine, and its stack, as if it were the run's machine."""
        before, self._visited_machine = self._visited_machine, hardware
        try:
            yield
        finally:
            self._visited_machine = before

    @property
    def tinkerbell(self) -> Tinkerbell:
        stack = self.hardware.stack
        if stack.pk not in self._stacks:
            self._stacks[stack.pk] = stack_access.connect(stack, self.lease.renew)
        self.lease.before_wait()
        return self._stacks[stack.pk]

    @property
    def shell(self) -> Shell:
        node = self.node
        try:
            shell = super().shell
        except Failure as problem:
            self._failed_logins[node.pk] = FailedLogin(self.masker.text(problem.cause))
            raise
        self._failed_logins.pop(node.pk, None)
        return shell

    def take_facts(self, output: bytes) -> None:
        super().take_facts(output)
        self._facts_at[self.node.pk] = timezone.now()

    def facts_of(self, node: Node) -> Facts:
        with self.visiting(node):
            return self.facts

    def journal_of(self, unit: str, since: float) -> str:
        """Return the last lines that a unit has logged after `since`, a time on Nodeyard's clock."""
        reading = script("journal", unit=unit, since=int(since + self.facts.clock_offset))
        return self.shell.read(reading).decode(errors="replace")

    @property
    def node_path(self) -> str:
        return node_path(self.node.kubernetes_name)

    def node_object(self) -> Object | None:
        """Fetch the Node that has this node's Kubernetes name. It may belong to another machine."""
        path = self.node_path
        try:
            found = self.kube.get(path)
        except Failure as problem:
            self.readiness[self.node.pk] = Readiness(error=self.masker.text(problem.cause))
            raise
        self.readiness[self.node.pk] = Readiness.of(found)
        return found

    def fetch(self, artifact: Artifact, download: Callable[[Cache], Path] | None = None) -> Path:
        """Return a file from a loaded bundle, from the cache, or from upstream. Its name is its SHA-256."""
        self.lease.before_wait()
        folder = settings.NODEYARD_HOME / "artifacts"
        cache = Cache(folder, settings.NODEYARD_MIRROR_URL)
        try:
            return bundles.bundle_store().file(artifact) or (
                download(cache) if download else cache.fetch(artifact)
            )
        except OSError as error:
            if problem := disk.problem_causing(error, folder):
                raise Failure(problem.cause, f"{problem.remedy} Then resume the run.") from None
            raise

    def describe_host(self) -> str:
        if self.run.node is None:
            return ""
        when = f"When the run stopped at {timezone.now():%H:%M} UTC, {self.run.node}"
        self.forget_facts()
        with self.visiting(self.run.node):
            try:
                state = membership.state_of(self.facts)
            except Failure as problem:
                return f"{when} could not be read. {problem.cause}"
            if state not in JOINED or self.run.cluster is None:
                return f"{when} was {STATE_PHRASES.get(state, state)}."
            joined = f"{when} was {STATE_PHRASES[state]} of {self.cluster}"
            try:
                return f"{joined}, and {describe_node(self.node_object())}."
            except Failure as problem:
                return f"{joined}, and its Node could not be read. {problem.cause}"

    def store_observations(self) -> None:
        for node_id in sorted({*self.readiness, *self.seen, *self._failed_logins}):
            if self.run.only_reads and locks.holder(Node(pk=node_id)):
                continue  # the run that holds the node's lock has newer data
            if readiness := self.readiness.get(node_id):
                if readiness.ready and node_id in self._fresh:
                    readiness = Readiness.of_stopped_kubelet(self.seen[node_id]) or readiness
                readiness.store(node_id)
            if facts := self.seen.get(node_id):
                self._store_facts(node_id, facts)
            if failed_login := self._failed_logins.get(node_id):
                failed_login.store(node_id)

    def _store_facts(self, node_id: int, facts: Facts) -> None:
        state, at = membership.state_of(facts), self._facts_at[node_id]
        if not (self.run.changed or self.run.only_reads):
            self._announce_drift(node_id, state)
        seen = {"state": state, "facts": membership.summary(facts), "seen_at": at, "facts_at": at}
        if state == NodeState.BARE and not any(map(facts.has, (paths.ETCD_UNIT, paths.ETCD_MANIFEST))):
            seen["retired"] = False
        # A read-only run must not overwrite facts that another run has read since.
        is_latest = Q(facts_at=None) | Q(facts_at__lte=at) if self.run.only_reads else Q()
        if Node.objects.filter(is_latest, pk=node_id).update(**seen, not_seen_since=None, facts_error=""):
            if state == NodeState.BARE:
                Readiness().store(node_id)
            self.follow_own_changes(node_id, facts)

    def follow_own_changes(self, node_id: int, facts: Facts) -> None:
        """Make what this run has changed on a node count as desired, and not as drift."""
        changed = [row for row in self.rows.values() if row.changed and row.node_id == node_id]
        applied.follow(node_id, facts, changed)
        baseline.follow(node_id, facts, changed)

    def _announce_drift(self, node_id: int, state: NodeState) -> None:
        """Notify only once, when the node's last recorded state still matched its desired mode."""
        as_desired = Node.objects.filter(pk=node_id, cluster__isnull=False, state=F("mode"))
        if node := as_desired.exclude(state=state).first():
            announcements.drift_found(
                node, f"The node's desired mode is {node.mode}, but its state is {state}.", self.run
            )

    def close(self) -> None:
        for client in (self._kube, *self._stacks.values()):
            if client:
                client.close()
        super().close()


Step = step.Step[Context]
