"""What people do to stored snapshots. Each action checks permission and is audited."""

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


class StorageTrouble(Refusal):
    status = 503


def delete(snapshot: Snapshot, *, actor: Actor) -> None:
    """The file goes first: a row without one can be deleted again, a file without one is never found."""
    authorize(actor, Role.ADMIN, snapshot)
    if run := locks.holder(snapshot.cluster):
        raise Conflict(
            f"{snapshot.cluster} is busy with {run}, which may need this snapshot.",
            "Wait for that run to end, or cancel it.",
            run=run.pk,
        )
    with _refusing():
        store.remove(snapshot)  # may be slow, so outside the transaction
    with transaction.atomic():
        deleted, _ = Snapshot.objects.filter(pk=snapshot.pk).delete()
        if deleted:
            was = {"cluster": snapshot.cluster.name, "revision": snapshot.revision, "sha256": snapshot.sha256}
            record(actor, "snapshot.delete", snapshot, before=was)


def open_into(snapshot: Snapshot, folder: Path, *, actor: Actor) -> unpacking.Unpacked:
    """Decrypt it into a folder. The event is written before any secret is."""
    authorize(actor, Role.ADMIN)
    unpacking.require_empty(folder)
    with _refusing():
        manifest = store.manifest_of(snapshot)
        record(actor, "snapshot.open", snapshot, after={"folder": str(folder)})
        return unpacking.unpack(manifest, store.read(snapshot), folder)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise StorageTrouble(failure.cause, failure.remedy) from None
