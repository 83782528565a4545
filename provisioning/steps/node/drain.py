"""Evicting a node's pods, within their PodDisruptionBudgets."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from controlplane.errors import some_of
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict, Wait
from provisioning.errors import Failure
from provisioning.remote.kube import Denial, Object, pod_path
from provisioning.state import placement
from provisioning.state.objects import full_name, is_ready, labels_of
from provisioning.state.pods import controller_of, is_exempt_from_drain, is_terminating, owner_kind, selects
from provisioning.steps.base.context import Context, Step
from provisioning.steps.node.own_node import find_own_node, node_to_drain

BUDGET_REMEDY = (
    "Make room for the workload on another node, or relax the PodDisruptionBudget. "
    "To delete the pod anyway, run `reset` with force set to true."
)
DENIAL_REMEDY = (
    "Fix what the denial reports and resume the run, or start a new run with a longer timeout. "
    "The force option overrides only PodDisruptionBudgets, not admission webhooks or policies."
)
FINALIZER_REMEDY = (
    "Fix the controller that owns the finalizer, or remove the finalizer with `kubectl patch`. "
    "Then resume the run. The force option overrides only PodDisruptionBudgets, and removes no finalizers."
)
POD_REMEDY = "Read the pods' events with `kubectl describe pod`, fix the cause, then resume the run."


def pods_on(ctx: Context, node: Object | None) -> list[Object]:
    if node is None:
        return []
    return ctx.kube.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node['metadata']['name']}")


def budgets_of(ctx: Context, pods: list[Object]) -> list[tuple[Object, Object]]:
    """Return a (pod, budget) pair for each PodDisruptionBudget that covers one of the pods."""
    budgets = ctx.kube.list("/apis/policy/v1/poddisruptionbudgets") if pods else []
    return [
        (pod, budget)
        for pod in pods
        for budget in budgets
        if budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and selects(budget["spec"].get("selector"), labels_of(pod))
    ]


def _blocks(pod: Object, budget: Object) -> str:
    return f"The PodDisruptionBudget {full_name(budget)} does not allow the eviction of {full_name(pod)}."


def budgets_can_allow(
    ctx: Context, remedy: str = BUDGET_REMEDY, pods: list[Object] | None = None
) -> Iterator[Failure]:
    """Report budgets that allow no eviction although all of their pods are healthy.

    Waiting does not help with such a budget. But some operators relax their budgets once the node is
    cordoned, so for a cordoned node this reports nothing, and the drain waits for every budget.
    """
    node = find_own_node(ctx)
    if node is None or node["spec"].get("unschedulable"):
        return
    if pods is None:
        pods = [
            pod
            for pod in pods_on(ctx, node)
            if is_ready(pod) and not is_exempt_from_drain(pod) and not is_terminating(pod)
        ]
    for pod, budget in budgets_of(ctx, pods):
        status = budget.get("status", {})
        is_full = 0 < status.get("expectedPods", 0) <= status.get("currentHealthy", 0)
        if is_full and not status.get("disruptionsAllowed") and not status.get("disruptedPods"):
            hint = "If a Kubernetes operator relaxes this budget for cordoned nodes, run `cordon` first."
            yield Failure(_blocks(pod, budget), f"{remedy} {hint}")


class Drain(Step):
    name = "drain"
    title = "Drain the node"
    irreversible = repeats_on_resume = True
    budget_remedy = BUDGET_REMEDY

    def __init__(self, *, force: bool) -> None:
        self.force = force

    def remaining(self, ctx: Context) -> list[Object]:
        node = node_to_drain(ctx)
        # Only a live kubelet confirms that a pod has terminated.
        confirms = node is not None and is_ready(node) and not ctx.inputs.host_gone
        pods = [
            pod
            for pod in pods_on(ctx, node)
            if not is_exempt_from_drain(pod) and (confirms or not is_terminating(pod))
        ]
        # A replacement pod that tolerates the cordon may be scheduled here. Evicting it too would never end.
        first_seen = ctx.outputs(self)["pods"] if ctx.waited else None
        return [pod for pod in pods if first_seen is None or pod["metadata"]["uid"] in first_seen]

    def check(self, ctx: Context) -> Verdict:
        pods = self.remaining(ctx)
        if not pods:
            return Done()
        return Needed(self.evictions(ctx, pods), self.budget_warning(ctx, pods), found=(pods,))

    def evictions(self, ctx: Context, pods: list[Object], remarks: Mapping[str, str] = {}) -> list[Change]:
        """Describe the evictions. `remarks` has text to append, by the pod's namespace/name."""
        protected = {full_name(pod) for pod, _ in budgets_of(ctx, pods if self.force else [])}
        return [
            eviction(pod, remarks.get(full_name(pod), ""), against_budget=full_name(pod) in protected)
            for pod in pods
        ]

    def budget_warning(self, ctx: Context, pods: list[Object]) -> str:
        ready = [pod for pod in pods if is_ready(pod)] if ctx.planning and not self.force else []
        budgets = (budget for _, budget in budgets_of(ctx, ready))
        names = sorted(
            {full_name(one) for one in budgets if not one.get("status", {}).get("disruptionsAllowed")}
        )
        says = "The drain may time out, because these PodDisruptionBudgets currently allow no eviction: {}."
        return says.format(some_of(names, 10)) if names else ""

    def apply(self, ctx: Context, pods: list[Object]) -> None:
        if not ctx.waited:
            ctx.save(pods=[pod["metadata"]["uid"] for pod in pods])
        protected, denials = [], []
        for pod in pods:  # only the pods that `check` has listed
            if is_terminating(pod):
                continue
            if (denial := ctx.kube.evict(pod)) is None:
                ctx.log(f"Evicted {full_name(pod)}.")
            elif not denial.is_by_budget:
                denials.append(describe_denial(pod, denial))
            elif self.force:
                ctx.kube.delete(pod_path(pod), pod)
                ctx.log(f"Deleted {full_name(pod)} by force, overriding its PodDisruptionBudget.")
            else:
                protected.append(pod)
        raise self._wait(ctx, pods, protected, denials)

    def _wait(self, ctx: Context, pods: list[Object], protected: list[Object], denials: list[str]) -> Wait:
        budgets = [_blocks(pod, budget) for pod, budget in budgets_of(ctx, protected)]
        holds = [
            f"{full_name(pod)} is held by the finalizer {', '.join(pod['metadata']['finalizers'])}."
            for pod in pods
            if is_terminating(pod) and pod["metadata"].get("finalizers")
        ]
        reasons = [*denials, *budgets, *holds]
        if reasons != ctx.outputs(self).get("reasons", []):
            ctx.log("\n".join(reasons) or "The evictions are no longer blocked.")
            ctx.save(reasons=reasons)
        if denials:
            what, remedy = "the cluster to allow the evictions", DENIAL_REMEDY
        elif budgets:
            what, remedy = "PodDisruptionBudgets to allow the evictions", self.budget_remedy
        else:
            what, remedy = "the evicted pods to terminate", FINALIZER_REMEDY if holds else POD_REMEDY
        status = (
            " ".join(reasons[:10]) or f"Pods still on the node: {some_of(list(map(full_name, pods)), 10)}."
        )
        return Wait(what, ctx.timeout, remedy, status=status)


