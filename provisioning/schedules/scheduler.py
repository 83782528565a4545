"""Starting scheduled runs. Every worker tries, and the one that advances `due_at` starts the run."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from cronsim import CronSim
from django.db import transaction
from django.utils import timezone

from controlplane.accounts.actor import Actor
from controlplane.errors import Refusal
from nodes.models import Cluster
from provisioning.engine.models import SCHEDULER, UNFINISHED, Run, RunState
from provisioning.notifications.announcements import announce
from provisioning.runs import actions, approval_rules, windows
from provisioning.schedules.models import GRACE, Schedule
from provisioning.webhooks.models import Event
from provisioning.workflows.base.request import RunRequest
from provisioning.workflows.base.rolling import all_hosts

SETTINGS = {
    "check": "check_schedule",
    "etcd-snapshot": "snapshot_schedule",
    "etcd-defrag": "defrag_schedule",
    "patch": "patch_schedule",
}
CHECKS_KEPT = timedelta(days=7)


def next_time(cron: str) -> datetime:
    return next(CronSim(cron, timezone.now()))


def sync_schedules(instance: Cluster, update_fields: frozenset[str] | None = None, **_: Any) -> None:
    """Update a cluster's schedules from its settings. They begin once the cluster is created or adopted."""
    for workflow, setting in SETTINGS.items():
        if update_fields is not None and not update_fields & {setting, "endpoint"}:
            continue
        if not (cron := instance.endpoint and getattr(instance, setting)):
            instance.schedules.filter(workflow=workflow).delete()
        elif not instance.schedules.filter(workflow=workflow, cron=cron).exists():
            fresh = {"cron": cron, "due_at": next_time(cron), "missed": ""}
            instance.schedules.update_or_create(workflow=workflow, defaults=fresh)


def start_due() -> None:
    for schedule in Schedule.objects.filter(due_at__lte=timezone.now()).order_by("due_at"):
        start_scheduled_run(schedule)


@transaction.atomic
def start_scheduled_run(schedule: Schedule) -> None:
    """Start a due schedule's run, only once even if several scheduled times were missed."""
    row = Schedule.objects.filter(pk=schedule.pk)
    if not row.filter(due_at=schedule.due_at).update(due_at=next_time(schedule.cron)):
        return
    run, why = schedule.last_run, ""
    if run and windows.is_waiting(run):
        return  # it goes on in the next window
    if run and not run.is_finished:
        why = f"The previous run ({run.pk}) had not finished."
    else:
        try:
            run = _start(schedule)
        except Refusal as refusal:
            why = f"{refusal.cause} {refusal.remedy}"
    if not why and timezone.now() - schedule.due_at > GRACE:
        why = f"No worker was running, so run {run and run.pk} started late."
    missed = why and f"The run due at {schedule.due_at:%F %H:%M} UTC was missed. {why}"
    row.update(last_run=run, missed=missed)
    if missed:
        schedule_missed(schedule, missed)


def _start(schedule: Schedule) -> Run:
    request = RunRequest(workflow=schedule.workflow, cluster=schedule.cluster.name)
    actor = Actor.system(SCHEDULER, "schedule")
    try:
        return actions.start(request, actor=actor)
    except approval_rules.NeedsApproval:
        plan = actions.start(replace(request, plan=True), actor=actor)
        Run.objects.filter(pk=plan.pk).update(is_preview=True)  # the schedule is not the second person
        return plan


def clear_missed(run: Run, **_: Any) -> None:
    """Let a successful manual run on the whole cluster clear a failed or missed scheduled run."""
    is_candidate = run.workflow in SETTINGS and run.state == RunState.SUCCEEDED
    if not is_candidate or run.plan or run.parent_id or run.requested_by == SCHEDULER:
        return
    node_ids = {one.node_id for one in run.members()}
    is_every_host = (
        run.workflow == "patch" and run.cluster and node_ids >= {one.pk for one in all_hosts(run.cluster)}
    )
    if None in node_ids or is_every_host:
        schedule = Schedule.objects.filter(cluster=run.cluster_id, workflow=run.workflow)
        schedule.update(missed="")
        schedule.exclude(last_run__state__in=UNFINISHED).update(last_run=run)


def delete_old_checks() -> None:
    """Delete old scheduled checks. Their findings stay in the inventory, and their audit events are kept."""
    old = Run.objects.filter(
        requested_by=SCHEDULER, only_reads=True, parent=None, finished_at__lt=timezone.now() - CHECKS_KEPT
    )
    for run in old.exclude(pk__in=Schedule.objects.exclude(last_run=None).values("last_run")):
        run.delete()


def schedule_missed(schedule: Schedule, why: str) -> None:
    summary = f"Scheduled {schedule.workflow} of {schedule.cluster}: {why}"
    data = {"workflow": schedule.workflow, "due_at": schedule.due_at, "error": why}
    announce(Event.SCHEDULE_MISSED, None, schedule.cluster_id, summary, data)
