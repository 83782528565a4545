"""The files of etcd snapshots. Nothing here uses the database: the caller saves and deletes the rows."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from django.utils import timezone

from provisioning.errors import Failure, Transient
from provisioning.remote import waiting
from provisioning.snapshots import archive, location
from provisioning.snapshots.archive import Manifest, Pki
from provisioning.snapshots.etcd_stream import CheckedStream
from provisioning.snapshots.models import Snapshot
from provisioning.snapshots.storage import SnapshotStorage, Stream

NAME = re.compile(r"\w[\w.:+-]{0,159}", re.ASCII)


class Missing(Failure):
    """The storage answers, and has no such file."""


def problems() -> Iterator[Failure]:
    """Why snapshots cannot be kept. It is quick, and changes nothing."""
    try:
        storage = location.storage()
        with storage.explaining():
            storage.check()
    except Failure as problem:
        yield problem


def write(snapshot: Snapshot, pki: Pki, data: Iterable[bytes]) -> None:
    """Verify, encrypt and store what etcd streams, read it back, and fill in size, sha256 and key.

    `data` is iterated in the caller's thread, and what it raises passes through.
    """
    storage, name, key = location.storage(), _name(snapshot), archive.new_key()
    now = timezone.now().isoformat()
    manifest = Manifest(snapshot.cluster.name, snapshot.revision, snapshot.etcd_version, now, pki)
    stream = CheckedStream(data)
    _save(storage, name, archive.seal(manifest, stream, key))
    try:
        for _ in _read(storage, name, key, stream.size, stream.sha256):
            waiting.supervisor().raise_if_interrupted()
    except Failure as failure:
        with suppress(Failure), storage.explaining():
            storage.delete(name)
        if isinstance(failure, archive.Damaged | Missing):
            cause = f"{name} did not come back from {storage} as it was written."
            raise Transient(cause, "Check that storage, and that nothing else writes there.") from None
        raise
    snapshot.size, snapshot.sha256, snapshot.key = stream.size, stream.sha256, key


def read(snapshot: Snapshot) -> Iterator[bytes]:
    """What `write` was given. The last bytes come only once all of them match the row."""
    return _read(location.storage(), _name(snapshot), snapshot.key, snapshot.size, snapshot.sha256)


def manifest_of(snapshot: Snapshot) -> Manifest:
    with _opened(location.storage(), _name(snapshot)) as file:
        return archive.unseal(file, snapshot.key)[0]


def pki_of(snapshot: Snapshot) -> Pki:
    return manifest_of(snapshot).pki


def remove(snapshot: Snapshot) -> None:
    """Delete the file, if it is there, and what a killed worker has left of one."""
    storage, name = location.storage(), _name(snapshot)
    with storage.explaining():
        storage.delete(name)


def _name(snapshot: Snapshot) -> str:
    if not NAME.fullmatch(snapshot.name):
        raise Failure(
            f"{snapshot.name!r} cannot name a snapshot's file.", "Use letters, digits and . _ : + - only."
        )
    return snapshot.name


class _SourceFailed(BaseException):
    """Carries the source's error past the storage, which would take an OSError for its own."""


def _save(storage: SnapshotStorage, name: str, chunks: Iterable[bytes]) -> None:
    def carried() -> Iterator[bytes]:
        try:
            yield from chunks
        except Exception as error:
            raise _SourceFailed(error) from None

    try:
        with storage.explaining():
            storage.save(name, Stream(carried()))
        return
    except _SourceFailed as carrier:
        (error,) = carrier.args
    raise error  # outside the handler, so that its context stays as it was


def _read(storage: SnapshotStorage, name: str, key: str, size: int, sha256: str) -> Iterator[bytes]:
    digest, seen, held = hashlib.sha256(), 0, b""
    with _opened(storage, name) as file:
        for chunk in archive.unseal(file, key)[1]:
            if held:
                yield held
            digest.update(chunk)
            seen, held = seen + len(chunk), chunk
    if (seen, digest.hexdigest()) != (size, sha256):
        raise archive.Damaged("it does not have the size and the SHA-256 that were recorded")
    yield held


@contextmanager
def _opened(storage: SnapshotStorage, name: str) -> Iterator[IO[bytes]]:
    with storage.explaining():
        try:
            file = storage.open(name)
        except FileNotFoundError:
            raise Missing(
                f"The file of {name} is not in {storage}.",
                "If NODEYARD_SNAPSHOT_URL has changed, copy the files over. Or choose another snapshot.",
            ) from None
        with file:
            yield file
