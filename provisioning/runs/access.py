"""Who may start a run, and who may steer one: cancel, pause, resume, roll back or approve it."""

from collections.abc import Sequence
from dataclasses import replace

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.errors import Forbidden
from provisioning.engine.models import Run
from provisioning.workflows import WORKFLOWS
from provisioning.workflows.base.request import RunSpec
from provisioning.workflows.base.workflow import AnyWorkflow


def authorize_start(
    actor: Actor, workflow: AnyWorkflow | None, specs: Sequence[RunSpec], *, plan: bool = False
) -> None:
    """A plan changes nothing, so a viewer and a read-only token may make one.

    A workflow that can reach hosts outside a cluster needs the operator role even for a plan.
    """
    if workflow and workflow.needs_global_admin and specs:
        if not plan:  # the caller checks that a plan concerns only what the actor may see
            authorize(actor, Role.ADMIN)
    elif workflow is None or _needs_global_role(workflow, specs):
        authorize(replace(actor, read_only=False) if plan else actor, Role.OPERATOR)
    elif specs:
        hosts = [host.node for spec in specs for host in workflow.scope.hosts_in(spec.scope)]
        named = [item for spec in specs for item in (spec.cluster, spec.node) if item]
        role = workflow.scope.load(specs[0].scope).needed_role  # a batch's run for the cluster comes first
        authorize(actor, Role.VIEWER if plan else role, *named, *hosts)


def may_start(actor: Actor, workflow: AnyWorkflow, specs: Sequence[RunSpec]) -> bool:
    try:
        authorize_start(actor, workflow, specs)
    except Forbidden:
        return False
    return True


def _needs_global_role(workflow: AnyWorkflow, specs: Sequence[RunSpec]) -> bool:
    scopes = (workflow.scope.load(spec.scope) for spec in specs)
    return workflow.needs_global_role or any(scope.needs_global_role for scope in scopes)


def authorize_control(actor: Actor, run: Run) -> None:
    authorize(actor, Role.OPERATOR, run)
    authorize_start(actor, WORKFLOWS.get(run.workflow), [])


def may_control(actor: Actor, run: Run) -> bool:
    try:
        authorize_control(actor, run)
    except Forbidden:
        return False
    return True
