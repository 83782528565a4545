import io
import re
from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework.parsers import JSONParser

from controlplane.errors import Refusal, TooLarge

MAX_DEPTH = 20
UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # PostgreSQL has no place for these in text


class LimitedJSONParser(JSONParser):
    """JSON objects of bounded size and depth, holding only text that the database can store."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise TooLarge(f"The request's body is larger than {limit} bytes.", "Send less at a time.")
        try:
            document = super().parse(io.BytesIO(body), media_type, parser_context)
        except RecursionError:
            raise _too_deep() from None
        if not isinstance(document, dict):
            raise Refusal("The request's body is not a JSON object.", 'Send {"field": value, ...}.')
        _inspect(document, 1)
        return document


def _too_deep() -> Refusal:
    return Refusal(f"The request's body is nested more than {MAX_DEPTH} levels deep.", "Flatten it.")


def _inspect(value: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise Refusal("The request holds a NUL character or half of a surrogate pair.", "Remove it.")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _inspect(item, depth + 1)
