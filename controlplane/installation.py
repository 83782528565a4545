"""What every command needs before it can use the database: the schema, the key and the first user."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from controlplane import encryption
from controlplane.accounts.actions import add_user
from controlplane.accounts.actor import Actor
from controlplane.accounts.models import Role, User
from controlplane.encryption import KeyCheck
from controlplane.home import read_or_create

MIGRATION_LOCK = 0x6E6F6465  # any number that all processes agree on
DEFAULT_BIND = "127.0.0.1:8000"


def prepare() -> None:
    settings.NODEYARD_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with _one_at_a_time():
            _migrate()
            _check_key()
            if not User.objects.exists():
                add_user("admin", Role.ADMIN, actor=Actor.command_line())
    except OperationalError as error:
        raise ImproperlyConfigured(
            f"The database cannot be used: {error}. Check NODEYARD_DATABASE_URL and that its server is up."
        ) from None
    finally:
        connection.close()


def public_url(bind: str = DEFAULT_BIND) -> str:
    return settings.NODEYARD_URL or f"http://{bind}"


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if connection.vendor == "sqlite":
        (settings.NODEYARD_HOME / "nodeyard.sqlite3").touch(mode=0o600)
        with (settings.NODEYARD_HOME / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])


def _migrate() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, interactive=False)


def _check_key() -> None:
    if not KeyCheck.objects.exists():
        # Only a new database gets a new key: for any other, a missing key is a mistake to report.
        if not encryption.configured_keys():
            read_or_create(encryption.key_file(), Fernet.generate_key().decode())
        KeyCheck.objects.create(proof="nodeyard")
    try:
        KeyCheck.objects.get()
    except InvalidToken:
        raise ImproperlyConfigured(
            "The encryption key is not the one that this database was written with. "
            f"Put the right key in NODEYARD_ENCRYPTION_KEYS or {encryption.key_file()}."
        ) from None
