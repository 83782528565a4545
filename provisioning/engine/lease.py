"""A lease is a worker's right to work on a run.

It expires by the database's clock. Each new claim has a higher epoch, which invalidates earlier leases.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Case, F, Q, QuerySet, When
from django.db.models.functions import Coalesce, Now

from controlplane.write_lock import take_write_lock
from provisioning.engine.models import Run, RunState

WORKER_NAME = f"{socket.gethostname()}:{os.getpid()}"

_writing = threading.Lock()

# Every write of a run begins with this statement. The ORM is too slow to build it that often.
RENEWAL = """
    UPDATE provisioning_run SET lease_until = {later}
    WHERE id = %s AND epoch = %s AND state = 'running' AND lease_until > {now}
    RETURNING cancel_requested, waiting_for, takeovers, changed
"""
CLOCKS = {
    "postgresql": {"now": "STATEMENT_TIMESTAMP()", "later": "STATEMENT_TIMESTAMP() + %s::interval"},
    "sqlite": {
        "now": "STRFTIME('%%Y-%%m-%%d %%H:%%M:%%f', 'NOW')",
        "later": "STRFTIME('%%Y-%%m-%%d %%H:%%M:%%f', 'NOW', %s)",
    },
}


class LeaseLost(Exception):
    """This worker has lost the run's lease, and must write nothing more to the database or to a host."""


def after(seconds: float) -> Any:
    return Now() + timedelta(seconds=seconds)


def claimable() -> QuerySet[Run]:
    due = Q(state__in=(RunState.QUEUED, RunState.WAITING), wake_at__lte=Now(), held=False)
    orphaned = Q(state=RunState.RUNNING, lease_until__lte=Now())
    return Run.objects.filter(due | orphaned)


def release_database() -> None:
    """Return the connection to the pool before a wait. SQLite connections are not scarce, and stay open."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()


def _sqlite_write_lock() -> AbstractContextManager[object]:
    """Queue this process's writers. SQLite allows one writer, and the others would sleep and retry."""
    return _writing if connection.vendor == "sqlite" and not connection.in_atomic_block else nullcontext()


class Lease:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.epoch = run.epoch
        self.lost = False
        self.cancel_requested = run.cancel_requested
        self.pending_writes: Callable[[], None] | None = None  # the journal's writes

    @classmethod
    def claim(cls, run_id: int) -> "Lease | None":
        with _sqlite_write_lock(), transaction.atomic():
            won = (
                claimable()
                .filter(pk=run_id)
                .update(
                    state=RunState.RUNNING,
                    epoch=F("epoch") + 1,
                    takeovers=F("takeovers") + Case(When(state=RunState.RUNNING, then=1), default=0),
                    worker=WORKER_NAME,
                    lease_until=after(settings.NODEYARD_LEASE_SECONDS),
                    wake_at=None,
                    started_at=Coalesce("started_at", Now()),
                )
            )
            return cls(Run.objects.get(pk=run_id)) if won else None

    @contextmanager
    def fenced(self, **changes: Any) -> Iterator[None]:
        """Open a transaction that renews the lease, notices a cancel and sets `changes` on the run.

        Raise LeaseLost if the lease has expired or another worker has claimed the run.
        """
        self.flush_writes()
        with self._while_held(**changes):
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Like `fenced`, with the lock of the actions. That comes first, as it does in every action."""
        self.flush_writes()
        with _sqlite_write_lock(), transaction.atomic():
            take_write_lock()
            with self._while_held():
                yield

    def extend(self) -> None:
        """Renew the lease. Other threads may call only this method, because it does not touch the journal."""
        with self._while_held():
            pass

    @contextmanager
    def _while_held(self, **changes: Any) -> Iterator[None]:
        try:
            with _sqlite_write_lock(), transaction.atomic():
                stored = self._renew_or_raise()
                if changes := {name: new for name, new in changes.items() if (name, new) not in stored}:
                    Run.objects.filter(pk=self.run.pk).update(**changes)
                yield
        finally:
            release_database()

    def _renew_or_raise(self) -> list[tuple[str, Any]]:
        """Notice a cancel, and return the stored values of the fields that steps set most often."""
        with connection.cursor() as cursor:
            values = (f"{settings.NODEYARD_LEASE_SECONDS} seconds", self.run.pk, self.epoch)
            cursor.execute(RENEWAL.format(**CLOCKS[connection.vendor]), values)
            rows = cursor.fetchall()
        if not rows:
            self.lost = True
            raise LeaseLost
        ((cancel_requested, waiting_for, takeovers, changed),) = rows
        if cancel_requested:
            self.cancel_requested = True
        return [("waiting_for", waiting_for), ("takeovers", takeovers), ("changed", changed)]

    def flush_writes(self) -> None:
        store, self.pending_writes = self.pending_writes, None
        if store:
            with self.fenced(waiting_for=""):
                store()

    def before_wait(self) -> None:
        self.flush_writes()
        release_database()

    def renew(self, **changes: Any) -> None:
        with self.fenced(**changes):
            pass

    def park(self, seconds: float, waiting_for: str, **changes: Any) -> None:
        # An event that arrived during this turn has already set wake_at, and must still wake the run.
        wake_at = Coalesce("wake_at", after(seconds))
        self.renew(state=RunState.WAITING, waiting_for=waiting_for, wake_at=wake_at, takeovers=0, **changes)

    def hand_over(self) -> None:
        self.renew(state=RunState.QUEUED, wake_at=Now())
