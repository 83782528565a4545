import math
from collections.abc import Mapping
from typing import IO, Any

from rest_framework.parsers import JSONParser

from controlplane.errors import Refusal
from controlplane.storable import UNSTORABLE

MAX_DEPTH = 20


class LimitedJSONParser(JSONParser):
    """JSON objects of bounded depth, holding only text that the database can store."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        try:
            document = super().parse(stream, media_type, {"encoding": "utf-8"})  # JSON has no other
        except RecursionError:
            raise _too_deep() from None
        if not isinstance(document, dict):
            raise Refusal("The request's body is not a JSON object.", 'Send {"field": value, ...}.')
        check_document(document)
        return document


def _too_deep() -> Refusal:
    return Refusal(f"The request's body is nested more than {MAX_DEPTH} levels deep.", "Flatten it.")


def check_document(value: object, depth: int = 1) -> None:
    """Refuse what is nested too deeply, or cannot be stored."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise Refusal("The request holds a NUL character or half of a surrogate pair.", "Remove it.")
    if isinstance(value, float) and not math.isfinite(value):  # Python reads 1e999 as infinity
        raise Refusal("The request holds a number that is too large.", "Give a smaller number.")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_document(item, depth + 1)
