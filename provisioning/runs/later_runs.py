"""Finds the runs that have changed a run's hosts since that run ended."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q

from controlplane.errors import Conflict
from nodes.models import Node
from provisioning.engine.models import Run, RunStep
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.scope import Scope, nodes_of


def own_nodes(run: Run) -> list[Node]:
    return [*([run.node] if run.node else []), *nodes_of(Scope.load(run.scope).nodes)]


def conflicts(siblings: Sequence[Run], since: datetime | None = None) -> dict[Run, Conflict]:
    """Return a Conflict for each run whose hosts another run has changed since then, or since the run ended.

    Pass one run, or children of one batch. The result is reliable only while the hosts are locked.
    """
    after = {run: time for run in siblings if run.applies and (time := since or run.finished_at)}
    if not after:
        return {}
    hosts = _hosts(siblings)
    machines = {run.hardware_id for run in siblings} - {None}
    on_same_hosts = Q(node__in=set().union(*hosts.values())) | Q(run__hardware__in=machines)
    steps = RunStep.objects.filter(on_same_hosts, changed=True, run__finished_at__gt=min(after.values()))
    steps = steps.exclude(run__workflow__in=_harmless_to(siblings[0].workflow))
    if parent := siblings[0].parent_id:
        steps = steps.exclude(run__parent=parent)

    on_node, on_machine = defaultdict(list), defaultdict(list)
    for step in steps.select_related("run", "node").only("run", "node__name"):
        on_node[step.node_id].append(step)
        on_machine[step.run.hardware_id].append(step)
    found = {}
    for run, time in after.items():
        near = [step for host in hosts[run.pk] for step in on_node[host]]
        near += on_machine[run.hardware_id] if run.hardware_id else []
        later = [one for one in near if one.run != run and one.run.finished_at and one.run.finished_at > time]
        if first := min(later, key=lambda step: step.pk, default=None):
            cause = f"{first.node or run.subject} has since been changed by {first.run}."
            found[run] = Conflict(cause, "Start a new run instead.", run=first.run_id)
    return found


def _hosts(runs: Sequence[Run]) -> dict[int, set[int]]:
    """Return, by run, the IDs of the nodes that it was requested for or has changed."""
    hosts = {run.pk: {node.pk for node in own_nodes(run)} for run in runs}
    changes = RunStep.objects.filter(run__in=hosts, changed=True).exclude(node=None)
    for run_id, node_id in changes.order_by().values_list("run", "node").distinct():
        hosts[run_id].add(node_id)
    return hosts


def _harmless_to(name: str) -> list[str]:
    harmless = [other for other, flow in WORKFLOWS.items() if not (flow.blocks_earlier_runs or other == name)]
    return [*harmless, *(WORKFLOWS[name].resumable_after if name in WORKFLOWS else ())]
