"""Lists, searches and pages over a large fleet, and over a tenth of it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from tests.support.installation import Installation
from tests.support.services import Postgres

NODES = 10_000
NOISE_MS = 5  # between two figures of a few milliseconds, a ratio says nothing


def _visit(folder: Path, nodes: int, database_url: str) -> dict[str, list[float]]:
    """For each address its p95 in milliseconds and its queries. A process has one database, hence another."""
    site = Installation(folder, DATABASE_URL=database_url)
    site.command("token", "admin")
    command = [sys.executable, "-m", "benchmarks.fleet_visits", str(nodes)]
    return json.loads(
        subprocess.run(command, env=site.environment, stdout=subprocess.PIPE, check=True).stdout
    )


def pages(folder: Path) -> Iterator[Figure]:
    with Postgres() as postgres:
        for store, new_database in (("PostgreSQL", postgres.new_database), ("SQLite", str)):
            tenth, whole = (_visit(folder / f"{store}-{n}", n, new_database()) for n in (NODES // 10, NODES))
            missed = [
                path
                for path, (ms, queries) in whole.items()
                if ms >= 150 or queries != tenth[path][1] or ms > 2 * tenth[path][0] + NOISE_MS
            ]
            for path in missed:
                print(f"{store} {path}: {whole[path]}, and of a tenth {tenth[path]}", file=sys.stderr)
            slowest = max(whole, key=lambda path: whole[path][0])
            yield Figure(
                f"{len(whole)} lists, searches and pages on {store}",
                f"{len(whole) - len(missed)} hold; the slowest, `{slowest}`, {whole[slowest][0]:.0f} ms",
                f"That with a tenth of the data: {tenth[slowest][0]:.0f} ms",
                "p95 150 ms, the same queries, twice the time",
                not missed,
            )
