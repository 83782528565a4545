"""A table of hosts, or EKS Anywhere's table of hardware, from CSV or from a workbook."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from nodes.imports import columns
from nodes.imports.formats import table_header, table_rows
from nodes.imports.formats.table_roles import RoleColumn
from nodes.imports.reading import Reading, Unreadable

SAMPLE_ROWS = 50

NumberedRows = Iterator[tuple[int, list[str]]]


class DamagedCell(str):
    """A cell whose text a spreadsheet has lost. It holds the reason."""


def read(rows: NumberedRows, reading: Reading) -> None:
    top = list(islice(rows, table_header.ROWS_ABOVE_HEADER + SAMPLE_ROWS))
    candidates = [row for _, row in top[: table_header.ROWS_ABOVE_HEADER]]
    if (index := table_header.likely_header(candidates, reading.mapping.columns)) is None:
        remedy = "Add a first row that names the columns, such as name, address and role."
        raise Unreadable(None, "The table has no header.", remedy)
    (line, header), below = top[index], top[index + 1 :]
    sample = [row for _, row in below if _is_data(row, header)]
    headings = table_header.headings_of(header, sample, line)
    fields = table_header.fields_of(headings, sample, line, reading)

    is_hardware = "mac" in fields and bool({"netmask", "disk", "bmc_ip"} & set(fields))
    if is_hardware:
        reading.format = f"eks-anywhere-{reading.format}"
    used = columns.OF_HARDWARE if is_hardware else columns.OF_NODES
    for heading, field in zip(headings, fields, strict=True):
        if field and field not in used:
            reading.ignore("columns", heading, line, f"The fields are: {', '.join(used)}.")
    if None in fields:
        return
    places = {field: place for place, field in enumerate(fields) if field and field in used}
    role_column = RoleColumn(reading)
    for line, row in chain(below, rows):
        if not _is_data(row, header):
            continue
        with reading:
            _require_width(row, len(fields), line)
            cells = dict.fromkeys(used, "") | {
                field: _cell(field, row[place], line) for field, place in places.items() if place < len(row)
            }
            if is_hardware:
                reading.add(reading.hardware, table_rows.machine(cells, line))
            else:
                if role_column.skips(cells["role"]):  # so its other cells need not make sense
                    cells = dict.fromkeys(used, "") | {key: cells[key] for key in ("name", "address", "role")}
                reading.add(reading.nodes, entry := table_rows.node(cells, line))
                role_column.add(entry, cells["role"])
    role_column.assign()


def _is_data(row: list[str], header: list[str]) -> bool:
    return bool("".join(row).strip()) and row != header and not table_header.is_comment(row)


def _require_width(row: list[str], width: int, line: int) -> None:
    if "".join(row[width:]).strip():
        remedy = "Give each column a heading, and put a value that holds the delimiter in quotes."
        raise Unreadable(line, f"The row has {len(row)} cells, and the header {width}.", remedy)


def _cell(field: str, text: str, line: int) -> str:
    """Without the marks that keep text from being a number in a spreadsheet. A password is left as it is."""
    if isinstance(text, DamagedCell):
        remedy = "Format the column as text, type the value again and save the workbook."
        raise Unreadable(line, f"The {field} in this row is {text}.", remedy)
    if "password" in field:
        return text
    formula = re.fullmatch(r'="([^"]*)"', text.strip())
    return formula[1] if formula else text.strip().removeprefix("'")
