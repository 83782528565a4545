"""Large batches on SQLite, which works in the same process and so counts in the processor time."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure
from tests.support.installation import Installation


def _measure(folder: Path, what: str, nodes: int) -> Any:
    site = Installation(folder / f"{what}-{nodes}")
    site.command("token", "admin")
    command = [sys.executable, "-m", "benchmarks.batch_work", what, str(nodes)]
    with (folder / "server.log").open("w") as log:
        return json.loads(subprocess.check_output(command, env=site.environment, stderr=log))


def requests(folder: Path) -> Iterator[Figure]:
    few, many = (_measure(folder, "requests", nodes) for nodes in (100, 1000))
    for verb, (seconds, queries) in many.items():
        yield Figure(
            f"{verb} a join of 1,000 nodes",
            f"{seconds:.2f} s of processor time, {queries} queries",
            f"100 nodes: {few[verb][1]} queries",
            "1 s, and no more queries",
            seconds <= 1 and queries <= few[verb][1],
        )


def turns(folder: Path) -> Iterator[Figure]:
    few, many = (_measure(folder, "turns", nodes) for nodes in (100, 10_000))
    ratio = many["each"] / few["each"]
    yield Figure(
        "The engine's processor time for each node of a batch of 10,000",
        f"{many['each'] * 1000:.0f} ms, {ratio:.2f} times. Turns due while paused: {many['due']}",
        f"A batch of 100: {few['each'] * 1000:.0f} ms",
        "1.2 times, and nothing while paused",
        ratio <= 1.2 and not many["due"],
    )
