"""Adding a snapshot that another installation has taken, of which only the file and the key are left."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from controlplane.accounts.actor import Actor, authorize
from controlplane.accounts.models import Role
from controlplane.audit.events import record
from controlplane.errors import Conflict, Refusal
from nodes import actions
from nodes.models import Cluster
from provisioning.errors import Failure
from provisioning.remote import keepalived, paths, pki
from provisioning.snapshots import archive, contents, store
from provisioning.snapshots.archive import Manifest
from provisioning.snapshots.models import Reason, Snapshot
from provisioning.snapshots.saved_files import SavedFiles


def add_file(path: Path, cluster_name: str = "", *, actor: Actor) -> Snapshot:
    """Store a copy of the file, and add its cluster to the inventory if that is missing."""
    authorize(actor, Role.ADMIN)
    with _as_refusal(path), path.open("rb") as file:
        manifest, data = archive.unseal(file)
        snapshot = _unsaved(manifest, cluster_name or manifest.cluster)
        _store(snapshot, manifest, data)
    taken_at = snapshot.created_at
    with transaction.atomic():
        if not snapshot.cluster.pk:
            snapshot.cluster = actions.create(Cluster, {"name": snapshot.cluster.name}, actor=actor)
            address = keepalived.address_in(SavedFiles(manifest.pki).first(paths.virtual_ip_files("api")[0]))
            Cluster.objects.filter(pk=snapshot.cluster_id).update(virtual_ip=address)
        snapshot.save()
        Snapshot.objects.filter(pk=snapshot.pk).update(created_at=taken_at)
        record(actor, "snapshot.add", snapshot, after={"file": str(path), "sha256": snapshot.sha256})
    snapshot.created_at = taken_at
    return snapshot


def _unsaved(manifest: Manifest, cluster_name: str) -> Snapshot:
    cluster = Cluster.objects.filter(name=cluster_name).first() or Cluster(name=cluster_name)
    if not cluster.pk:
        actions.validate(cluster)
    saved = SavedFiles(manifest.pki).all_certificates
    if cluster.ca_certificate and not pki.same_ca(saved, cluster.ca_certificate):
        raise Conflict(
            f"The snapshot is not of the inventory's cluster {cluster}, which has a different CA.",
            "Give the snapshot's cluster another name with --cluster.",
        )
    taken_at = datetime.fromisoformat(manifest.created_at)
    name = f"{cluster_name[:80]}-{taken_at:%Y%m%d-%H%M%S}-added"
    if Snapshot.objects.filter(name=name).exists():
        raise Conflict(f"This snapshot has already been added, as {name}.", "Use that name for `recover`.")
    return Snapshot(
        name=name,
        cluster=cluster,
        reason=Reason.REQUESTED,
        created_at=taken_at,
        revision=manifest.revision,
        etcd_version=manifest.etcd_version,
    )


def _store(snapshot: Snapshot, manifest: Manifest, data: Iterable[bytes]) -> None:
    store.write(snapshot, manifest.pki, data)
    try:
        snapshot.object_count, snapshot.opened_at = contents.read(snapshot).objects, timezone.now()
    except Failure:
        store.remove(snapshot)
        raise


@contextmanager
def _as_refusal(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Check the path, and that Nodeyard's user may read the file."
        raise Refusal(f"{path} cannot be read: {error.strerror}.", remedy) from None
    except Failure as failure:
        raise Refusal(failure.cause, failure.remedy) from None
