"""Reads a run's log one page at a time. The log of a batch consists of the logs of its child runs."""

import base64
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Max

from controlplane.downloads import in_batches
from controlplane.errors import Refusal
from provisioning.engine.children import runs_with_steps
from provisioning.engine.models import LogChunk, Run, RunState

CHUNKS_PER_PAGE = 500
MOST_RUNS = 0  # in a cursor, in place of a run's ID


@dataclass(frozen=True)
class LogPage:
    chunks: list[LogChunk]
    cursor: str
    has_more: bool


def read(run: Run, after: str = "") -> LogPage:
    """Return the page that follows a cursor.

    A cursor has one position for most runs. Each run that a worker has right now gets a position of its own,
    because that worker may yet commit a chunk with a lower ID than those of other runs.
    """
    positions = _decode(after)
    shared = positions.pop(MOST_RUNS, 0)
    runs = runs_with_steps(run)
    # In this order: a run that is not running now has committed every chunk that is older than `newest`.
    newest = LogChunk.objects.aggregate(id=Max("id"))["id"] or 0
    running = set(runs.filter(state=RunState.RUNNING).values_list("pk", flat=True))

    stored = LogChunk.objects.filter(run__in=runs, id__lte=newest).values_list("id", "run")
    apart = stored.filter(run__in=positions, id__gt=min(positions.values(), default=0))
    unread = [(pk, run_id) for pk, run_id in apart if pk > positions[run_id]]
    unread += stored.filter(id__gt=shared).exclude(run__in=positions)[: CHUNKS_PER_PAGE + 1]
    unread.sort()
    page, rest = unread[:CHUNKS_PER_PAGE], unread[CHUNKS_PER_PAGE:]

    positions = dict.fromkeys(running, shared) | positions | {run_id: pk for pk, run_id in page}
    shared = max(shared, page[-1][0]) if page else shared
    behind = running | {run_id for pk, run_id in rest if pk <= shared}
    kept = {run_id: pk for run_id, pk in positions.items() if run_id in behind or pk > shared}
    chunks = LogChunk.objects.filter(pk__in=[pk for pk, _ in page]).select_related("attempt__step", "run")
    return LogPage(
        list(chunks.defer("attempt__step__outputs")), _encode({MOST_RUNS: shared} | kept), bool(rest)
    )


def as_text(run: Run) -> Iterator[str]:
    """Yield the whole log, with a heading for each attempt. The runs of a batch follow each other."""
    chunks = LogChunk.objects.filter(run__in=runs_with_steps(run)).order_by("run", "attempt", "id")
    last_attempt = None
    for chunk in in_batches(chunks.select_related("attempt__step", "run").defer("attempt__step__outputs")):
        if (attempt := chunk.attempt) != last_attempt:
            when = f"{attempt.started_at:%Y-%m-%d %H:%M:%S %Z}"
            yield "\n" * bool(last_attempt) + f"== {chunk.run.subject}: {attempt.step}, {attempt}, {when}\n"
        last_attempt = attempt
        yield chunk.text


def _encode(positions: dict[int, int]) -> str:
    return base64.urlsafe_b64encode(zlib.compress(json.dumps(positions).encode())).decode().rstrip("=")


def _decode(cursor: str) -> dict[int, int]:
    if not cursor:
        return {}
    try:
        text = zlib.decompressobj().decompress(base64.urlsafe_b64decode(cursor + "=="), 100_000)
        return {int(run_id): int(position) for run_id, position in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, zlib.error):
        raise Refusal(
            "`after` is not a valid log cursor.",
            "Send the `cursor` from an earlier response, or leave out `after`.",
            field="after",
        ) from None
