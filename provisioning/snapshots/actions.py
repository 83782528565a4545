"""Actions on stored snapshots. Each action checks permission and is audited."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import transaction

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import record
from controlplane.errors import Conflict, Refusal
from provisioning.engine import locks
from provisioning.errors import Failure
from provisioning.snapshots import store, unpacking
from provisioning.snapshots.models import Snapshot


class StorageUnavailable(Refusal):
    status = 503


def delete(snapshot: Snapshot, *, actor: Actor) -> bool:
    """Delete the file, then the row. A leftover row can be deleted again; a leftover file is never found.

    Return whether the storage keeps versions of the file.
    """
    authorize(actor, Role.ADMIN, snapshot)
    if run := locks.holder(snapshot.cluster):
        raise Conflict(
            f"{snapshot.cluster} is busy with {run}, which may need this snapshot.",
            "Wait for that run to finish, or cancel it.",
            run=run.pk,
        )
    with _as_refusal():
        kept = store.remove(snapshot)  # may be slow, so outside the transaction
    with transaction.atomic():
        deleted, _ = Snapshot.objects.filter(pk=snapshot.pk).delete()
        if deleted:
            was = {"cluster": snapshot.cluster.name, "revision": snapshot.revision, "sha256": snapshot.sha256}
            record(
                actor,
                "snapshot.delete",
                snapshot,
                before=was,
                after={"versions_kept": True} if kept else None,
            )
    return kept


def open_into(snapshot: Snapshot, folder: Path, *, actor: Actor) -> unpacking.Unpacked:
    """Decrypt a snapshot into a folder. The audit event is recorded before any secret is written."""
    authorize(actor, Role.ADMIN)
    unpacking.require_empty(folder)
    with _as_refusal():
        manifest = store.manifest_of(snapshot)
        record(actor, "snapshot.open", snapshot, after={"folder": str(folder)})
        return unpacking.unpack(manifest, store.read(snapshot), folder)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise StorageUnavailable(failure.cause, failure.remedy) from None
