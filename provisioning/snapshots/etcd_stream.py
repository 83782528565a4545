"""What etcd's Snapshot call streams: a bbolt file, and then the SHA-256 of that file."""

import hashlib
from collections.abc import Iterable, Iterator

from provisioning.errors import Failure, Transient

TRAILER = 32
MAGIC = 0xED0CDAED  # in the byte order of etcd's host
MAGIC_AT = slice(16, 20)  # after the first page's own header


class CheckedStream:
    """Passes the bytes on, and raises before it ends unless they are a whole snapshot."""

    def __init__(self, data: Iterable[bytes]) -> None:
        self._data = data
        self.size, self.sha256 = 0, ""

    def __iter__(self) -> Iterator[bytes]:
        digest, head, tail = hashlib.sha256(), b"", b""
        for chunk in self._data:
            if len(head) < MAGIC_AT.stop:
                head += chunk[: MAGIC_AT.stop]
                _check_magic(head)
            self.size += len(chunk)
            tail += chunk
            digest.update(memoryview(tail)[:-TRAILER])
            tail = tail[-TRAILER:]
            yield chunk
        if self.size < MAGIC_AT.stop + TRAILER or digest.digest() != tail:
            raise Transient(
                f"etcd's snapshot ended after {self.size:,} bytes without a checksum that matches them.",
                "Check the member's health and the connection to it.",
            )
        digest.update(tail)
        self.sha256 = digest.hexdigest()


def _check_magic(head: bytes) -> None:
    if len(head) >= MAGIC_AT.stop and head[MAGIC_AT] not in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4)):
        raise Failure(
            "What came as etcd's snapshot is not a bbolt database.",
            "Check that the member's client URL leads to etcd 3.",
        )
