"""Turns a request into the runs to create and the rules of their batch."""

from collections.abc import Sequence
from dataclasses import fields, replace

from controlplane.accounts.access import Principal, has_role_on
from controlplane.accounts.models import Role
from controlplane.errors import Refusal
from nodes.models import Node
from provisioning.engine.batches import Rules
from provisioning.engine.models import Run
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import BatchOptions, RunRequest, RunSpec, find_cluster, find_nodes
from provisioning.workflows.base.scope import Host, Scope
from provisioning.workflows.base.shared_reads import sharing_reads
from provisioning.workflows.base.workflow import AnyWorkflow


def find_workflow(name: str) -> AnyWorkflow:
    if name not in WORKFLOWS:
        remedy = f"Use one of: {', '.join(sorted(WORKFLOWS))}."
        raise Refusal(f"There is no workflow named {name!r:.80}.", remedy, field="workflow")
    return WORKFLOWS[name]


def specs_for(request: RunRequest, workflow: AnyWorkflow, user: Principal) -> list[RunSpec]:
    """Return the runs that a request asks for. A node or a cluster that the user cannot see is not found."""
    params, cluster = workflow.parse(request.params), find_cluster(request.cluster, user)
    if not has_role_on(user, Role.VIEWER) and (named := params.named_nodes()):
        # Check this first, so that the workflow's own errors cannot reveal these nodes.
        find_nodes(RunRequest(nodes=named), cluster, user)
    for name in ("hardware", "count", "stack", "overrides"):
        if getattr(request, name) and name not in workflow.targets.form_fields:
            raise Refusal(f"`{workflow.name}` does not accept `{name}`.", f"Leave out `{name}`.", field=name)
    with sharing_reads():
        specs = workflow.targets.resolve(workflow, request, cluster, user)
    if unknown := sorted(request.overrides.keys() - {spec.subject for spec in specs}):
        raise Refusal(
            f"{unknown[0]!r:.80} is not part of this run.",
            "Use only the names of this run's nodes or machines.",
            field="overrides",
        )
    return specs


def is_batch(request: RunRequest, workflow: AnyWorkflow, specs: list[RunSpec], plan: Run | None) -> bool:
    if workflow.targets.makes_batches:
        is_chosen = request.selector or request.count
        return bool(len(specs) > 1 or is_chosen or request.has_batch_options or (plan and plan.is_batch))
    for option in fields(BatchOptions):
        if getattr(request, option.name):
            raise Refusal(
                f"`{workflow.name}` makes a single run, so the batch option `{option.name}` does not apply.",
                f"Leave out `{option.name}`.",
                field=option.name,
            )
    return False


def rules_for(request: RunRequest, workflow: AnyWorkflow, specs: list[RunSpec], plan: Run | None) -> Rules:
    targets = (spec.hardware or spec.node for spec in specs if spec.subject == request.first)
    first = next((target.pk for target in targets if target), None)
    if request.first and first is None:
        raise Refusal(
            f"{request.first!r:.80} is not one of the run's nodes.",
            "Use only the names of this run's nodes or machines.",
            field="first",
        )
    if plan and plan.batch:
        rules = Rules(**plan.batch)
    else:
        in_turn = sum(workflow.scope.load(spec.scope).goes_first for spec in specs)
        rules = replace(workflow.batch_rules, in_turn=in_turn)
    return replace(
        rules,
        parallelism=request.parallelism or rules.parallelism,
        first=first or rules.first,
        max_failures=request.max_failures or rules.max_failures,
        per_pool=request.per_pool or rules.per_pool,
    )


def deleted_target(run: Run) -> str:
    return _deleted_target(run, _deleted_host_ids([run]))


def deleted_targets(runs: Sequence[Run]) -> dict[Run, str]:
    """For each run that needs a host or a cluster which the inventory no longer has, return its name."""
    gone = _deleted_host_ids(runs)
    return {run: name for run in runs if (name := _deleted_target(run, gone))}


def _deleted_host_ids(runs: Sequence[Run]) -> set[int]:
    ids = {host.id for run in runs for host in _hosts_in_scope(run)}
    return ids - set(Node.objects.filter(pk__in=ids).values_list("pk", flat=True))


def _hosts_in_scope(run: Run) -> list[Host]:
    workflow = WORKFLOWS.get(run.workflow)
    return (workflow.scope if workflow else Scope).hosts_in(run.scope)


def _deleted_target(run: Run, deleted_ids: set[int]) -> str:
    workflow = WORKFLOWS.get(run.workflow)
    if workflow and (own := workflow.targets.deleted_target(run)) is not None:
        return own
    if deleted := [host.name for host in _hosts_in_scope(run) if host.id in deleted_ids]:
        return deleted[0]
    if run.cluster_id or (run.node_id and not (workflow and workflow.needs_cluster)):
        return ""
    return f"The cluster of {run.subject}" if run.node_id else run.subject
