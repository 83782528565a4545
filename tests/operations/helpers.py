import gzip
import json
import sqlite3
from contextlib import closing

import psycopg
from cryptography.fernet import Fernet

KEY = Fernet.generate_key().decode()
PASSWORD = "correct horse battery staple"
CLOSED_PORT = 1
FAR_OFF = "2999-01-01T00:00:00Z"


def add_nodes(api, *names):
    api.add("credentials", name="ops", username="ops", password=PASSWORD)
    for name in names:
        api.add("nodes", name=name, address="127.0.0.1", port=CLOSED_PORT, credential="ops")


def first_attempt(api, run_id):
    """Wait until a worker has tried a node that cannot be reached."""
    return api.until(run_id, lambda run: "another attempt" in (run["waiting_for"] or ""), seconds=120)


def populate(api):
    """Add nodes (deleting the newest), one finished run, and some unfinished runs."""
    add_nodes(api, "a", "b", "c", "d", "gone")
    api.expect(204, "DELETE", "nodes/gone/")
    api.change("nodes", "a", labels={"site": "north"})
    ended = api.start("probe", "a")
    first_attempt(api, ended)
    api.steer(ended, "cancel")
    api.finish(ended, "cancelled")
    return {
        "ended": ended,
        "single": api.start("probe", "b", start_at=FAR_OFF),
        "batch": api.start("probe", "c", "d", start_at=FAR_OFF),
    }


def connect(installation):
    """Connect directly to the installation's database, in autocommit mode."""
    if url := installation.environment.get("NODEYARD_DATABASE_URL"):
        return closing(psycopg.connect(url, autocommit=True))
    return closing(sqlite3.connect(installation.home / "nodeyard.sqlite3", isolation_level=None, timeout=20))


def sql(installation, statement):
    with connect(installation) as database:
        cursor = database.execute(statement)
        return cursor.fetchall() if cursor.description else []


def column(installation, statement):
    return [row[0] for row in sql(installation, statement)]


def actions(installation):
    return column(installation, "SELECT action FROM controlplane_auditevent ORDER BY id")


def refusal(installation, *arguments):
    done = installation.command(*arguments, check=False)
    assert done.returncode == 1, done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr


def lines_of(backup):
    return [json.loads(line) for line in gzip.decompress(backup.read_bytes()).splitlines()]


def pack(lines):
    return gzip.compress("".join(json.dumps(line) + "\n" for line in lines).encode())


def tables_of(backup):
    """Return each table's heading, with its rows as dictionaries under `rows`."""
    tables = {}
    for line in lines_of(backup)[1:-1]:
        if isinstance(line, dict):
            table = tables[line["model"]] = line | {"rows": []}
        else:
            table["rows"].append(dict(zip(table["columns"], line, strict=True)))
    return tables


def with_changes(backup, model, **values):
    """Return the backup's lines, with these values in every row of one table."""
    lines, heading = lines_of(backup), {}
    for line in lines:
        if isinstance(line, dict):
            heading = line
        elif heading["model"] == model:
            for name, value in values.items():
                line[heading["columns"].index(name)] = value
    return lines
