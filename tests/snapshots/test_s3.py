"""Failures that are specific to S3. test_store.py covers what all storages share."""

import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from provisioning.errors import Failure, Transient
from provisioning.snapshots import s3 as backend
from provisioning.snapshots import store
from tests.snapshots.samples import content, unsaved, written


@pytest.fixture
def answer(settings):
    """A stand-in server that sends the same response to every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = server.answer
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        settings.NODEYARD_SNAPSHOT_URL = "s3://bucket"
        settings.NODEYARD_S3_ENDPOINT_URL = f"http://127.0.0.1:{server.server_port}"
        yield lambda status, body, length=0: setattr(server, "answer", (status, body, length))
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("SNAPSHOT_URL", url) for url in ("here", "s3://", "s3://a:hunter2@b/c", "s3://b/../c", "gs://b")),
        ("S3_ENDPOINT_URL", "127.0.0.1:1"),
        ("S3_ENDPOINT_URL", "http://a:hunter2@127.0.0.1:1"),
        ("S3_ENDPOINT_URL", "http://127.0.0.1:hunter2"),
        ("S3_REGION", "not a region"),
        ("S3_SECRET_KEY", ""),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(settings, name, value):
    settings.NODEYARD_SNAPSHOT_URL = "s3://bucket"
    setattr(settings, f"NODEYARD_{name}", value)
    [problem] = store.problems()
    assert type(problem) is Failure
    assert f"NODEYARD_{name}" in str(problem)
    assert "hunter2" not in str(problem)


def test_a_silent_server_is_not_waited_for(settings, monkeypatch):
    monkeypatch.setattr(backend, "CHECK_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.NODEYARD_SNAPSHOT_URL = "s3://bucket"
        settings.NODEYARD_S3_ENDPOINT_URL = f"http://127.0.0.1:{silent.getsockname()[1]}"
        started = time.monotonic()
        [problem] = store.problems()
    assert isinstance(problem, Transient)
    assert time.monotonic() - started < 15


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [(403, "SignatureDoesNotMatch", Failure), (503, "SlowDown", Transient), (400, "TheAccessKey", Failure)],
)
def test_an_error_that_quotes_the_keys_is_not_repeated(answer, status, code, kind):
    answer(status, f"<Error><Code>{code}</Code><Message>TheAccessKey TheSecretKey</Message></Error>".encode())
    [problem] = store.problems()
    assert (type(problem), str(status) in problem.cause) == (kind, True)
    assert "TheAccessKey" not in str(problem)
    assert "TheSecretKey" not in str(problem)


@pytest.mark.parametrize(("status", "code"), [(403, "AccessDenied"), (409, "ObjectLockedByBucketPolicy")])
def test_a_refused_delete_is_not_blamed_on_the_keys_alone(answer, status, code):
    answer(status, f"<Error><Code>{code}</Code></Error>".encode())
    with pytest.raises(Failure, match="was not deleted") as raised:
        store.remove(unsaved())
    assert "retention rule" in raised.value.remedy


def test_a_download_that_breaks_off_is_not_called_damage(folder, request):
    snapshot = written()
    sealed = (folder / "prod-1").read_bytes()
    request.getfixturevalue("answer")(200, sealed[:-100], len(sealed))
    with pytest.raises(Transient, match="does not respond"):
        content(snapshot)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "kind", "said"),
    [
        ("S3_SECRET_KEY", "wrong", Failure, "403 SignatureDoesNotMatch"),
        ("S3_ACCESS_KEY", "wrong", Failure, "403 InvalidAccessKeyId"),
        ("S3_ENDPOINT_URL", "http://127.0.0.1:1", Transient, "does not respond"),
    ],
)
def test_every_call_explains_a_bucket_that_cannot_be_used(bucket, settings, name, value, kind, said):
    snapshot = written()
    setattr(settings, f"NODEYARD_{name}", value)
    [problem] = store.problems()
    assert said in problem.cause
    for call in (written, lambda: content(snapshot), lambda: store.remove(snapshot)):
        with pytest.raises(Failure, match=said) as raised:
            call()
        assert raised.type is kind


@pytest.mark.slow
def test_a_missing_bucket_is_a_problem(bucket, settings):
    settings.NODEYARD_SNAPSHOT_URL = "s3://missing"
    [problem] = store.problems()
    assert "Create the bucket" in problem.remedy


@pytest.mark.slow
def test_a_killed_writers_upload_is_given_up_and_no_other(bucket):
    for clear in (written, lambda: store.remove(unsaved())):
        for name in ("prod-1", "prod-10"):
            bucket.Object(f"etcd/snapshots/{name}").initiate_multipart_upload()
        clear()
        assert {one.object_key for one in bucket.multipart_uploads.all()} == {"etcd/snapshots/prod-10"}
