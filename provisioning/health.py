"""Whether runs can be carried out at all, and if not, why."""

from django.conf import settings

from provisioning.engine.models import Run, RunState
from provisioning.engine.upkeep import live_workers


def waiting_for(run: Run) -> str:
    """What a run is waiting for, including a worker if none can take it."""
    if run.is_finished:
        return ""
    workers = list(live_workers())
    if not workers:
        start = "`nodeyard worker`" if settings.NODEYARD_REDIS_URL else "`nodeyard serve` without --no-worker"
        return f"a worker, and none is running: start {start}"
    if run.state == RunState.QUEUED and not run.waiting_for:
        if run.held:
            return "its turn in the batch"
        if all(worker.busy >= worker.threads for worker in workers):
            return "a worker, and all of them are busy"
    return run.waiting_for
