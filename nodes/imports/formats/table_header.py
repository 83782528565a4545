"""Which row of a table is its header, and which field each of its columns is."""

import re
from collections.abc import Sequence

from nodes.imports import columns, roles
from nodes.imports.formats.table_rows import without_prefix_length
from nodes.imports.mapping import CHOICES, Question
from nodes.imports.reading import Reading, Unreadable
from nodes.validators import is_ip

ROWS_ABOVE_HEADER = 30
MAX_COLUMNS = 200
OF_HOST = {"name", "address"}
# A host that lacks one of these gets a default, which would be wrong if the file had it in another column.
WORTH_A_QUESTION = ("name", "address", "role", "port", "cluster", "user")

Rows = Sequence[Sequence[str]]


def known_header(rows: Rows) -> int | None:
    """The index of the first row that has a heading for the host, and another that is known."""
    for index, row in enumerate(rows):
        fields = {columns.field_of(cell) for cell in row} - {None}
        if len(fields) > 1 and fields & OF_HOST and not is_comment(row):
            return index
    return None


def likely_header(rows: Rows, mapped: dict[str, str]) -> int | None:
    """The known header; else the row that looks most like one, above the first row that has an IP address."""
    if (known := known_header(rows)) is not None:
        return known

    def weight(cell: str) -> int:
        if cell.strip() in mapped or columns.field_of(cell):
            return 2
        return bool(columns.hinted_field(cell)) and not re.search(r"(?<![vV])\d", cell)

    scores = {}
    for index, row in enumerate(rows):
        if any(map(_is_address, row)):
            break
        if (cells := [cell for cell in row if cell.strip()]) and not is_comment(row):
            scores[index] = (len(cells) > 1, sum(map(weight, cells)), len(cells))
    return max(scores, key=scores.__getitem__, default=None)


def is_comment(row: Sequence[str]) -> bool:
    """A first column that is headed `#` numbers the rows."""
    first = row[0].strip() if row else ""
    return first.startswith("#") and (first != "#" or len(row) == 1)


def _is_address(cell: str) -> bool:
    return is_ip(without_prefix_length(cell.strip()))


def headings_of(header: Sequence[str], sample: Rows, line: int) -> list[str]:
    """Each column's own name. A column that has none, or shares one, is named by its number."""
    width = max(
        max((n for n, cell in enumerate(row, 1) if cell.strip()), default=0) for row in (header, *sample)
    )
    if width > MAX_COLUMNS:
        raise Unreadable(line, f"The table has more than {MAX_COLUMNS} columns.", "Delete some of them.")
    headings: list[str] = []
    for number, cell in enumerate(header[:width], 1):
        heading = " ".join(cell.split())[:200]
        is_own = heading and heading not in headings
        headings.append(heading if is_own else f"{heading} (column {number})".lstrip())
    return headings


def fields_of(headings: list[str], sample: Rows, line: int, reading: Reading) -> list[str | None]:
    """Each column's field. It is None where the user is asked."""
    mapped = reading.mapping.columns
    known = _known_fields(headings, mapped)
    answers = []
    for index, (heading, field) in enumerate(zip(headings, known, strict=True)):
        cells = [row[index].strip() for row in sample if index < len(row) and row[index].strip()]
        suggestion = field or _hinted_by(cells) or columns.hinted_field(heading)
        if field:
            answer = None if field != columns.IGNORE and known.count(field) > 1 else field
        elif suggestion in WORTH_A_QUESTION and suggestion not in known:
            answer = None
        else:
            answer, suggestion = columns.IGNORE if OF_HOST & set(known) or not cells else None, None
        # A column that is not understood may hold passwords, so only harmless cells are shown.
        examples = tuple(cell[:80] for cell in cells if suggestion == "name" or _hinted_by([cell]))[:3]
        reading.ask(Question("columns", heading, line, CHOICES["columns"], answer, suggestion, examples))
        answers.append(answer)
    if None not in answers and not OF_HOST & set(answers):
        raise Unreadable(line, "No column is the name or the address.", "Say which column is one of them.")
    return answers


def _known_fields(headings: list[str], mapped: dict[str, str]) -> list[str | None]:
    """The mapping's word wins, also over another column whose heading means the same field."""
    own = [columns.field_of(re.sub(r" \(column \d+\)$", "", heading)) for heading in headings]
    words = list(map(roles.word, headings))
    taken = {mapped[heading] for heading in headings if heading in mapped}
    if "name" in words and "address" not in {*own, *taken}:  # so a host is where it is
        own = ["address" if one in ("host", "hostname") else its for one, its in zip(words, own, strict=True)]
    return [
        mapped.get(heading, columns.IGNORE if field in taken else field)
        for heading, field in zip(headings, own, strict=True)
    ]


def _hinted_by(cells: list[str]) -> str | None:
    if cells and all(map(_is_address, cells)):
        return "address"
    return "role" if cells and all(map(roles.role_of, cells)) else None
