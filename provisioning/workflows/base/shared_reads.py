"""Lets the runs of one request share what they read about their cluster, instead of each reading it again."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

Read = TypeVar("Read", bound=Callable[..., Any])

_results: ContextVar[dict[Hashable, Any]] = ContextVar("shared_reads")


@contextmanager
def sharing_reads() -> Iterator[None]:
    """Nothing inside the block may change the inventory."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def shared(read: Read) -> Read:
    """Inside `sharing_reads`, read only once for the same arguments. Callers must not change the result."""

    @wraps(read)
    def read_once(*arguments: Hashable) -> Any:
        results, key = _results.get({}), (read, *arguments)
        if key not in results:
            results[key] = read(*arguments)
        return results[key]

    return cast(Read, read_once)
