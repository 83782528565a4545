"""Blocking calls that a cancel, or a worker that is stopping, can end.

The caller of a step installs a `Supervisor`. Any wait below it that lasts longer than `GRACE_SECONDS` asks
that supervisor several times a second whether to go on, so an interruption acts like a timeout that came
early. Calls that are answered promptly are never interrupted.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

POLL_SECONDS = 0.25
GRACE_SECONDS = 3.0

T = TypeVar("T")


class Supervisor:
    """This default never interrupts and reports nothing."""

    def raise_if_interrupted(self) -> None:
        pass

    def log(self, line: str) -> None:
        pass

    def set_waiting_for(self, what: str) -> None:
        """An empty text means that the wait is over."""


_UNSUPERVISED = Supervisor()
_current: ContextVar[Supervisor] = ContextVar("supervisor")


def supervisor() -> Supervisor:
    return _current.get(_UNSUPERVISED)


@contextmanager
def supervised_by(new: Supervisor) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)


def polls(seconds: float = math.inf) -> Iterator[float]:
    """Yield the time waited so far, until `seconds` are over. The loop's body blocks for `POLL_SECONDS`."""
    began, waited = time.monotonic(), 0.0
    while waited <= seconds:
        if waited > GRACE_SECONDS:
            supervisor().raise_if_interrupted()
        yield waited
        waited = time.monotonic() - began


def interruptible(call: Callable[[], T], on_poll: Callable[[], None] = lambda: None) -> T:
    """Make a call that cannot be polled, in another thread, which therefore must not use the database.

    After an interruption that thread is left to its own timeout, and its result is dropped.
    """
    result: futures.Future[T] = futures.Future()

    def make_call() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    # A daemon, unlike an executor's thread, cannot keep the process from ending.
    threading.Thread(target=make_call, name="blocking call", daemon=True).start()
    for _ in polls():
        if futures.wait([result], POLL_SECONDS).done:
            break
        on_poll()
    return result.result()
