"""The kinds of resource, under the names of the API's collections. The singular is accepted too."""

from argparse import ArgumentParser
from collections.abc import Collection
from urllib.parse import quote

IRREGULAR = {"deliveries": "delivery", "hardware": "machine"}


def singular(kind: str) -> str:
    return IRREGULAR.get(kind, kind.removesuffix("s"))


def plural(word: str, kinds: Collection[str]) -> str:
    return next((kind for kind in kinds if word in (kind, singular(kind))), word)


def add_kind(parser: ArgumentParser, kinds: Collection[str]) -> None:
    parser.add_argument(
        "kind",
        type=lambda word: plural(word, kinds),
        choices=kinds,
        metavar="KIND",
        help=f"one of: {', '.join(kinds)}",
    )


def path_of(kind: str, name: str) -> str:
    return f"{kind}/{quote(name, safe='@+:')}/"
