"""What the store asks of a storage, beyond Django's API."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from django.core.files import File
from django.core.files.storage import Storage


class SnapshotStorage(Storage):
    """`save` takes a Stream, replaces what has that name, and never shows half a file. `open` streams."""

    def check(self) -> None:
        """Raise if files cannot be kept here. It changes nothing."""
        raise NotImplementedError

    def explaining(self) -> AbstractContextManager[None]:
        """Turns this storage's own errors into failures."""
        raise NotImplementedError


class Stream(File):
    """Content that can be read once, and whose size is not known."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        super().__init__(None)
        self._chunks = chunks

    def chunks(self, chunk_size: Any = None) -> Iterator[bytes]:
        return iter(self._chunks)
