"""Runs the Celery worker in a thread, for both `nodeyard serve` and `nodeyard worker`."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from celery.worker import state
from django.conf import settings
from django.dispatch import Signal

from controlplane.celery import app
from controlplane.installation import load_views

HANDOVER_SECONDS = 25

# Set when this process has a worker.
started = threading.Event()
# Set when this process should release its runs to other workers and exit.
stopping = threading.Event()
# Sent by a server that starts without a worker.
serving_alone = Signal()


def on_stop_signal(then: Callable[[], None] = lambda: None) -> None:
    def handle(*_: object) -> None:
        stopping.set()
        then()

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)


@contextmanager
def running_worker() -> Iterator[threading.Thread]:
    load_views()  # notifications link to pages
    started.set()
    worker = app.WorkController(
        pool="threads",
        concurrency=settings.NODEYARD_WORKER_THREADS,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    thread = threading.Thread(target=worker.start, name="celery", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        stopping.set()
        state.should_stop = 0  # type: ignore[assignment]  # an exit status, not a flag
        thread.join(HANDOVER_SECONDS)
