"""The `nodeyard` command as real processes, on the same kind of database as the other tests."""

import os
import re
import signal
import socket
import stat
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from cryptography.fernet import Fernet

from tests.support.installation import Installation


@contextmanager
def empty_database():
    if not (url := os.environ.get("NODEYARD_TEST_DATABASE_URL")):
        yield ""
        return
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{url.rpartition('/')[0]}/{name}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with empty_database() as url, Installation(tmp_path_factory.mktemp("served"), DATABASE_URL=url) as served:
        served.serve()
        yield served


def refusal(installation, *arguments):
    """The one line with which a command fails."""
    done = installation.command(*arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


def test_the_first_start_makes_private_keys_and_prints_a_link(served):
    assert re.search(rf"{served.url}/sign-in/[\w-]{{43}}/", served.output)
    keys = [served.home / "encryption.key", served.home / "secret.key"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*keys, *served.home.glob("*.sqlite3*")]} == {0o600}
    assert stat.S_IMODE(served.home.stat().st_mode) == 0o700


def test_token_prints_a_token_and_nothing_else(served):
    done = served.command("token", "admin")
    assert re.fullmatch(r"nyt_[\w-]{43}\n", done.stdout)
    assert done.stderr == ""
    assert served.api().get("nodes/")["results"] == []
    assert "no active user named 'nobody'" in refusal(served, "token", "nobody")


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (Fernet.generate_key().decode(), "does not match this database"),
        ("too short", "no usable encryption key"),
    ],
    ids=["wrong", "malformed"],
)
def test_a_wrong_key_is_refused(served, monkeypatch, key, expected):
    monkeypatch.setitem(served.environment, "NODEYARD_ENCRYPTION_KEYS", key)
    assert expected in refusal(served, "serve", "--bind", f"127.0.0.1:{served.port}")


@pytest.mark.slow
def test_a_missing_key_is_refused_and_not_replaced(served):
    key = served.home / "encryption.key"
    hidden = key.rename(served.home / "hidden")
    try:
        assert "no usable encryption key" in refusal(served, "token", "admin")
        assert not key.exists()
    finally:
        hidden.rename(key)


def test_a_port_that_is_taken_is_refused(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"Cannot listen on {bind}" in refusal(served, "serve", "--bind", bind)


@pytest.mark.slow
def test_sigterm_ends_serve_promptly_and_it_starts_again_with_its_data(served):
    api = served.api()
    api.add("clusters", name="east")
    served.server.send_signal(signal.SIGTERM)
    assert served.server.wait(10) == 0
    assert "Traceback" not in served.output
    served.serve()
    assert api.get("clusters/east/")["name"] == "east"
