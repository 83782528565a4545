"""The state of each cluster's schedules."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from nodes.models import Cluster
from nodes.models.clusters import BelongsToCluster
from provisioning.engine.models import Run, RunState

GRACE = timedelta(minutes=5)  # a scheduled run that starts later than this counts as missed


class Schedule(BelongsToCluster):
    """The state of one of a cluster's schedules. The cluster's settings define when it runs."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="schedules")
    workflow = models.CharField(max_length=64)
    cron = models.CharField(max_length=100)
    due_at = models.DateTimeField(db_index=True)
    last_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    missed = models.TextField(blank=True, help_text="Why the last scheduled run was missed, if it was.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "workflow"], name="schedule_once")]

    def __str__(self) -> str:
        return f"the scheduled {self.workflow} of {self.cluster}"

    @property
    def is_overdue(self) -> bool:
        return timezone.now() - self.due_at > GRACE

    @property
    def problem(self) -> str:
        if self.is_overdue:
            return f"The run was due at {self.due_at:%F %H:%M} UTC, but no worker has started it."
        if not self.missed and self.last_run and self.last_run.state == RunState.FAILED:
            return f"The last run failed. {self.last_run.error}"
        return self.missed
