"""Every worker's background tasks: renewing its leases, and sweeping for runs that are due or orphaned.

Because every worker sweeps, no single scheduler can fail, and a lost queue message causes only a short delay.
"""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta

import structlog
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import QuerySet
from django.db.models.functions import Now

from controlplane.worker import stopping
from provisioning.engine import lifecycle
from provisioning.engine.lease import WORKER_NAME, Lease, LeaseLost, after, claimable, release_database
from provisioning.engine.models import LogChunk, Run, Worker

HEARTBEAT_SECONDS = 3
PRESUMED_DEAD_SECONDS = 15
MAX_BACKGROUND_TASKS = 32

log = structlog.get_logger(__name__)
_leases: set[Lease] = set()
_running_tasks: set[str] = set()


@contextmanager
def kept_alive(lease: Lease) -> Iterator[None]:
    _leases.add(lease)
    try:
        yield
    finally:
        _leases.discard(lease)


def live_workers() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gt=after(-PRESUMED_DEAD_SECONDS))


def renew_leases() -> None:
    for lease in _leases.copy():
        with suppress(LeaseLost):  # the run's thread notices at its next `raise_if_stopping`
            lease.extend()


def forward_cancel_requests() -> None:
    if leases := {lease.run.pk: lease for lease in _leases.copy()}:
        for run_id in Run.objects.filter(pk__in=leases, cancel_requested=True).values_list("pk", flat=True):
            leases[run_id].cancel_requested = True


def sweep() -> None:
    # Queue only as many runs as this worker could take, so a backlog does not flood the queue with repeats.
    free = max(settings.NODEYARD_WORKER_THREADS - len(_leases), 0)
    due = list(claimable().order_by("id").values_list("pk", flat=True)[:free])
    if due and not stopping.is_set():
        lifecycle.send(*due)


def send_heartbeat() -> None:
    if not stopping.is_set():
        figures = {"seen_at": Now(), "threads": settings.NODEYARD_WORKER_THREADS, "busy": len(_leases)}
        Worker.objects.update_or_create(name=WORKER_NAME, defaults=figures)


def remove_heartbeat() -> None:
    with suppress(DatabaseError):
        Worker.objects.filter(name=WORKER_NAME).delete()


def expire() -> None:
    Worker.objects.filter(seen_at__lt=after(-timedelta(days=1).total_seconds())).delete()
    if settings.NODEYARD_LOG_DAYS:
        cutoff = after(-timedelta(days=settings.NODEYARD_LOG_DAYS).total_seconds())
        old = LogChunk.objects.filter(time__lt=cutoff, run__finished_at__lt=cutoff)
        while some := list(old.values_list("pk", flat=True)[:5000]):  # short transactions
            LogChunk.objects.filter(pk__in=some).delete()


def background_task(name: str, work: Callable[[], None]) -> None:
    """Do slow work in a new thread, unless the same task is running or too many tasks are."""

    def run() -> None:
        try:
            _attempt(name, work)
        finally:
            connection.close()
            _running_tasks.discard(name)

    if name not in _running_tasks and len(_running_tasks) < MAX_BACKGROUND_TASKS and not stopping.is_set():
        _running_tasks.add(name)
        threading.Thread(target=run, name=name, daemon=True).start()


def start(more_tasks: Mapping[Callable[[], None], float] | None = None) -> None:
    """Start the periodic tasks. Each has its own thread, so that a slow queue cannot delay lease renewals."""
    tasks = {
        renew_leases: settings.NODEYARD_LEASE_SECONDS / 4,
        forward_cancel_requests: 0.5,
        sweep: 0.5,
        send_heartbeat: HEARTBEAT_SECONDS,
        expire: 3600,
        **(more_tasks or {}),
    }
    for task, seconds in tasks.items():
        start_repeating(task, seconds)


def start_repeating(task: Callable[[], None], seconds: float) -> None:
    threading.Thread(target=_repeat, args=(task, seconds), name=task.__name__, daemon=True).start()


def _repeat(task: Callable[[], None], seconds: float) -> None:
    while True:
        _attempt(task.__name__, task)
        time.sleep(seconds)


def _attempt(name: str, task: Callable[[], None]) -> None:
    try:
        task()
        release_database()
    except DatabaseError as error:
        log.warning("the database is unreachable or busy", task=name, error=str(error))
        connection.close()
    except Exception:
        log.exception("background task failed", task=name)
