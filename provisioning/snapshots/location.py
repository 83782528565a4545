"""The storage that the settings name. A bad value is never quoted: a URL may hold a password."""

import re
from pathlib import Path

from django.conf import settings

from provisioning.errors import Failure
from provisioning.snapshots.folder import Folder
from provisioning.snapshots.storage import SnapshotStorage

S3_URL = re.compile(r"s3://(?P<bucket>[\w.-]+)(?P<prefix>(/[\w=+-][\w.=+-]*)*)/?", re.ASCII)
ENDPOINT = re.compile(r"https?://[^\s@?#/][^\s@?#]*")


def storage() -> SnapshotStorage:
    url = settings.NODEYARD_SNAPSHOT_URL
    if not url and settings.NODEYARD_DATABASE_URL:
        raise Failure(
            "Snapshots have no place: workers on PostgreSQL need not share a disk.",
            "Set NODEYARD_SNAPSHOT_URL on every process, to s3://BUCKET/PREFIX or a folder that all share.",
        )
    if not url or url.startswith("/"):
        return Folder(Path(url or settings.NODEYARD_HOME / "snapshots"))
    if not (found := S3_URL.fullmatch(url)):
        raise Failure(
            "NODEYARD_SNAPSHOT_URL is neither an absolute folder nor s3://BUCKET/PREFIX.",
            "Correct it. A prefix holds letters, digits and . _ = + - between its slashes.",
        )
    _check_s3_settings()
    from provisioning.snapshots.s3 import Bucket

    return Bucket(found["bucket"], found["prefix"].lstrip("/"))


def _check_s3_settings() -> None:
    # Without keys, boto3 would take whichever it finds, also from a cloud's metadata service.
    if not (settings.NODEYARD_S3_ACCESS_KEY and settings.NODEYARD_S3_SECRET_KEY):
        raise Failure(
            "NODEYARD_SNAPSHOT_URL names a bucket, and there are no keys for it.",
            "Set NODEYARD_S3_ACCESS_KEY and NODEYARD_S3_SECRET_KEY.",
        )
    if (endpoint := settings.NODEYARD_S3_ENDPOINT_URL) and not ENDPOINT.fullmatch(endpoint):
        raise Failure(
            "NODEYARD_S3_ENDPOINT_URL is not a plain http or https address.",
            "Write it as https://HOST or https://HOST:PORT, with no user or password.",
        )
