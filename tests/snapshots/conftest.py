import pytest

from provisioning.snapshots import location
from tests.support.installation import Installation
from tests.support.services import S3


@pytest.fixture(autouse=True)
def _only_loopback(settings, monkeypatch):
    """Keep these tests from contacting AWS or a metadata service, whatever the environment says."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings.NODEYARD_S3_ENDPOINT_URL = "http://127.0.0.1:1"
    settings.NODEYARD_S3_ACCESS_KEY, settings.NODEYARD_S3_SECRET_KEY = "TheAccessKey", "TheSecretKey"
    settings.NODEYARD_S3_REGION = "us-east-1"


@pytest.fixture
def folder(settings, tmp_path):
    settings.NODEYARD_SNAPSHOT_URL = str(tmp_path / "kept/snapshots")
    return tmp_path / "kept/snapshots"


@pytest.fixture(scope="package")
def s3():
    if reason := S3.why_unavailable():
        pytest.skip(reason)
    with S3() as server:
        yield server


@pytest.fixture
def bucket(s3, settings):
    """One shared bucket, emptied for each test. SeaweedFS reserves volumes per bucket and would run out."""
    settings.NODEYARD_SNAPSHOT_URL = "s3://backups/etcd/snapshots"
    settings.NODEYARD_S3_ENDPOINT_URL = s3.url
    settings.NODEYARD_S3_ACCESS_KEY, settings.NODEYARD_S3_SECRET_KEY = s3.access_key, s3.password
    bucket = location.storage().bucket
    if not bucket.creation_date:
        bucket.create()
    for upload in bucket.multipart_uploads.all():
        upload.abort()
    for stored in bucket.objects.all():
        stored.delete()
    return bucket


@pytest.fixture
def install(tmp_path):
    """An installation for running commands. It starts no server or worker."""
    return lambda **settings: Installation(tmp_path / "installation", **settings)
