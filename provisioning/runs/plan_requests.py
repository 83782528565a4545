"""Validates a request that starts a run from a plan."""

from typing import Any

from controlplane.accounts.access import Principal, visible
from controlplane.errors import Conflict, Refusal
from nodes import selectors
from nodes.hardware.occupancy import Occupancy
from nodes.models import Node
from provisioning.engine.models import Run, RunState
from provisioning.runs import plan_summary
from provisioning.runs.models import Approval
from provisioning.runs.requests import deleted_targets, find_workflow
from provisioning.workflows.base.on_hardware import OnHardware
from provisioning.workflows.base.request import RunRequest, RunSpec, find_cluster, find_nodes
from provisioning.workflows.base.scope import Scope
from provisioning.workflows.base.workflow import AnyWorkflow


def find_plan(plan_id: int, user: Principal) -> Run:
    plan = visible(Run.objects.filter(pk=plan_id, plan=True), user).first()
    if plan is None:
        raise Refusal(
            f"There is no plan {plan_id}.",
            "Check the ID. To make a plan, use `--plan`, or `plan: true` in the API.",
            field="from_plan",
        )
    if whole := (plan.parent or plan).part_of_id:
        cause = f"Plan {plan_id} is a part of plan {whole}."
        raise Conflict(cause, f"Start plan {whole} instead.", field="from_plan")
    if plan.state != RunState.SUCCEEDED:
        raise Conflict(
            f"Plan {plan_id} is in the state {plan.state}.",
            "Start a run only from a plan that has succeeded.",
            field="from_plan",
        )
    if declined := Approval.objects.filter(plan=plan.parent_id or plan.pk, declined=True).first():
        cause = f"{declined.given_by} has declined plan {declined.plan_id}."
        raise Conflict(cause, "Make a new plan.", field="from_plan")
    if plan_summary.lacks_digests(plan):
        cause = (
            f"Plan {plan_id} was made by an earlier release of Nodeyard, "
            "so a run cannot be checked against it."
        )
        raise Conflict(cause, "Make a new plan.", field="from_plan")
    return plan


def specs_from(plan: Run, request: RunRequest, user: Principal) -> list[RunSpec]:
    """Return the plan's runs. The request may repeat the plan's values, but may not differ from them."""
    planned = plan.members()
    specs = [
        RunSpec.like(
            run, from_plan=run, rollback_of=run.rollback_of, notes=[] if run.passed_over else run.notes
        )
        for run in planned
    ]
    workflow = find_workflow(plan.workflow)
    differs = (
        deleted_targets(planned)
        or request.plan
        or request.workflow not in ("", plan.workflow)
        or any(request.cluster not in ("", str(spec.cluster)) for spec in specs)
        or _names_other_nodes(request, specs, user)
        or any(
            request.params_for(spec.subject) and _params_with_defaults(request, workflow, spec) != spec.params
            for spec in specs
        )
    )
    if differs:
        cause = (
            f"The request does not match plan {plan.pk}, or something that the plan needs has been deleted."
        )
        raise Conflict(cause, "Send only `from_plan`, or make a new plan.", field="from_plan")
    if not request.params and any(run.params.get("confirm") and run.applications.exists() for run in planned):
        cause = f"Plan {plan.pk} includes a typed confirmation, which has already been used for a run."
        raise Conflict(cause, "Resume that run, or make a new plan.", field="from_plan")
    for spec in specs:
        workflow.require_suitable_cluster(_named_in(spec), spec.cluster)
    return specs


def _named_in(spec: RunSpec) -> list[Node]:
    if spec.node:
        return [spec.node]
    ids = [host.id for host in Scope.load(spec.scope).nodes]
    return sorted(Node.objects.filter(pk__in=ids), key=lambda node: ids.index(node.pk))


def _names_other_nodes(request: RunRequest, specs: list[RunSpec], user: Principal) -> bool:
    if any(spec.hardware for spec in specs):
        return _names_other_machines(request, specs)
    if request.hardware or request.count:
        return True
    if not (request.nodes or request.selector):
        return False
    named = set(find_nodes(request, find_cluster(request.cluster, user), user))
    planned = {node for spec in specs for node in _named_in(spec)}
    if all(spec.node for spec in specs):
        return named != planned
    # Such a run may get more hosts from its parameters. If it has no hosts, a node only names the cluster.
    return not (named <= planned if planned else {node.cluster for node in named} == {specs[0].cluster})


def _names_other_machines(request: RunRequest, specs: list[RunSpec]) -> bool:
    planned = {spec.subject if request.hardware else str(spec.node) for spec in specs}
    rules = selectors.parse(request.selector) if request.selector else []
    match = all(selectors.all_hold(rules, spec.hardware.selectable_labels) for spec in specs if spec.hardware)
    given = set(request.hardware or request.nodes)
    return given not in (set(), planned) or request.count not in (None, len(specs)) or not match


def _params_with_defaults(request: RunRequest, workflow: AnyWorkflow, spec: RunSpec) -> dict[str, Any]:
    params, nodes = workflow.parse(request.params_for(spec.subject)), _named_in(spec)
    if isinstance(workflow, OnHardware) and spec.hardware:
        return workflow.job(params, spec.hardware, spec.cluster, Occupancy()).params.model_dump()
    return (workflow.with_defaults(params, nodes[0], spec.cluster) if nodes else params).model_dump()
