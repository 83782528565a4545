"""Prepares the database for any command: applies migrations, and creates the key and the first user."""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import Error as DatabaseError
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.urls import reverse

from controlplane import disk, encryption, served_address
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role, User
from controlplane.actions import add_user
from controlplane.audit.events import record_on
from controlplane.encryption import KeyCheck
from controlplane.errors import Refusal
from controlplane.home import read_or_create
from controlplane.sqlite import search

DEFAULT_BIND = "127.0.0.1:8000"


def prepare() -> None:
    with using_database(), process_lock("migrate"):
        _check_key()
        _migrate()
        search.build_missing_indexes()
        if not KeyCheck.objects.exists():
            # Only a new database gets a new key. For an existing database, a missing key is an error.
            if not encryption.configured_keys():
                read_or_create(encryption.key_file(), encryption.new_key())
            KeyCheck.objects.create(proof="nodeyard")
        if not User.objects.exists():
            add_user("admin", Role.ADMIN, actor=Actor.command_line())


def load_views() -> None:
    """Import all views before a transaction starts.

    The first `reverse()` imports them, which can take longer than PostgreSQL allows a transaction to idle.
    """
    reverse("overview")


def require_existing() -> None:
    """Raise Refusal if there is no installation. Creating an empty one would hide a mistyped setting."""
    on_sqlite = connection.vendor == "sqlite"
    if (on_sqlite and not _sqlite_file().exists()) or not _key_proofs():
        where = settings.NODEYARD_HOME if on_sqlite else "this PostgreSQL database"
        raise Refusal(
            f"There is no Nodeyard installation in {where}.",
            "Set NODEYARD_HOME and NODEYARD_DATABASE_URL to the values that the server uses.",
        )
    _check_key()


def keys_in_use() -> list[str]:
    first, *others = encryption.configured_keys()
    proofs = _key_proofs()
    return [first, *(key for key in others if any(encryption.can_decrypt(proof, [key]) for proof in proofs))]


def public_url(host: str = "") -> str:
    """Return the base URL for links. Pass the request's `host` for a link shown in that same browser."""
    if settings.NODEYARD_URL:
        return settings.NODEYARD_URL
    return f"http://{host}" if host else served_address.load() or f"http://{DEFAULT_BIND}"


def record(actor: Actor, action: str, **details: object) -> None:
    """Write an audit event for an action on the whole installation, such as a backup."""
    record_on(actor, action, "installation", "installation", details)


@contextmanager
def using_database() -> Iterator[None]:
    try:
        yield
    except OperationalError as error:
        if problem := disk.problem_causing(error):
            raise ImproperlyConfigured(str(problem)) from None
        remedy = (
            f"Check that {settings.NODEYARD_HOME} is writable and has free space."
            if connection.vendor == "sqlite"
            else "Check NODEYARD_DATABASE_URL, and that PostgreSQL is running."
        )
        raise ImproperlyConfigured(f"The database cannot be used: {error}. {remedy}") from None
    finally:
        connection.close()


@contextmanager
def process_lock(job: Literal["migrate", "rotate-key", "import"]) -> Iterator[None]:
    """Hold a lock across all processes of the installation. It is released if the process dies."""
    settings.NODEYARD_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    if connection.vendor == "sqlite":
        _sqlite_file().touch(mode=0o600)
        with (settings.NODEYARD_HOME / f"{job}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    number = zlib.crc32(f"nodeyard {job}".encode())
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [number])
        try:
            yield
        finally:
            with suppress(DatabaseError):  # a lost connection has released the lock and raised its own error
                cursor.execute("SELECT pg_advisory_unlock(%s)", [number])


def _sqlite_file() -> Path:
    return Path(connection.settings_dict["NAME"])


def _migrate() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        with _without_idle_limit():
            call_command("migrate", verbosity=0, interactive=False)


@contextmanager
def _without_idle_limit() -> Iterator[None]:
    """Lift PostgreSQL's idle transaction timeout, because a migration can compute between statements.

    The timeout exists to release the row locks of frozen workers.
    """
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SET idle_in_transaction_session_timeout = 0")
        yield
        cursor.execute("RESET idle_in_transaction_session_timeout")


def _key_proofs() -> list[str]:
    if KeyCheck._meta.db_table not in connection.introspection.table_names():
        return []
    return list(KeyCheck.objects.values_list(encryption.as_stored("proof"), flat=True))


def _check_key() -> None:
    proofs, keys = _key_proofs(), encryption.configured_keys()
    if proofs or keys:
        encryption.encrypt("")  # raises if the key is missing or malformed
    if not all(encryption.can_decrypt(proof, keys) for proof in proofs):
        unfinished = (
            " A key rotation did not finish, so both the old and the new key are needed."
            if len(proofs) > 1
            else ""
        )
        raise ImproperlyConfigured(
            f"The encryption key does not match this database.{unfinished} "
            f"Put the correct key in {encryption.key_source()}."
        )
