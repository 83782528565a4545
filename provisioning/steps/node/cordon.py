"""Cordoning and uncordoning a node. The reason is an annotation, so that kubectl shows it too."""

from collections.abc import Sequence
from typing import Any

from nodes.models import Point
from provisioning.engine.changes import Change
from provisioning.engine.step import Done, Needed, Verdict
from provisioning.state.objects import CORDON_REASON, cordon_reason
from provisioning.steps.base.context import Context, Step
from provisioning.steps.node.own_node import find_own_node, node_to_drain
from provisioning.steps.site_scripts.points import ScriptsAt


class Cordon(Step):
    name = "cordon"
    repeats_on_resume = True  # someone may have uncordoned the node while the run was stopped

    def __init__(self, *, cordoned: bool = True, reason: str | None = None) -> None:
        """Without a `reason`, a node that is already cordoned keeps its own, and any other gets the run's."""
        self.cordoned, self.reason = cordoned, reason
        self.name = Cordon.name if cordoned else "uncordon"
        self.title = "Cordon the node" if cordoned else "Uncordon the node"

    def check(self, ctx: Context) -> Verdict:
        node = node_to_drain(ctx)
        if node and node["spec"].get("unschedulable", False) != self.cordoned:
            return self.needed(ctx)
        if node and self.cordoned and self.reason not in (None, cordon_reason(node)):
            says = "Change the reason for the cordon of {target} to: {new}"
            return Needed([Change("cordon-reason", ctx.node.kubernetes_name, new=self.reason, says=says)])
        return Done()

    def needed(self, ctx: Context) -> Needed:
        kind, ending = "cordon" if self.cordoned else "uncordon", ": {new}" if self.reason else "."
        says = kind.capitalize() + " the Node {target}" + ending
        return Needed([Change(kind, ctx.node.kubernetes_name, new=self.reason, says=says)])

    def apply(self, ctx: Context) -> None:
        if node := find_own_node(ctx):
            ctx.remember(was_cordoned=node["spec"].get("unschedulable", False), reason=cordon_reason(node))
            usual = f"{ctx.run.activity}, run {ctx.run.pk} of {ctx.run.requested_by}"
            reason = usual if self.reason is None else self.reason
            annotations = {CORDON_REASON: reason if self.cordoned and reason else None}
            changes = {"metadata": {"annotations": annotations}, "spec": {"unschedulable": self.cordoned}}
            ctx.kube.patch(ctx.node_path, node, changes)

    def undo(self, saved: dict[str, Any]) -> Sequence[Step]:
        if saved.get("was_cordoned", not self.cordoned):
            return [Cordon(reason=saved.get("reason"))]
        return uncordoning(Cordon(cordoned=False))


def uncordoning(step: Step) -> list[Step]:
    """Return the step that uncordons a node, and the place for the site's scripts that follow it."""
    return [
        step,
        ScriptsAt(Point.AFTER_UNCORDON.value, lambda ctx: ctx.will_change(step) or ctx.has_changed(step)),
    ]