def describe_denial(pod: Object, denial: Denial) -> str:
    return f"The eviction of {full_name(pod)} was denied: {denial.message.rstrip('.')}."


def eviction(pod: Object, remark: str = "", *, against_budget: bool = False) -> Change:
    """Describe an eviction. It is destructive if the pod or its data is lost, or if it overrides a budget."""
    if is_terminating(pod):
        return Change("await-pod", full_name(pod), says="Wait for {target} to terminate", incidental=True)
    losses = _losses(pod) + ["its PodDisruptionBudget may be overridden"] * against_budget
    return _pod_change("evict-pod", "Evict", pod, losses, remark)


def forced_deletion(pod: Object) -> Change:
    return _pod_change("delete-pod", "Delete by force the pod", pod, _losses(pod))


def _losses(pod: Object) -> list[str]:
    return ([] if controller_of(pod) else ["no controller will recreate it"]) + _data_losses(pod)


def stop_by_reset(pod: Object) -> Change:
    """Describe how a host's reset stops a pod that the drain leaves, such as a DaemonSet's pod."""
    return _pod_change("stop-pod", "Stop the pod", pod, _data_losses(pod))


def _data_losses(pod: Object) -> list[str]:
    has_data = any("emptyDir" in volume for volume in pod["spec"].get("volumes", []))
    return ["its emptyDir data will be lost"] * has_data


def _pod_change(kind: str, verb: str, pod: Object, losses: list[str], remark: str = "") -> Change:
    """A destructive change targets the pod's controller, so that a new replica counts as the same change."""
    name, owner = full_name(pod), controller_of(pod)
    is_replica = owner and losses and owner_kind(pod) != "Node"  # a Node owns all of its static pods
    return Change(
        kind,
        f"{pod['metadata']['namespace']}/{owner['name']}" if owner and is_replica else name,
        (owner or pod["metadata"])["uid"],
        says=verb + " {note}",
        note=name + (f" ({'; '.join(losses)})" if losses else "") + remark,
        destructive=bool(losses),
        incidental=True,
    )


def evictions_by(ctx: Context, node: Object | None, taints: Iterable[Object]) -> list[Change]:
    """Describe the evictions that new NoExecute taints cause. These ignore PodDisruptionBudgets."""
    evicting = [taint for taint in taints if taint.get("effect") == "NoExecute"]
    pods = [pod for pod in pods_on(ctx, node) if owner_kind(pod) != "Node"] if evicting else []
    remark = ", which does not tolerate the new taint (PodDisruptionBudgets do not apply)"
    return [
        replace(eviction(pod, remark), destructive=True)
        for pod in pods
        if not is_terminating(pod) and not all(placement.tolerates(pod, taint) for taint in evicting)
    ]
