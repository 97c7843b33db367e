"""Finds the dialect of a delimited file: CSV as people save it, ARFF, and Zeek logs."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise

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
_ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
# IoT-23 added its two label fields with three spaces in place of a tab.
_IOT23_SEPARATOR = "   "

Rows = list[tuple[int, int, list[str]]]  # lines before the row, lines through it, and its cells


def _filled_rows(text: Text, separator: str) -> Rows:
    reader, rows, before = split_rows("\n".join(text.head), separator), [], 0
    try:
        for cells in reader:
            if "".join(cells).strip():
                rows.append((before, reader.line_num, cells))
            if len(rows) == _ROWS_EXAMINED:
                break
            before = reader.line_num
    except csv.Error:
        return []
    return rows


def _usual_width(rows: Rows) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = Counter(len(cells) for *_, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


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
    body = [cells for *_, cells in rows if len(cells) == width]
    later = list(zip(*body[len(body) // 2 :], strict=True))
    numeric = [i for i, cells in enumerate(later) if 2 * sum(map(is_number, cells)) > len(cells)]

    def has_names(cells: list[str]) -> bool:
        counts_up = len(cells) > 3 and cells[:3] in (["0", "1", "2"], ["", "0", "1"])
        numbered = (
            counts_up
            and all(int(a) + 1 == int(b) for a, b in _digit_pairs(cells))
            # A word that other rows have too is a value: 0,1,2,normal is a record.
            and (cells[-1].isdecimal() or sum(row[-1] == cells[-1] for row in body) < 2)
        )
        in_numeric = [cells[i] for i in numeric if i < len(cells) and not is_missing(cells[i])]
        return numbered or not numeric or 2 * sum(map(is_number, in_numeric)) < len(in_numeric)

    def is_record(cells: list[str]) -> bool:
        filled = sum(bool(cell.strip()) for cell in cells)
        return len(cells) == width and 2 * filled > width and not has_names(cells)

    # Above the first record may stand a title, export details, group names, the header and units.
    first_record = next((i for i, row in enumerate(rows) if is_record(row[2])), len(rows))
    names = [row for row in rows[:first_record] if has_names(row[2])]
    header = max(names, key=lambda row: len(set(map(str.strip, row[2])) - {""}), default=None)
    if header and numeric:
        # A title can have as many cells as the header, which is then the nearer to the records.
        records = [cells for *_, cells in rows[first_record:] if len(cells) == width]
        below = [row for row in names if row[0] > header[0] and row[2] != header[2]]
        header = next((r for r in reversed(below) if _is_header(r[2], width, records)), header)
    if header is None or (2 * len(set(header[2])) <= width and first_record < len(rows)):
        start = next(row for row in rows if len(row[2]) == width and not has_names(row[2]))
        return Dialect(separator, start[0], None, width)
    _, line, cells = header
    unnamed = any(cell.strip() for column in later[len(cells) :] for cell in column)
    if unnamed or "".join(cells[width:]).strip():
        raise VedetteError(
            f"{name}, line {line}: the header has {len(cells)} names, but rows have {width} fields"
        )
    for _, end, units in [row for row in rows if row[0] >= line][:1]:
        if numeric and all(_is_unit(cell.strip(), i in numeric) for i, cell in enumerate(units)):
            log.info("%s: skipped a row of units", name)
            line = end
    return Dialect(separator, line, (*cells, *[""] * width)[:width], width)


def _is_unit(cell: str, above_numbers: bool) -> bool:
    """Above numbers, any symbol as short as V, dBm or m/s is one."""
    is_symbol = len(cell) <= _LONGEST_SYMBOL and not (is_number(cell) or is_missing(cell))
    return bool(_UNIT.fullmatch(cell)) or (above_numbers and is_symbol)


def _is_header(cells: list[str], width: int, records: list[list[str]]) -> bool:
    """A name for every column, as neither a row of units nor a faulty record has."""
    names = [cell.strip() for cell in cells]
    return (
        len(names) == len(set(names)) == width
        and all(names[1:])
        and not all(map(_UNIT.fullmatch, names))
        and not any(is_number(name) or re.fullmatch(_UNIT_SYMBOL, name) for name in names)
        and not any(a and a == b for record in records for a, b in zip(cells, record, strict=True))
    )


def _digit_pairs(cells: list[str]) -> list[tuple[str, str]]:
    digits = [cell for cell in cells if cell.isdecimal()]
    return list(pairwise(digits))


def _without_comments(data: bytes, mark: bytes) -> bytes:
    if mark not in data:
        return data
    return re.sub(b"\n" + mark + b".*", b"\n", b"\n" + data)[1:]


def is_arff(text: Text) -> bool:
    lines = (line.strip() for line in text.head)
    first = next((line for line in lines if line and not line.startswith("%")), "")
    return first.lower().startswith("@relation")


def arff_dialect(text: Text) -> Dialect:
    marks = (n for n, line in enumerate(text.head, 1) if line.strip().lower() == "@data")
    start = next(marks, 0)
    matches = map(_ARFF_ATTRIBUTE.match, text.head[:start])
    names = tuple(found[1] or found[2] or found[3] or "" for found in matches if found)
    if not names:
        raise VedetteError(
            f"{text.stream.name}: the ARFF header has no @attribute or no @data line"
        )
    body = [line for line in text.head[start:] if not line.startswith("%")]
    if any(line.startswith("{") for line in body):
        raise VedetteError(f"{text.stream.name}: is sparse ARFF; save it as plain ARFF or CSV")
    quote = '"' if any('"' in line for line in body) else "'"
    separator = "," if any("," in line for line in body) else "\t"
    return Dialect(
        separator, start, names, len(names), quote, lambda data: _without_comments(data, b"%")
    )


def is_zeek(text: Text) -> bool:
    return any(line.startswith("#fields") for line in islice(text.head, _ROWS_EXAMINED))


def zeek_dialect(text: Text) -> Dialect:
    line, fields = next(
        entry for entry in enumerate(text.head, 1) if entry[1].startswith("#fields")
    )
    separator = fields.removeprefix("#fields")[:1] or "\t"
    spaced = _IOT23_SEPARATOR in fields
    names = tuple(fields.replace(_IOT23_SEPARATOR, separator).split(separator)[1:])

    def prepare(data: bytes) -> bytes:
        if b"#" in data:
            for other in re.findall(rb"(?m)^#fields[^\r\n]*", data):
                if other != fields.encode():
                    raise VedetteError(
                        f"{text.stream.name}: joins Zeek logs with different #fields"
                    )
        data = _without_comments(data, b"#")
        return data.replace(_IOT23_SEPARATOR.encode(), separator.encode()) if spaced else data

    return Dialect(separator, line, names, len(names), None, prepare)
