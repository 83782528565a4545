"""The queries for runs that several pages share."""

from typing import Any

from django.db.models import QuerySet

from controlplane.accounts.access import has_role_on, visible
from controlplane.accounts.models import Role
from nodes.models import Node, cluster_secrets
from provisioning.engine.models import SCHEDULER, Run, RunState, RunStep
from provisioning.workflows.base.scope import Scope


def listed_runs() -> QuerySet[Run]:
    """Return all runs, newest first, with the related data that `runs/table.html` shows."""
    return Run.objects.select_related("cluster").defer(*cluster_secrets("cluster__")).order_by("-id")


def without_scheduled_checks(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Exclude scheduled checks that succeeded, because they would soon fill a short list."""
    return runs.exclude(requested_by=SCHEDULER, only_reads=True, state=RunState.SUCCEEDED)


def top_level(runs: QuerySet[Run], user: Any) -> QuerySet[Run]:
    """Exclude the child runs of each batch, unless the batch includes a cluster that the user cannot see."""
    if has_role_on(user, Role.VIEWER):
        return runs.filter(parent=None)
    return runs.exclude(parent__in=visible(Run.objects.filter(batch__isnull=False), user))


def within_one_cluster(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Exclude child runs, except those of a batch that spans clusters and so is in no cluster's list."""
    return runs.filter(parent__cluster=None)


def on_node(runs: QuerySet[Run], name: str) -> QuerySet[Run]:
    """Return a node's runs, and the runs of a cluster or another node that have steps on this node."""
    with_steps = RunStep.objects.filter(node__name=name).order_by().values("run")
    return runs.filter(pk__in=Run.objects.filter(node__name=name).values("pk").union(with_steps))


def hosts_of(run: Run) -> list[tuple[str, bool]]:
    """Return the current name of each node in a run's scope, and whether it is still in the inventory."""
    recorded = {host.id: host.name for host in Scope.load(run.scope).nodes}
    known = dict(Node.objects.filter(pk__in=recorded).values_list("pk", "name"))
    return [(known.get(pk, name), pk in known) for pk, name in recorded.items()]
