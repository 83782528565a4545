from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

YAML = "application/yaml"
BATCH = 2000

M = TypeVar("M", bound=Model)


def attachment(filename: str, text: str, media_type: str = YAML) -> HttpResponse:
    """A file that no cache keeps, since it may hold secrets."""
    return HttpResponse(text, content_type=media_type, headers=_headers(filename))


def streamed(filename: str, media_type: str, pieces: Iterable[str]) -> StreamingHttpResponse:
    remaining = iter(pieces)
    blocks = iter(lambda: list(islice(remaining, 200)), [])
    return StreamingHttpResponse(map("".join, blocks), content_type=media_type, headers=_headers(filename))


def in_batches(rows: QuerySet[M]) -> Iterator[M]:
    """In their order. A slow reader keeps no cursor open, and rows that are added meanwhile shift nothing."""
    ids = list(rows.values_list("pk", flat=True))
    for start in range(0, len(ids), BATCH):
        yield from rows.filter(pk__in=ids[start : start + BATCH])


def _headers(filename: str) -> dict[str, str | None]:
    disposition = content_disposition_header(as_attachment=True, filename=filename)
    return {"Content-Disposition": disposition, "Cache-Control": "no-store"}
