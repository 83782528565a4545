"""Checksums on uploads, and what deleting means in a bucket with versioning and Object Lock."""

import base64
import hashlib
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from botocore.endpoint import Endpoint
from botocore.exceptions import ClientError

from controlplane.accounts.actor import Actor
from controlplane.accounts.models import User
from controlplane.audit.models import AuditEvent
from provisioning.errors import Transient
from provisioning.snapshots import location, store
from provisioning.snapshots import s3 as backend
from provisioning.snapshots.models import Snapshot
from provisioning.steps.etcd.snapshots import PruneSnapshots
from tests.snapshots.samples import content, etcd_bytes, saved, written

pytestmark = pytest.mark.slow


@pytest.fixture
def locked(bucket, settings, request):
    """Locked files cannot be cleared away, so each test has its own prefix."""
    settings.NODEYARD_SNAPSHOT_URL = f"s3://locked/{request.node.originalname}"
    locked = location.storage().bucket
    if not locked.creation_date:
        locked.create(ObjectLockEnabledForBucket=True)
        rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
        locked.meta.client.put_object_lock_configuration(
            Bucket="locked", ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
        )
    return locked


def test_every_part_carries_content_md5_and_no_newer_checksum(locked, monkeypatch):
    parts, send = [], Endpoint._send

    def watch(self, request):
        if "partNumber=" in request.url:
            digest = base64.b64encode(hashlib.md5(request.body.getvalue()).digest())
            newer = [name for name in request.headers if "checksum" in name.lower()]
            parts.append((request.headers.get("Content-MD5") in (digest, digest.decode()), newer))
        return send(self, request)

    monkeypatch.setattr(Endpoint, "_send", watch)
    data = etcd_bytes(backend.PART + 1000)
    assert content(written(data=data)) == data
    assert parts == [(True, []), (True, [])]


def test_the_server_refuses_a_damaged_part(bucket, monkeypatch):
    """The damage comes before signing, so that only the checksum can reveal it."""
    part = backend._Part
    monkeypatch.setattr(backend, "_Part", lambda block, transfer: part(b"?" + block[1:], transfer))
    with pytest.raises(Transient, match=r"400 BadDigest.*does not match its checksum"):
        written()
    assert [*bucket.objects.all(), *bucket.multipart_uploads.all()] == []


def test_a_locked_file_is_only_hidden_and_can_be_brought_back(locked):
    snapshot = written()
    file = locked.Object(f"{location.storage().location}/prod-1")
    version = file.Version(file.version_id)
    with pytest.raises(ClientError, match="AccessDenied"):
        version.delete()
    assert store.remove(snapshot) is True
    with pytest.raises(store.Missing) as missing:
        content(snapshot)
    assert "delete marker" in missing.value.remedy
    [marker] = locked.meta.client.list_object_versions(Bucket="locked", Prefix=file.key)["DeleteMarkers"]
    file.Version(marker["VersionId"]).delete()
    assert content(snapshot) == etcd_bytes()


@pytest.mark.parametrize("storage", ["locked", "bucket", "folder"])
def test_the_page_and_pruning_say_whether_the_data_remains(db, client, request, storage):
    request.getfixturevalue(storage)
    kept, log = storage == "locked", []
    first, second = saved("prod-1"), saved("prod-2")
    client.force_login(User.objects.create(username="ada", role="admin"))
    page = client.post("/snapshots/prod-1/delete/", follow=True).text
    assert f"Deleted the snapshot {first}." in page
    assert ("uses versioning" in page) is kept

    lease = SimpleNamespace(renew=lambda: None, fenced=nullcontext)
    ctx = SimpleNamespace(lease=lease, run=SimpleNamespace(actor=Actor.command_line()), log=log.append)
    PruneSnapshots().apply(ctx, [second])
    assert any("prod-2" in line and "uses versioning" in line for line in log) is kept
    events = AuditEvent.objects.filter(action="snapshot.delete")
    assert ["versions_kept" in (event.after or {}) for event in events] == [kept, kept]
    assert not Snapshot.objects.exists()
