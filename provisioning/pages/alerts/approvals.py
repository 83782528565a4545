"""Alerts about plans that need approval, and about approved plans that have not been started."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from controlplane.accounts.access import visible
from controlplane.accounts.models import Role, User
from nodes.models import Cluster
from provisioning.engine.models import Run, RunState
from provisioning.pages.alerts.base import MAX_PER_SOURCE, Alert, Fix, Kind
from provisioning.runs import approval_rules
from provisioning.workflows import WORKFLOWS

MAX_PLAN_AGE = timedelta(days=7)


def waiting_plans(user: User) -> Iterator[Alert]:
    if not Cluster.objects.filter(requires_approval=True).exists():
        return
    destructive = Q(workflow__in=[name for name, one in WORKFLOWS.items() if one.destructive])
    plans = Run.objects.filter(
        destructive | Q(rollback_of__isnull=False),
        Q(cluster__requires_approval=True) | Q(cluster=None),
        plan=True,
        parent=None,
        part_of=None,
        state=RunState.SUCCEEDED,
        changed=True,
        applications=None,
        finished_at__gt=timezone.now() - MAX_PLAN_AGE,
    )
    for plan in visible(plans, user).order_by("-id")[:MAX_PER_SOURCE]:
        status = approval_rules.approval_status(plan)
        if status is None or status.state not in ("needed", "given"):
            continue
        page, workflow = reverse("run", args=[plan.pk]), WORKFLOWS.get(plan.workflow)
        on = plan if workflow and not workflow.needs_global_role else None
        fix: Fix | None
        if status.state == "given":
            kind, state = Kind.APPROVAL_GIVEN, f"was approved by {status.by}"
            fix = Fix("Start the run", page, Role.OPERATOR, on)
        else:
            kind, state = Kind.APPROVAL_NEEDED, "needs another operator's approval"
            fix = (
                None
                if user.username == plan.requested_by
                else Fix("Review the plan", page, Role.OPERATOR, on)
            )
        text = f"was planned by {plan.requested_by}, and {state}."
        yield Alert(kind, "warn", "Approval", f"{plan.activity} {plan.subject}", page, text, fix)
