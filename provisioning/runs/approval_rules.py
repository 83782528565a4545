"""Decides which runs need a second person's approval, and what an approval covers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from controlplane.accounts.access import has_role_on
from controlplane.accounts.models import Role, User, digest
from controlplane.errors import Forbidden
from nodes.hardware.occupancy import Occupancy
from nodes.models import Cluster, Node
from provisioning.engine.models import Run, RunState, RunStep
from provisioning.runs.models import Approval
from provisioning.workflows import WORKFLOWS

HOW_TO_GET_APPROVAL = "Make a plan, ask another operator to approve it, and start the run from that plan."


class NeedsApproval(Forbidden):
    pass


@dataclass(frozen=True)
class ApprovalStatus:
    state: str  # needed, given, used or declined
    by: str | None = None
    at: datetime | None = None


def is_destructive(run: Run) -> bool:
    """Whether a run is destructive. Every rollback is: for example, rolling back a join resets the node."""
    workflow = WORKFLOWS.get(run.workflow)
    if run.rollback_of_id or workflow is None:
        return True
    return workflow.is_destructive(run)


def cluster_requiring_approval(runs: Sequence[Run]) -> Cluster | None:
    """Return a cluster that requires an approval for these runs. For a batch, pass its child runs."""
    destructive = [run for run in runs if is_destructive(run)]
    guarded = Cluster.objects.filter(requires_approval=True).only("name")
    if not (destructive and guarded.exists()):
        return None
    nodes = {run.node_id for run in destructive}
    if machines := [run.hardware for run in destructive if run.hardware]:
        occupancy = Occupancy()
        nodes |= {node.pk for machine in machines for node in occupancy.possible_nodes(machine)}
    named = Q(pk__in={run.cluster_id for run in destructive} - {None})
    for run in (run for run in destructive if run.workflow in WORKFLOWS):
        named |= Q(name__in=WORKFLOWS[run.workflow].other_clusters(run))
    return guarded.filter(named | Q(nodes__in=nodes - {None})).first()


def approval_status(run: Run) -> ApprovalStatus | None:
    """Return the approval status of a plan or of the run started from it, or None if no approval applies."""
    approval = Approval.objects.filter(Q(plan=run) | Q(run=run)).first()
    if approval and (approval.declined or approval.run_id):
        return ApprovalStatus(
            "declined" if approval.declined else "used", approval.given_by, approval.given_at
        )
    if approval and _approver_is_authorized(approval) and approval.digest == digest_of(run):
        return ApprovalStatus("given", approval.given_by, approval.given_at)
    can_start = run.plan and run.state == RunState.SUCCEEDED and not (run.parent_id or run.part_of_id)
    return ApprovalStatus("needed") if can_start and cluster_requiring_approval(run.members()) else None


def _approver_is_authorized(approval: Approval) -> bool:
    approver = User.objects.filter(username=approval.given_by, is_active=True).first()
    return has_role_on(approver, Role.OPERATOR, approval.plan)


def _require_authorized_approver(approval: Approval) -> None:
    if not _approver_is_authorized(approval):
        cause = (
            f"The approval is no longer valid, because {approval.given_by} has been deactivated or "
            "suspended, or has lost the operator role for this plan."
        )
        raise NeedsApproval(cause, HOW_TO_GET_APPROVAL)


def digest_of(plan: Run) -> str:
    members = plan.members()
    steps = RunStep.objects.filter(run__in=members).order_by("id")
    hosts = Node.objects.filter(pk__in=steps.values("node")).order_by("id")
    workflow = WORKFLOWS.get(plan.workflow)
    renamed = plan.node_id if workflow and workflow.renames_node else None
    routes = hosts.values_list("id", "kubernetes_name", "address", "port", "via")
    covered = [
        [plan.workflow, plan.batch],
        [[one.node_id, one.hardware_id, one.cluster_id, one.params, one.scope] for one in members],
        [(pk, "" if pk == renamed else name, *route) for pk, name, *route in routes],
        [[step.name, step.verdict, _changes_of(step)] for step in steps.defer("outputs")],
    ]
    return digest(json.dumps(covered, sort_keys=True))


def _changes_of(step: RunStep) -> object:
    return step.diff if step.changes is None else [change["digest"] for change in step.changes]


def use_approval(root: Run, runs: Sequence[Run]) -> None:
    """Use up the plan's approval, if the runs need one. Call this in the transaction that creates any run."""
    if not (cluster := cluster_requiring_approval(runs)):
        return
    plan = root.from_plan
    approval = Approval.objects.filter(plan=plan).first() if plan else None
    if plan is None or approval is None:
        raise NeedsApproval(
            f"The cluster {cluster} requires a second person's approval for this {root.activity}.",
            HOW_TO_GET_APPROVAL,
        )
    _require_authorized_approver(approval)
    if plan.is_preview and approval.given_by == root.requested_by:
        raise NeedsApproval(
            f"Plan {plan.pk} was made with read access, so its author does not count as a second person.",
            f"Ask an operator other than {approval.given_by} to start the run.",
        )
    if approval.run_id is None and (approval.digest != digest_of(plan) or root.batch != plan.batch):
        cause = f"The nodes or the batch options differ from those that {approval.given_by} approved."
        raise NeedsApproval(cause, HOW_TO_GET_APPROVAL)
    if not Approval.objects.filter(pk=approval.pk, run=None).update(run=root):
        raise NeedsApproval(
            f"The approval of plan {plan.pk} has already been used for a run.",
            "Resume that run, or make a new plan.",
        )


def require_for_resume(root: Run, stopped: Sequence[Run]) -> None:
    """Raise NeedsApproval unless these stopped runs may be resumed.

    The run may be older than the cluster's rule, or its nodes' addresses may have been edited since.
    """
    if whole := root.part_of:
        root, stopped = whole, [whole]
    if root.plan or not (cluster := cluster_requiring_approval(stopped)):
        return
    approval = Approval.objects.filter(run=root).first()
    if approval is None:
        raise NeedsApproval(
            f"The cluster {cluster} requires an approval, but run {root.pk} was started without one.",
            HOW_TO_GET_APPROVAL,
        )
    _require_authorized_approver(approval)
    adds_own_nodes = any(run.hardware_id for run in stopped)
    if not (adds_own_nodes or _are_as_approved(approval, stopped)):
        raise NeedsApproval(
            f"The nodes have changed since {approval.given_by} approved the plan.", HOW_TO_GET_APPROVAL
        )


def _are_as_approved(approval: Approval, runs: Sequence[Run]) -> bool:
    if not approval.node_digests:
        return approval.digest == digest_of(approval.plan)
    # Compare each run separately, because other nodes of the batch may have been deleted.
    return all(
        run.from_plan and approval.node_digests.get(str(run.from_plan_id)) == digest_of(run.from_plan)
        for run in runs
    )
