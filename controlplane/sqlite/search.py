"""Trigram indexes, which let SQLite find `icontains` matches in a long history without reading every row.

They are not part of a migration, because SQLite drops a table's triggers whenever Django rebuilds the table.
"""

import sqlite3
from collections.abc import Sequence

from django.db import connection, transaction
from django.db.models import Q
from django.db.models.expressions import RawSQL

COLUMNS = {
    "controlplane_auditevent": ("actor", "action", "target"),
    "provisioning_run": ("subject", "requested_by"),
}
# With more matches than this, reading the newest rows fills a page sooner than listing the matches does.
MOST_MATCHES = 20_000


def build_missing_indexes() -> None:
    if connection.vendor == "sqlite" and sqlite3.sqlite_version_info >= (3, 34):
        for table in (table for table in COLUMNS if not _is_indexed(table)):
            _build(table)


def _is_indexed(table: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM sqlite_master WHERE name = %s", [f"{table}_search_insert"])
        return cursor.fetchone() is not None


@transaction.atomic
def _build(table: str) -> None:
    index, columns = f"{table}_search", ", ".join(COLUMNS[table])
    new, old = (", ".join(f"{row}.{name}" for name in ("id", *COLUMNS[table])) for row in ("new", "old"))
    add = f"INSERT INTO {index} (rowid, {columns}) VALUES ({new});"
    remove = f"INSERT INTO {index} ({index}, rowid, {columns}) VALUES ('delete', {old});"
    options = f"content={table}, content_rowid=id, tokenize=trigram, columnsize=0"
    with connection.cursor() as cursor:
        for statement in (
            f"DROP TABLE IF EXISTS {index}",
            f"CREATE VIRTUAL TABLE {index} USING fts5({columns}, {options})",
            f"INSERT INTO {index} ({index}) VALUES ('rebuild')",
            f"CREATE TRIGGER {index}_insert AFTER INSERT ON {table} BEGIN {add} END",
            f"CREATE TRIGGER {index}_delete AFTER DELETE ON {table} BEGIN {remove} END",
            f"CREATE TRIGGER {index}_update AFTER UPDATE OF {columns} ON {table} BEGIN {remove} {add} END",
        ):
            cursor.execute(statement)


def candidates(table: str, columns: Sequence[str], text: str) -> Q:
    """Return a condition that an index can answer, and that every row with the text in a column meets."""
    if connection.vendor != "sqlite" or len(text) < 3 or not _is_indexed(table):
        return Q()
    matches = f"SELECT rowid FROM {table}_search WHERE {table}_search MATCH %s"
    phrase = text.replace('"', '""')
    query = f'{{{" ".join(columns)}}} : "{phrase}"'
    with connection.cursor() as cursor:
        cursor.execute(f"{matches} LIMIT 1 OFFSET {MOST_MATCHES}", [query])
        return Q() if cursor.fetchone() else Q(pk__in=RawSQL(matches, [query]))
