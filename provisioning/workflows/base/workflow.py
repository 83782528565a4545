"""The contract of a workflow: its parameters, what it runs on, and its list of steps."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic

import pydantic

from controlplane.errors import Refusal
from nodes.models import Cluster, Node
from nodes.models.hosts import is_live
from provisioning.engine.batches import Rules
from provisioning.engine.guards import LockCluster, VerifyPlan, WaitForSsh
from provisioning.engine.models import Run
from provisioning.engine.rollback import Rollback, rollback_of
from provisioning.engine.step import Step
from provisioning.engine.step_lists import only_if, validate
from provisioning.steps.base.context import RunInputs
from provisioning.steps.site_scripts.points import ScriptsAt, ScriptVersion
from provisioning.steps.site_scripts.step import with_scripts
from provisioning.workflows.base.offers import FormLayout, NodePage, Offer, Place
from provisioning.workflows.base.params import P, Params
from provisioning.workflows.base.request import RunSpec
from provisioning.workflows.base.scope import S, Scope
from provisioning.workflows.base.targets import EachNode, Targets

WORKFLOWS: dict[str, "AnyWorkflow"] = {}


def refuse_k3s_server(is_control_plane: bool, cluster: Cluster | None) -> None:
    if is_control_plane and cluster and cluster.is_k3s:
        raise Refusal(
            "In a k3s cluster, Nodeyard changes only agents, not servers.",
            "Use k3s's own tools to change a server.",
            field="nodes",
        )


def belongs_to_another_cluster(node: Node, cluster: Cluster) -> bool:
    return node.cluster_id not in (None, cluster.pk) and (node.is_member or node.etcd_members.exists())


class Workflow(Generic[P, S]):
    """Defining a subclass with a `name` registers it. Its docstring is the description that users read."""

    name: ClassVar[str]
    params: type[P] = Params  # type: ignore[assignment]
    scope: type[S] = Scope  # type: ignore[assignment]
    targets: ClassVar[Targets] = EachNode()
    batch_rules: ClassVar[Rules] = Rules(max_failures=1)  # for the options that a request leaves out

    # What a request must satisfy.
    needs_cluster: ClassVar[bool] = True
    needs_adopted_cluster: ClassVar[bool] = True  # if there is a cluster, its API server must be known
    needs_kubeadm: ClassVar[bool] = False  # a k3s cluster is refused
    needs_global_role: ClassVar[bool] = False  # the run can reach hosts outside its cluster
    needs_global_admin: ClassVar[bool] = False  # the run changes the inventory freely; a plan needs less

    # What a run does.
    only_reads: ClassVar[bool] = False  # it takes no lock, and only reports the steps that are needed
    destructive: ClassVar[bool] = False  # a page asks for a typed name, and a cluster may require an approval
    disruptive: ClassVar[bool] = False  # on a live node, it begins only inside a maintenance window
    blocks_earlier_runs: ClassVar[bool] = True  # earlier runs on its hosts can no longer be resumed
    defers_offline_nodes: ClassVar[bool] = False  # its batch skips such workers, even without `defer_until`
    renames_node: ClassVar[bool] = False  # the run gives its own node another Kubernetes name
    resumable_after: ClassVar[tuple[str, ...]] = ()  # workflows that never block a run of this one

    # How the pages show it. See also `offers`.
    form: ClassVar[FormLayout] = FormLayout()
    plans_first: ClassVar[bool] = True  # submitting its form creates a plan instead of starting the run
    bulk_label: ClassVar[str] = ""  # the label of its button in the list of clusters; empty for no button

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            WORKFLOWS[cls.name] = cls()

    def steps(self, params: P, scope: S, run: Run) -> Sequence[Step[Any]]:
        """Return the list of steps. It must be the same for the same run, on every worker."""
        raise NotImplementedError

    def with_defaults(self, params: P, node: Node, cluster: Cluster | None) -> P:
        """Fill in the node's own values when the run is requested, or raise a Refusal."""
        return params

    def make_scope(self, params: P, nodes: list[Node], cluster: Cluster | None) -> S:
        """Collect what `steps` needs from the inventory when the run is requested, or raise a Refusal."""
        return self.scope()

    def offers(self, place: Place) -> Iterable[Offer]:
        """Return this workflow's buttons for a part of a page."""
        is_offered = isinstance(place, NodePage) and isinstance(self.targets, EachNode)
        return only_if(is_offered, Offer(self.name_in_words.capitalize()))

    def inputs(self, params: P, scope: S, run: Run) -> RunInputs:
        return RunInputs(params.timeout, [host.id for host in scope.nodes])

    def destroys(self, params: P) -> bool:
        """Whether a run with these parameters is destructive."""
        return self.destructive

    def is_destructive(self, run: Run) -> bool:
        return self.destructive and self.destroys(self.params.model_construct(**run.params))

    def is_disruptive(self, run: Run) -> bool:
        return self.disruptive and (run.node is None or is_live(run.node))

    def subject(self, scope: S) -> str:
        """Return what a request is about, if that is not the target of its runs."""
        return ""

    def other_clusters(self, run: Run) -> list[str]:
        """Return the names of the clusters, besides its own, in which the run is destructive."""
        return []

    def is_resume_futile(self, run: Run) -> bool:
        """Whether this stopped run would fail again whatever is fixed, so that no page offers a resume."""
        return False

    def rollback(self, run: Run) -> Rollback:
        return rollback_of(run, self.steps_of(run))

    # The rest is the same for every workflow.

    @property
    def name_in_words(self) -> str:
        return self.name.replace("-", " ")

    @property
    def description(self) -> str:
        return " ".join((self.__doc__ or "").split())

    def schema(self) -> dict[str, Any]:
        return self.params.model_json_schema()

    def parse(self, given: object) -> P:
        try:
            return self.params.model_validate(given)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            field = ".".join(["params", *map(str, first["loc"][:1])])
            name = field.removeprefix("params.")
            if first["type"] == "extra_forbidden":
                cause = f"`{self.name}` has no parameter named {name!r:.80}."
                remedy = f"Use one of: {', '.join(self.params.model_fields)}."
            elif first["type"] == "missing":
                path = ".".join(map(str, first["loc"]))
                cause, remedy = f"The parameter `{path:.80}` is required.", "Give it a value and try again."
            else:
                cause = first["msg"].removeprefix("Value error, ").rstrip(".") + "."
                remedy = f"Correct `{name:.80}` and try again."
            raise Refusal(cause, remedy, field=field) from None

    def require_suitable_cluster(self, nodes: list[Node], cluster: Cluster | None) -> None:
        for node in nodes:
            if cluster:
                node.require_not_retired()
            if cluster and belongs_to_another_cluster(node, cluster):
                raise Refusal(
                    f"{node} already belongs to another cluster, {node.cluster}.",
                    f"Run `reset` on {node} first, to remove it from {node.cluster}.",
                    field="cluster",
                )
        if cluster is None and self.needs_cluster:
            cause = f"{nodes[0]} is not in a cluster." if nodes else f"`{self.name}` needs a cluster."
            or_else = ", or name a node that has joined" if nodes else ""
            raise Refusal(cause, f"Set `cluster` to the name of a cluster{or_else}.", field="cluster")
        if cluster and cluster.is_k3s and self.needs_kubeadm:
            cause = f"{cluster} is a k3s cluster, but `{self.name}` supports only kubeadm clusters."
            raise Refusal(cause, "Use k3s's own tools instead.", field="cluster")
        if cluster and not cluster.endpoint and self.needs_adopted_cluster:
            raise Refusal(
                f"The cluster {cluster} has not been adopted, so Nodeyard does not know its API server.",
                "Run `adopt` on one of its control-plane nodes.",
                field="cluster",
            )

    def spec_for(self, given: object, nodes: list[Node], named_cluster: Cluster | None) -> RunSpec:
        """Return the run for these parameters and nodes, or raise a Refusal."""
        params = self.parse(given)
        cluster = named_cluster or next((node.cluster for node in nodes if node.cluster), None)
        self.require_suitable_cluster(nodes, cluster)
        params = self.with_defaults(params, nodes[0], cluster) if nodes else params
        scope = self.make_scope(params, nodes, cluster)
        node = nodes[0] if nodes and self.targets.has_own_node else None
        return RunSpec(node, cluster, params.model_dump(), scope=scope.stored())

    def inputs_of(self, run: Run) -> RunInputs:
        return self.inputs(self.parse(run.params), self.scope.load(run.scope), run)

    def scripts_of(self, run: Run, scripts: Sequence[ScriptVersion]) -> list[ScriptVersion]:
        """Return those of the cluster's scripts for which the run has a place."""
        if scripts and run.rollback_of:
            steps: Sequence[Step[Any]] = self.rollback(run.rollback_of).steps
        else:
            steps = self.steps(self.parse(run.params), self.scope.load(run.scope), run) if scripts else ()
        places = [step for step in steps if isinstance(step, ScriptsAt)]
        return [script for script in scripts if any(place.includes(script) for place in places)]

    def steps_of(self, run: Run) -> list[Step[Any]]:
        """Return the engine's guard steps, followed by the workflow's steps or those of its rollback."""
        scope = self.scope.load(run.scope)
        steps = with_scripts(self.steps(self.parse(run.params), scope, run), scope.scripts)
        validate(steps)
        locks_cluster = any(isinstance(step, LockCluster) for step in steps)
        if run.rollback_of:
            undoing = with_scripts(self.rollback(run.rollback_of).steps, scope.scripts)
            steps = [*only_if(locks_cluster, LockCluster()), *undoing]
        # If the list begins with the cluster's lock, the plan is compared only once the lock is held.
        first_lock = [steps.pop(0)] if steps and isinstance(steps[0], LockCluster) else []
        return [
            *only_if(run.awaits_host, WaitForSsh()),
            *first_lock,
            *only_if(run.from_plan_id, VerifyPlan(steps)),
            *steps,
        ]


AnyWorkflow = Workflow[Any, Any]
