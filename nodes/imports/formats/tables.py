"""CSV as spreadsheets save it: a plain table of hosts, or EKS Anywhere's table of hardware."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from nodes.imports.formats import table_rows
from nodes.imports.reading import Reading, Unreadable, count_hosts, word

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 30
SYNONYMS = {
    **dict.fromkeys(("hostname", "host_name", "host", "node", "node_name"), "name"),
    **dict.fromkeys(("ip", "ip_address", "ssh_address", "ansible_host"), "address"),
    **dict.fromkeys(("username", "user_name", "ssh_user", "ansible_user"), "user"),
    **dict.fromkeys(("jump_host", "bastion"), "via"),
    **{"ssh_port": "port", "roles": "role", "mac_address": "mac", "name_servers": "nameservers"},
    **{"bmc_address": "bmc_ip", "bmc_user": "bmc_username", "disks": "disk", "vlan": "vlan_id"},
}
KNOWN = {*table_rows.OF_NODES, *table_rows.OF_HARDWARE}


@dataclass(frozen=True)
class Table:
    text: str  # from its header on
    line: int
    delimiter: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            io.StringIO(self.text), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        line = self.line
        try:
            for row in reader:
                yield line, row
                line = self.line + reader.line_num
        except csv.Error:
            raise Unreadable(
                line, "A quote is not closed where its cell ends.", "Close it, and double any inside."
            ) from None


def find(text: str) -> Table | None:
    """By its header: the first line that has a column for the host, and another that is known."""
    start, is_first = 0, True
    for number, line in enumerate(islice(io.StringIO(text[:100_000]), LINES_ABOVE_HEADER), 1):
        for delimiter in DELIMITERS:
            columns = [_column(cell.strip('"\n ')) for cell in line.split(delimiter)]
            is_alone = is_first and len(columns) == 1 and word(line) in ("name", "hostname", "address", "ip")
            has_several = len(columns) > 1 and (is_first or len(KNOWN.intersection(columns)) > 1)
            if {"name", "address"} & set(columns) and (is_alone or has_several) and line[0] != "#":
                return Table(text[start:], number, delimiter)
        start, is_first = start + len(line), is_first and not line.strip()
    return None


def _column(heading: str) -> str:
    return SYNONYMS.get(name := word(heading), name)


def read(table: Table, reading: Reading) -> None:
    rows = table.rows()
    line, header = next(rows)
    columns = _columns(header, line)
    is_hardware = "mac" in columns and bool({"netmask", "disk", "bmc_ip"} & set(columns))
    reading.format = "eks-anywhere-csv" if is_hardware else "csv"
    used = table_rows.OF_HARDWARE if is_hardware else table_rows.OF_NODES
    if ignored := [one for one in columns if one and one not in used]:
        reading.warn(
            line, f"Not imported: the columns {', '.join(ignored):.200}.", f"Known: {', '.join(used)}."
        )
    entries, make = (
        (reading.hardware, table_rows.machine) if is_hardware else (reading.nodes, table_rows.node)
    )
    for line, row in rows:
        if not "".join(row).strip() or row == header or row[0].lstrip().startswith("#"):
            continue
        with reading:
            if "".join(row[len(columns) :]).strip():
                cause = f"The row has {len(row)} cells, and the header {len(columns)}."
                raise Unreadable(line, cause, f"Put a value that holds a {table.delimiter!r} in quotes.")
            cells = {column: _cell(column, cell) for column, cell in zip(columns, row, strict=False)}
            entries.append(make({column: cells.get(column, "") for column in used}, line))
        count_hosts(len(entries))


def _columns(header: list[str], line: int) -> list[str]:
    columns = list(map(_column, header))
    words = list(map(word, header))
    if "name" in words and "address" not in columns:  # so a host is where it is
        columns = ["address" if one in ("host", "hostname") else _column(one) for one in words]
    if twice := next((one for one in KNOWN if columns.count(one) > 1), None):
        both = " and ".join(repr(one) for one, column in zip(header, columns, strict=True) if column == twice)
        raise Unreadable(line, f"The columns {both:.200} both mean the {twice}.", "Rename or delete one.")
    return columns


def _cell(column: str, text: str) -> str:
    """Without the marks that keep text from being a number in a spreadsheet. A password is left as it is."""
    if "password" in column:
        return text
    formula = re.fullmatch(r'="([^"]*)"', text.strip())
    return formula[1] if formula else text.strip().removeprefix("'")
