"""Draining a node for maintenance according to its drain policy, and uncordoning it afterwards."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from nodes.models import Drain as Policy
from nodes.models import Point
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.engine.step_lists import only_if, until, when
from provisioning.errors import Failure
from provisioning.remote.kube import Object
from provisioning.state import placement
from provisioning.state.objects import full_name, is_ready
from provisioning.state.pods import is_exempt_from_drain, is_terminating, owner_kind
from provisioning.steps.base.context import Context, Step
from provisioning.steps.base.preflight import Inspection
from provisioning.steps.node import cordon, drain
from provisioning.steps.node.own_node import find_own_node, node_to_drain
from provisioning.steps.node.volumes import VolumesDetached, persistent_volumes_of
from provisioning.steps.site_scripts.points import ScriptsAt

IsDue = Callable[[Context], bool]
NO_OTHER_NODE = "; no other node can run it"
REMEDY = (
    "Make room for the workload on another node, or relax the PodDisruptionBudget. "
    "To continue anyway, start a new run with drain set to skip or force."
)


def around(work: Sequence[Step], policy: str, is_due: IsDue = lambda _: True) -> list[Step]:
    """Wrap `work` in cordon, drain and uncordon, and the site's scripts for each.

    A resume does not drain again once `work[0]` has succeeded.
    """
    drain_steps = draining(Cordon(is_due), DrainForMaintenance(policy, is_due))
    return [*until(work[0], drain_steps), *work, *cordon.uncordoning(Uncordon())]


def draining(cordon_step: Step, drain_step: "DrainForMaintenance") -> list[Step]:
    def is_due(ctx: Context) -> bool:
        return drain_step.is_due(ctx) and node_to_drain(ctx) is not None

    return [
        ScriptsAt(Point.BEFORE_DRAIN.value, is_due),
        cordon_step,
        drain_step,
        *only_if(drain_step.policy != Policy.SKIP, *when(drain_step.is_due, [VolumesDetached()])),
        ScriptsAt(Point.AFTER_DRAIN.value, is_due),
    ]


def _movable(ctx: Context, node: Object | None) -> list[Object]:
    return [pod for pod in drain.pods_on(ctx, node) if not (is_exempt_from_drain(pod) or is_terminating(pod))]


def _stranded(ctx: Context, pods: list[Object]) -> list[Object]:
    """Return the pods that cannot be scheduled on any other Node."""
    live = [pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
    nodes = ctx.kube.list("/api/v1/nodes") if live else []
    others = [one for one in nodes if one["metadata"]["name"] != ctx.node.kubernetes_name]
    others = [one for one in others if placement.is_schedulable(one)]

    def fits_elsewhere(pod: Object) -> bool:
        volumes = list(_volumes(ctx, pod))
        return any(placement.fits(pod, other, volumes) for other in others)

    return [pod for pod in live if not fits_elsewhere(pod)]


def _volumes(ctx: Context, pod: Object) -> Iterator[Object]:
    for name in persistent_volumes_of(ctx, pod):
        if found := ctx.kube.get(f"/api/v1/persistentvolumes/{name}"):
            yield found


def can_be_drained(policy: str, is_due: IsDue = lambda _: True, remedy: str = REMEDY) -> Inspection:
    def inspect(ctx: Context) -> Iterator[Failure]:
        node = node_to_drain(ctx) if is_due(ctx) else None
        if node is None or policy != Policy.EVICT or node["spec"].get("unschedulable"):
            return
        pods = [pod for pod in _movable(ctx, node) if owner_kind(pod) and is_ready(pod)]
        yield from drain.budgets_can_allow(ctx, remedy, pods)
        covered = drain.budgets_of(ctx, _stranded(ctx, pods))
        counts = Counter(full_name(budget) for _, budget in covered)
        for pod, budget in covered:
            status = budget.get("status", {})
            if status.get("expectedPods", 0) - counts[full_name(budget)] < status.get("desiredHealthy", 0):
                cause = (
                    f"{full_name(pod)} cannot run on any other node, "
                    f"and evicting it would violate the PodDisruptionBudget {full_name(budget)}."
                )
                yield Failure(cause, remedy)

    return inspect


class Cordon(cordon.Cordon):
    def __init__(self, is_due: IsDue) -> None:
        super().__init__()
        self.is_due = is_due

    def check(self, ctx: Context) -> Verdict:
        if not self.is_due(ctx):
            return Done()
        verdict = super().check(ctx)
        was_cordoned = isinstance(verdict, Done) and not ctx.step.changed and find_own_node(ctx)
        return Done(f"{ctx.node} was already cordoned, and will stay cordoned.") if was_cordoned else verdict


class Uncordon(cordon.Cordon):
    repeats_on_resume = False

    def __init__(self) -> None:
        super().__init__(cordoned=False)

    def check(self, ctx: Context) -> Verdict:
        if ctx.will_change(Cordon):
            return self.needed(ctx)
        return super().check(ctx) if ctx.has_changed(Cordon) else Done()

    def undo(self, saved: dict[str, object]) -> Sequence[Step]:
        return []


class DrainForMaintenance(drain.Drain):
    """Drains a node that will return. Pods without a controller stay, unless the policy is force."""

    def __init__(self, policy: str, is_due: IsDue = lambda _: True, remedy: str = REMEDY) -> None:
        super().__init__(force=policy == Policy.FORCE)
        self.policy, self.is_due, self.budget_remedy = policy, is_due, remedy

    def evicts(self, pod: Object) -> bool:
        return self.force or (self.policy == Policy.EVICT and bool(owner_kind(pod)))

    def remaining(self, ctx: Context) -> list[Object]:
        return list(filter(self.evicts, super().remaining(ctx)))

    def check(self, ctx: Context) -> Verdict:
        if ctx.waited:
            return super().check(ctx)
        if not self.is_due(ctx) or (node := node_to_drain(ctx)) is None:
            return Done()
        pods = _movable(ctx, node)
        stranded = _stranded(ctx, pods)
        kept = "".join(_kept(pod, pod in stranded) for pod in pods if not self.evicts(pod))
        if self.policy == Policy.SKIP:
            return Done(report=f"The drain policy is skip, so no pods are evicted.\n{kept}")
        leaving = self.remaining(ctx)
        if not (ctx.planning or leaving):
            return Done(report=kept)
        names = ", ".join(full_name(pod) for pod in stranded if self.evicts(pod) and owner_kind(pod))
        warning = names and f"No other node can run {names}, which will be down until {ctx.node} is back."
        warning = f"{warning} {self.budget_warning(ctx, leaving)}".strip()
        evictions = self.evictions(ctx, leaving, dict.fromkeys(map(full_name, stranded), NO_OTHER_NODE))
        budgets = "overriding" if self.force else "respecting"
        report = (
            f"{kept}Evict any pods that controllers start here between this plan and the drain, "
            f"{budgets} PodDisruptionBudgets.\n"
        )
        return Needed(evictions, warning, report, found=(leaving,))


def _kept(pod: Object, is_stranded: bool) -> str:
    unowned = "" if owner_kind(pod) else ", which has no controller"
    return f"Keep the pod {full_name(pod)}{unowned}{NO_OTHER_NODE * is_stranded}\n"
