"""Batches the database writes of steps that have nothing to do.

Most steps find at their first check that they have nothing to do. Their pending writes are
stored before any other write and before any wait, so the database stays in order and shows the step that is
taking time. If the worker dies first, those steps are simply checked again.
"""

from django.utils import timezone

from provisioning.engine.lease import Lease
from provisioning.engine.models import Attempt, LogChunk, RunStep, StepState
from provisioning.engine.step import Done

NOTHING_TO_DO = "Nothing to do."


class Journal:
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._idle: list[Attempt] = []
        self._current: Attempt | None = None

    def begin(self, row: RunStep) -> Attempt:
        """Begin the first attempt of a step, without writing to the database yet."""
        row.state, self._current = StepState.RUNNING, Attempt(step=row, number=1)
        self._lease.pending_writes = self._store
        return self._current

    def end_if_idle(self) -> bool:
        """End a step whose first check found nothing to do, unless it has a diff or a warning to store."""
        assert self._current
        row = self._current.step
        if row.verdict != Done.name or row.diff or row.warning or row.forecast:
            return False
        self._idle.append(self._current)
        row.state, self._current = StepState.SUCCEEDED, None
        self._lease.pending_writes = self._store
        return True

    def _store(self) -> None:
        idle, self._idle = self._idle, []
        begun = self._current if self._current and not self._current.pk else None
        Attempt.objects.bulk_create(one for one in (*idle, begun) if one and not one.pk)
        if idle:
            Attempt.objects.filter(pk__in=[one.pk for one in idle]).update(finished_at=timezone.now())
            LogChunk.objects.bulk_create(
                LogChunk(run=self._lease.run, attempt=one, text=f"{NOTHING_TO_DO}\n") for one in idle
            )
            rows = RunStep.objects.filter(pk__in=[one.step_id for one in idle])
            rows.update(state=StepState.SUCCEEDED, verdict=Done.name)
        if begun:
            RunStep.objects.filter(pk=begun.step_id).update(state=StepState.RUNNING)
