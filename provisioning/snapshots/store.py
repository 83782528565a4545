"""Writing and reading snapshot files. This module never uses the database: the caller manages the rows."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from django.conf import settings
from django.utils import timezone

from provisioning.errors import Failure, Transient
from provisioning.remote import waiting
from provisioning.snapshots import archive, location
from provisioning.snapshots.archive import Manifest, Pki
from provisioning.snapshots.bbolt import ReadAt
from provisioning.snapshots.etcd_stream import CheckedStream
from provisioning.snapshots.folder import Folder
from provisioning.snapshots.models import Snapshot
from provisioning.snapshots.storage import SnapshotStorage, Stream

NAME = re.compile(r"\w[\w.:+-]{0,159}", re.ASCII)
VERSIONS_KEPT = (
    "The bucket uses versioning, so stored versions of the file remain until a lifecycle rule or the "
    "bucket's owner deletes them."
)


class Missing(Failure):
    """The storage is reachable, but the file does not exist."""


def problems() -> Iterator[Failure]:
    """Yield any reason why snapshots cannot be stored. This check is quick and changes nothing."""
    try:
        storage = location.storage()
        with storage.translating_errors():
            storage.check()
    except Failure as problem:
        yield problem


def write(snapshot: Snapshot, pki: Pki, data: Iterable[bytes]) -> None:
    """Verify, encrypt and store etcd's stream, read it back, and set the snapshot's size, sha256 and key.

    `data` is iterated in the caller's thread, and its exceptions propagate unchanged.
    """
    storage, name, key = location.storage(), _name(snapshot), archive.new_key()
    now = (snapshot.created_at or timezone.now()).isoformat()
    manifest = Manifest(snapshot.cluster.name, snapshot.revision, snapshot.etcd_version, now, pki)
    stream = CheckedStream(data)
    _save(storage, name, archive.seal(manifest, stream, key))
    try:
        for _ in _read(storage, name, key, stream.size, stream.sha256):
            waiting.supervisor().raise_if_interrupted()
    except Failure as failure:
        with suppress(Failure), storage.translating_errors():
            storage.delete(name)
        if isinstance(failure, archive.Damaged | Missing):
            cause = f"The snapshot {name} could not be read back intact from {storage}."
            raise Transient(
                cause, "Check that the storage is healthy, and that nothing else writes to it."
            ) from None
        raise
    snapshot.size, snapshot.sha256, snapshot.key = stream.size, stream.sha256, key


def read(snapshot: Snapshot) -> Iterator[bytes]:
    """Yield the decrypted snapshot. The last chunk is held back until the size and checksum match the row."""
    return _read(location.storage(), _name(snapshot), snapshot.key, snapshot.size, snapshot.sha256)


@contextmanager
def seekable(snapshot: Snapshot) -> Iterator[tuple[Manifest, ReadAt]]:
    """Open the snapshot for reading at any offset. A bucket's file is copied first, still encrypted."""
    storage, check = location.storage(), waiting.supervisor().raise_if_interrupted
    with _opened(storage, _name(snapshot)) as file, ExitStack() as stack:
        source = file
        if not isinstance(storage, Folder):
            source = stack.enter_context(tempfile.TemporaryFile(dir=settings.NODEYARD_HOME))
            while block := file.read(archive.FRAME):
                check()
                source.write(block)
            source.seek(0)
        data = archive.SeekableData(source, snapshot.key, check)
        yield data.manifest, data.read_at


def is_on_own_disk() -> bool:
    """Whether snapshots would be lost with the disk that Nodeyard runs from."""
    with suppress(Failure, OSError):
        if isinstance(storage := location.storage(), Folder):
            nearest = next(one for one in (storage.folder, *storage.folder.parents) if one.exists())
            return nearest.stat().st_dev in {one.stat().st_dev for one in (settings.NODEYARD_HOME, Path("/"))}
    return False


def manifest_of(snapshot: Snapshot) -> Manifest:
    with _opened(location.storage(), _name(snapshot)) as file:
        return archive.unseal(file, snapshot.key)[0]


def pki_of(snapshot: Snapshot) -> Pki:
    return manifest_of(snapshot).pki


def remove(snapshot: Snapshot) -> bool:
    """Delete the snapshot's file if it exists, and any partial file that a killed worker left.

    Return whether the storage keeps versions of the file, in which case its data is not gone.
    """
    storage, name = location.storage(), _name(snapshot)
    with storage.translating_errors():
        return storage.remove(name)


def _name(snapshot: Snapshot) -> str:
    if not NAME.fullmatch(snapshot.name):
        raise Failure(
            f"{snapshot.name!r} is not a valid snapshot name.",
            "Use only letters, digits and . _ : + - in the name.",
        )
    return snapshot.name


class _SourceFailed(BaseException):
    """Wraps an error from the data source, so that the storage does not mistake it for a storage error."""


def _save(storage: SnapshotStorage, name: str, chunks: Iterable[bytes]) -> None:
    def carried() -> Iterator[bytes]:
        try:
            yield from chunks
        except Exception as error:
            raise _SourceFailed(error) from None

    try:
        with storage.translating_errors():
            storage.save(name, Stream(carried()))
        return
    except _SourceFailed as carrier:
        (error,) = carrier.args
    raise error  # outside the handler, so that the exception keeps its original context


def _read(storage: SnapshotStorage, name: str, key: str, size: int, sha256: str) -> Iterator[bytes]:
    digest, seen, held = hashlib.sha256(), 0, b""
    with _opened(storage, name) as file:
        for chunk in archive.unseal(file, key)[1]:
            if held:
                yield held
            digest.update(chunk)
            seen, held = seen + len(chunk), chunk
    if (seen, digest.hexdigest()) != (size, sha256):
        raise archive.Damaged("its size or SHA-256 differs from the recorded value")
    yield held


@contextmanager
def _opened(storage: SnapshotStorage, name: str) -> Iterator[IO[bytes]]:
    with storage.translating_errors():
        try:
            file = storage.open(name)
        except FileNotFoundError:
            raise Missing(
                f"The file of the snapshot {name} is not in {storage}.",
                "If NODEYARD_SNAPSHOT_URL has changed, copy the files to the new location. "
                "In a bucket with versioning, remove the file's delete marker if it has one. "
                "Otherwise choose another snapshot.",
            ) from None
        with file:
            yield file
