"""Summarizes a plan: how many changes it has, on which nodes, and which of them are destructive."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.template.defaultfilters import pluralize

from provisioning.engine.models import PassedOver, Run, RunState, RunStep

# The kinds of change whose target is a node, in a run that has no node of its own.
ON_NAMED_NODE = ("run-workflow",)


@dataclass(frozen=True)
class DestructiveChange:
    node: str | None
    text: str
    kind: str


@dataclass
class Group:
    """Nodes of a batch whose changes differ at most in their own names and addresses."""

    changes: int
    runs: list[int] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)


@dataclass
class PlanSummary:
    changes: int = 0
    nodes: list[str] = field(default_factory=list)
    destructive: list[DestructiveChange] = field(default_factory=list)
    deferred: list[str] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)

    @property
    def erasures(self) -> list[str]:
        return [f"{one.node}: {one.text}" for one in self.destructive if one.kind == "erase-disk"]

    @property
    def text(self) -> str:
        where = f" on {len(self.nodes)} node{pluralize(self.nodes)}" if self.nodes else ""
        counted = f"{self.changes} change{pluralize(self.changes)}{where}"
        total = f"{counted}, {len(self.destructive) or 'none'} destructive" if self.changes else "no changes"
        count = len(self.deferred)
        offline = f" {count} node{pluralize(count, ' is,s are')} offline, and deferred." if count else ""
        return f"Plan: {total}.{offline}"


def summarize(plan: Run) -> PlanSummary | None:
    """Return the summary of a successful plan, or None for any other run or for a plan that has only text."""
    if not (plan.plan and plan.state == RunState.SUCCEEDED) or lacks_digests(plan):
        return None
    parts = list(plan.parts.all())
    children = list(Run.objects.filter(parent__in=[plan, *parts]).order_by("id"))
    members = [*(one for one in (plan, *parts) if not one.is_batch), *children]
    summary = PlanSummary(deferred=[one.subject for one in members if one.passed_over == PassedOver.OFFLINE])
    by_id = {one.pk: one for one in members if not one.passed_over}
    likenesses: dict[int, list[str]] = defaultdict(list)
    nodes: dict[str, None] = {}
    steps = RunStep.objects.filter(run__in=by_id).exclude(diff="").order_by("run", "id")
    for run_id, node, changes in steps.values_list("run", "node__name", "changes"):
        host = node or (by_id[run_id].subject if by_id[run_id].hardware_id else None)
        for change in changes or ():
            name = change["target"] if change["kind"] in ON_NAMED_NODE else host
            likenesses[run_id].append(change["likeness"])
            nodes |= {name: None} if name else {}
            summary.destructive += (
                [DestructiveChange(name, change["text"], change["kind"])] if change["destructive"] else []
            )
    summary.changes, summary.nodes = sum(map(len, likenesses.values())), list(nodes)
    groups: dict[tuple[str, ...], Group] = {}
    for run in (one for one in by_id.values() if one.parent_id and (plan.is_batch or likenesses[one.pk])):
        group = groups.setdefault(tuple(likenesses[run.pk]), Group(len(likenesses[run.pk])))
        group.runs.append(run.pk)
        group.nodes.append(run.subject)
    summary.groups = sorted(groups.values(), key=lambda group: not group.changes)
    return summary


def lacks_digests(plan: Run) -> bool:
    """Whether the plan was stored without digests, which a run needs in order to be checked against it."""
    first = plan.children.order_by("id").first() or plan
    return first.steps.filter(changes__isnull=True).exists()
