"""Finds the separator and the header in CSV as people save it.

Above the first record may stand a title, export details, group names, the header and units.
"""

import csv
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from vedette.console import log
from vedette.errors import VedetteError
from vedette.sources.tables.formats.base import check_width
from vedette.sources.tables.formats.delimited import Dialect, split_rows
from vedette.sources.tables.formats.text import Text
from vedette.sources.tables.numbers import is_missing, is_number

# Where two fit equally well the earlier wins: commas also turn up inside numbers.
_SEPARATORS = "\t;,|"
_ROWS_EXAMINED = 60
_LONGEST_SYMBOL = 3
_UNIT_SYMBOL = r"-|\[.*\]|\(\D*\)|%|1/s|[mnuµ]?s"  # unlike "bytes", never a column's name
_UNIT = re.compile(
    rf"|{_UNIT_SYMBOL}"
    r"|([mnuµ]?s|secs?|seconds|min|[kmg]?(b|bits?|bytes|bps)|pkts|packets|count)(/s)?",
    re.IGNORECASE,
)


class _Row(NamedTuple):
    lines_before: int
    last_line: int
    cells: list[str]


def csv_dialect(text: Text) -> Dialect:
    name = text.stream.name
    splits = {separator: _filled_rows(text, separator) for separator in _SEPARATORS}
    separator = max(splits, key=lambda candidate: _usual_width(splits[candidate])[0])
    rows = splits[separator]
    count, width = _usual_width(rows)
    if not count or 4 * count < len(rows):
        raise VedetteError(
            f"{name}: is not a table: its lines do not split evenly at commas, semicolons or tabs"
        )
    check_width(name, width)
    head = _Head(rows, width)
    if (header := head.find_header()) is None:
        first = next(r for r in rows if len(r.cells) == width and not head.has_names(r.cells))
        return Dialect(separator, first.lines_before, None, width)

    names, skip_lines = header.cells, header.last_line
    unnamed = any(cell.strip() for column in head.columns[len(names) :] for cell in column)
    if unnamed or "".join(names[width:]).strip():
        raise VedetteError(
            f"{name}, line {skip_lines}: the header has {len(names)} names, "
            f"but rows have {width} fields"
        )
    below = next((row for row in rows if row.lines_before >= skip_lines), None)
    if below and head.has_units(below.cells):
        log.info("%s: skipped a row of units", name)
        skip_lines = below.last_line
    return Dialect(separator, skip_lines, (*names, *[""] * width)[:width], width)


def _filled_rows(text: Text, separator: str) -> list[_Row]:
    reader, rows, before = split_rows("\n".join(text.head), separator), [], 0
    try:
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_Row(before, reader.line_num, cells))
            if len(rows) == _ROWS_EXAMINED:
                break
            before = reader.line_num
    except csv.Error:
        return []
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


class _Head:
    """A file's first rows. The later half are taken for records, to show where numbers belong."""

    def __init__(self, rows: list[_Row], width: int) -> None:
        self.rows, self.width = rows, width
        self.full_rows = [row.cells for row in rows if len(row.cells) == width]
        self.columns = list(zip(*self.full_rows[len(self.full_rows) // 2 :], strict=True))
        self.numeric = {
            i for i, cells in enumerate(self.columns) if 2 * sum(map(is_number, cells)) > len(cells)
        }

    def find_header(self) -> _Row | None:
        rows = self.rows
        start = next((i for i, row in enumerate(rows) if self._is_record(row.cells)), len(rows))
        named = [row for row in rows[:start] if self.has_names(row.cells)]
        if not named:
            return None
        header = max(named, key=lambda row: len(set(map(str.strip, row.cells)) - {""}))
        records = [row.cells for row in rows[start:] if len(row.cells) == self.width]
        if self.numeric:
            # A title can have as many cells as the header, which is then the nearer to the records.
            for row in reversed(named[named.index(header) + 1 :]):
                if row.cells != header.cells and self._names_every_column(row.cells, records):
                    header = row
                    break
        is_title = 2 * len(set(header.cells)) <= self.width
        return None if is_title and records else header

    def has_names(self, cells: list[str]) -> bool:
        if not self.numeric or self._is_numbering(cells):
            return True
        filled = [c for i, c in enumerate(cells) if i in self.numeric and not is_missing(c)]
        return 2 * sum(map(is_number, filled)) < len(filled)

    def has_units(self, cells: list[str]) -> bool:
        """Above numbers, any symbol as short as V, dBm or m/s is one."""

        def is_unit(position: int, cell: str) -> bool:
            is_symbol = len(cell) <= _LONGEST_SYMBOL and not (is_number(cell) or is_missing(cell))
            return bool(_UNIT.fullmatch(cell)) or (is_symbol and position in self.numeric)

        return bool(self.numeric) and all(is_unit(i, cell.strip()) for i, cell in enumerate(cells))

    def _is_numbering(self, cells: list[str]) -> bool:
        """0,1,2,3 is the header that pandas writes for columns with no names."""
        if len(cells) <= 3 or cells[:3] not in (["0", "1", "2"], ["", "0", "1"]):
            return False
        counts_up = all(int(a) + 1 == int(b) for a, b in pairwise(filter(str.isdecimal, cells)))
        # A word that other rows have too is a value: 0,1,2,normal is a record.
        last = cells[-1]
        ends_in_value = not last.isdecimal() and sum(row[-1] == last for row in self.full_rows) > 1
        return counts_up and not ends_in_value

    def _is_record(self, cells: list[str]) -> bool:
        filled = sum(bool(cell.strip()) for cell in cells)
        return len(cells) == self.width and 2 * filled > self.width and not self.has_names(cells)

    def _names_every_column(self, cells: list[str], records: list[list[str]]) -> bool:
        """Neither a row of units nor a faulty record does."""
        names = [cell.strip() for cell in cells]
        return (
            len(names) == len(set(names)) == self.width
            and all(names[1:])
            and not all(map(_UNIT.fullmatch, names))
            and not any(is_number(name) or re.fullmatch(_UNIT_SYMBOL, name) for name in names)
            and not any(a and a == b for row in records for a, b in zip(cells, row, strict=True))
        )
