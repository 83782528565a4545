from collections.abc import Iterator, Set
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from controlplane.errors import Refusal
from nodes import validators
from nodes.models import Cluster, Node
from provisioning.engine.guards import LockCluster
from provisioning.engine.models import Run
from provisioning.engine.step_lists import only_if
from provisioning.errors import Failure, PlanOutdated
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Preflight
from provisioning.steps.certificates.reading import RecordCertificates
from provisioning.steps.drift import aspects, kubelet, unrepairable
from provisioning.steps.drift.aspects import Desired
from provisioning.steps.drift.comparison import CompareAgain, CompareHostAgain
from provisioning.steps.drift.unknown_nodes import DeleteUnknownNodes
from provisioning.steps.drift.wiring_preflight import WiringPreflight
from provisioning.steps.etcd import topology
from provisioning.steps.node.trial_pod import DeleteTestPod, StartTestPod
from provisioning.steps.openyurt.hub.redirect import KubeletHealthy
from provisioning.workflows.base.offers import DriftSection, Offer, Place
from provisioning.workflows.base.on_members import (
    BatchTargets,
    OnMembers,
    Part,
    RollingScope,
    findings_in,
    vital_first,
)
from provisioning.workflows.base.params import Params, checked_by


class RepairParams(Params):
    host_only: bool = Field(
        False,
        description=(
            "Repair only systemd units, kubelet files and static pod manifests, "
            "without contacting the cluster. Use this when the API server is down."
        ),
    )
    delete_nodes: list[Annotated[str, checked_by(validators.validate_kubernetes_name)]] = Field(
        [],
        max_length=100,
        description=(
            "The names of Nodes to drain and delete, which are in the cluster but not in the inventory. "
            "This works only in a run on the whole cluster."
        ),
    )


def drifted(cluster: Cluster) -> BatchTargets:
    """Return the cluster and the nodes in which the last check found drift, or raise a Refusal."""
    found = cluster.drift.filter(accepted=False)
    nodes = cluster.nodes.filter(pk__in=found.values("node")).order_by("name")
    if not found.exists():
        raise Refusal(
            f"Nodeyard has recorded no unaccepted drift in {cluster}.",
            "Run `check` on the cluster first, or name the nodes.",
            field="nodes",
        )
    return [*([cluster] if found.filter(node=None).exists() else []), *vital_first(nodes)]


class RepairScope(RollingScope, frozen=True):
    # None in the run for the cluster itself.
    desired: Annotated[Desired | None, BeforeValidator(lambda stored: stored or None)]
    accepted: dict[str, str]  # the titles of the aspects whose drift is accepted, by their names
    starts_no_pods: bool = False  # as the last check found


class Repair(OnMembers[RepairParams, RepairScope]):
    """Return drifted nodes to their desired state. Drift that has been accepted is left unchanged."""

    name = "repair"
    params = RepairParams
    scope = RepairScope
    destructive = True

    def destroys(self, params: RepairParams) -> bool:
        return bool(params.delete_nodes)

    def for_cluster(self, params: RepairParams, cluster: Cluster) -> BatchTargets:
        return drifted(cluster)

    def for_nodes(self, params: RepairParams, nodes: list[Node], cluster: Cluster | None) -> BatchTargets:
        if params.delete_nodes:
            raise Refusal(
                "`delete_nodes` works only in a run on the whole cluster.",
                "Give only `cluster`, without `nodes` or `selector`.",
                field="nodes",
            )
        return vital_first(nodes)

    def make_scope(self, params: RepairParams, nodes: list[Node], cluster: Cluster | None) -> RepairScope:
        assert cluster
        findings = findings_in(cluster)[nodes[0].pk if nodes else None]
        desired = Desired.of(nodes[0], cluster) if nodes else None
        titles = {one.aspect: one.title for one in findings if one.accepted}
        starts_no_pods = any(one.aspect == aspects.PODS and not one.accepted for one in findings)
        return RepairScope(
            **RepairScope.fields_for(nodes, cluster),
            desired=desired,
            accepted=titles,
            starts_no_pods=starts_no_pods,
        )

    def offers(self, place: Place) -> Iterator[Offer]:
        if isinstance(place, DriftSection):
            findings = place.subject.drift.filter(accepted=False).values_list("aspect", "steps")
            if any(aspects.is_repairable(*finding) for finding in findings):
                yield Offer("Repair")

    def steps(self, params: RepairParams, scope: RepairScope, run: Run) -> list[Step]:
        skipped = scope.accepted.keys() | {aspects.UNKNOWN_NODES, aspects.ADD_ONS}
        if scope.desired is None:
            return [
                LockCluster(),
                *_cluster_repairs(run.cluster, skipped),
                DeleteUnknownNodes(params.delete_nodes),
                CompareAgain(),
            ]
        return [
            *only_if(scope.vital, LockCluster()),
            Preflight(
                partial(_is_still_desired, scope.desired, scope.accepted.keys()),
                *only_if(scope.vital, kubelet.is_not_being_restored, topology.is_not_mixed),
                *only_if(scope.part != Part.ETCD, kubelet.is_joined),
            ),
            *_node_repairs(scope.desired, run.cluster, skipped, host_only=params.host_only),
            *_verification(host_only=params.host_only, with_pod=scope.starts_no_pods),
        ]


def _cluster_repairs(cluster: Cluster | None, skipped: Set[str]) -> Iterator[Step]:
    for aspect in aspects.of_cluster(cluster):
        if aspect.name not in skipped:
            yield from aspect.steps


def _node_repairs(
    desired: Desired, cluster: Cluster | None, skipped: Set[str], *, host_only: bool
) -> Iterator[Step]:
    for aspect in aspects.of_node(desired, cluster):
        if aspect.name in skipped or (host_only and aspect.name not in aspects.WITHOUT_API):
            continue
        steps = unrepairable.for_repair(aspect.steps)
        if steps and aspect.name == aspects.WIRING:
            yield WiringPreflight(desired.hub, cluster)
        yield from steps


def _verification(*, host_only: bool, with_pod: bool) -> list[Step]:
    if host_only:
        return [kubelet.KubeletIsUp(), RecordCertificates(), CompareHostAgain()]
    return [
        KubeletHealthy(kubelet.KubeletFiles, "kubelet-settled"),
        *only_if(with_pod, StartTestPod(), DeleteTestPod()),
        RecordCertificates(),
        CompareAgain(),
    ]


def _is_still_desired(then: Desired, accepted_then: Set[str], ctx: Context) -> Iterator[Failure]:
    """Fail if the desired state has changed since the plan or the stopped run recorded it."""
    now = Desired.of(ctx.node, ctx.cluster)
    accepted = set(ctx.node.drift.filter(accepted=True).values_list("aspect", flat=True))
    is_edited = any(getattr(then, name) != getattr(now, name) for name in ("role", "labels", "taints", "hub"))
    if is_edited or accepted - accepted_then:
        cause = (
            f"Since this repair was requested, the desired state of {ctx.node} was edited "
            "or drift was accepted."
        )
        yield PlanOutdated(cause, "Plan or start a new `repair`.")
