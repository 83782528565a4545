"""The interface that a snapshot storage provides in addition to Django's storage API."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from django.core.files import File
from django.core.files.storage import Storage


class SnapshotStorage(Storage):
    """`save` takes a Stream and atomically replaces any file of that name. `open` streams the file."""

    def check(self) -> None:
        """Raise an error if files cannot be stored here. Changes nothing."""
        raise NotImplementedError

    def remove(self, name: str) -> bool:
        """Delete the file, and return whether the storage keeps its versions."""
        self.delete(name)
        return False

    def translating_errors(self) -> AbstractContextManager[None]:
        """Return a context manager that converts this storage's errors into Failure."""
        raise NotImplementedError


class Stream(File):
    """Content that can be read once, and whose size is not known."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        super().__init__(None)
        self._chunks = chunks

    def chunks(self, chunk_size: Any = None) -> Iterator[bytes]:
        return iter(self._chunks)
