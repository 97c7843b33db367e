"""Reads the rows of a delimited file, once its dialect is known.

Polars parses each block, with types if it can and as text if not. It pads short rows and cuts
long ones without a word, so a block whose rows differ in width goes to the `csv` module.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from vedette.console import counted
from vedette.errors import VedetteError
from vedette.sources.tables.formats.base import (
    FIRST_ROWS,
    MAX_LINE_BYTES,
    Block,
    Blocks,
    RawTable,
    check_width,
)
from vedette.sources.tables.formats.text import Text
from vedette.sources.tables.numbers import decimal_marks, is_number

if TYPE_CHECKING:
    from _csv import Reader

_INTEGER = re.compile(r"(-?\d{1,8})?")
_FLOAT = re.compile(r"(-?(\d+(\.\d*)?(e[+-]?\d+)?|inf|infinity|nan))?", re.IGNORECASE)
_TOTALS_ROW = re.compile(rb"\W*(grand |sub)?(totals?|sum)\W", re.IGNORECASE)
_COMMENT = re.compile(r"#+(\s|$)|\(\d+ rows?\)$")  # the second ends psql's output
_EMPTY_LINES = re.compile(rb"\n(?:\r?\n)+")
_OPEN_QUOTE = "a quote is opened and not closed"

Schema = dict[str, type[pl.DataType]]
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str
    skip_lines: int
    header: tuple[str, ...] | None
    width: int
    quote: str | None = '"'
    # Applied to each block first. It must keep the number of lines.
    prepare: Callable[[bytes], bytes] = lambda data: data

    def rows(self, text: str) -> Reader:
        return split_rows(text, self.separator, self.quote)


def split_rows(text: str, separator: str, quote: str | None = '"') -> Reader:
    lines = io.StringIO(text, newline=None)
    return csv.reader(
        lines,
        delimiter=separator,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
    )


def delimited_table(text: Text, dialect: Dialect) -> RawTable:
    check_width(text.stream.name, dialect.width)
    head = dialect.prepare("\n".join(text.head[dialect.skip_lines :]).encode()).decode()
    rows = [row for row in dialect.rows(head) if len(row) == dialect.width and any(row)]
    columns = list(map(set, zip(*rows, strict=True))) or [set()] * dialect.width
    marks = _marks_by_column(columns, dialect.separator) if dialect.quote else {}

    def likely_type(position: int) -> type[pl.DataType]:
        cells = columns[position]
        if "," in marks.get(position, "") or not all(map(_FLOAT.fullmatch, cells)):
            return pl.String
        return pl.Int32 if all(map(_INTEGER.fullmatch, cells)) else pl.Float32

    likely_types = [likely_type(position) for position in range(dialect.width)]
    text = text.without_head()

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        types = {position: likely_types[position] for position in numbers}
        parser = _Parser(text, dialect, types | dict.fromkeys(texts, pl.String))
        for number, data in enumerate(text.blocks(dialect.skip_lines, dialect.quote)):
            yield partial(parser.parse, number, data)

    name, first_rows = text.stream.name, rows[:FIRST_ROWS]
    return RawTable(name, dialect.header, dialect.width, blocks, first_rows, marks)


def _marks_by_column(columns: list[set[str]], separator: str) -> dict[int, str]:
    """A column that shows no decimal mark of its own has those of the file."""
    own = [decimal_marks(cells) for cells in columns]
    in_file = "".join(sorted(set("".join(own))))
    if not in_file and separator == ";":
        in_file = ",."  # either is likely where semicolons separate
    return {position: marks or in_file for position, marks in enumerate(own)}


class _Parser:
    def __init__(self, text: Text, dialect: Dialect, types: dict[int, type[pl.DataType]]) -> None:
        self.text, self.dialect, self.positions = text, dialect, sorted(types)
        self.as_text: Schema = {str(position): pl.String for position in range(dialect.width)}
        self.as_floats = self.as_text | {
            str(position): pl.Float32 for position, kind in types.items() if kind is not pl.String
        }
        # Integers parse faster. This is given up when a block shows that the guess was wrong.
        self.typed = self.as_text | {str(position): kind for position, kind in types.items()}
        self.header = _folded(dialect.header or ())

    def parse(self, number: int, data: bytes) -> Block:
        data, skipped = self.dialect.prepare(data), Counter[str]()
        if (totals := _totals_row_start(data)) is not None:
            data, skipped["row of totals"] = data[:totals], 1
        frame = self._with_polars(data)
        if frame is None:
            rows = [
                [row[p] for p in self.positions] for _, row in self._rows(number, data, skipped)
            ]
            frame = pl.DataFrame(rows, {str(p): pl.String for p in self.positions}, orient="row")

        def place(row: int) -> str:
            return self._place(number, self._rows(number, data, Counter())[row][0])

        return Block(dict(zip(self.positions, frame.get_columns(), strict=True)), place, skipped)

    def _with_polars(self, data: bytes) -> pl.DataFrame | None:
        rows = self._count_even_rows(data)
        if rows is None:
            data = _EMPTY_LINES.sub(b"\n", data).strip(b"\r\n")
            rows = self._count_even_rows(data)
        if rows is None:
            return None
        typed = self.typed
        frame = self._read(data, typed)
        if frame is None and typed != self.as_floats:
            frame = self._read(data, self.as_floats)
            self.typed = self.typed if frame is None else self.as_floats
        if frame is None:
            frame = self._read(data, self.as_text)
        if frame is None or frame.height != rows:
            return None
        if all(dtype == pl.String for dtype in frame.dtypes):
            return None if self._may_hold_other_rows(frame) else frame
        has_empty_row = all(column.has_nulls() for column in frame) and (
            frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
        )
        return None if has_empty_row else frame

    def _count_even_rows(self, data: bytes) -> int | None:
        """None unless every row has the table's width."""
        octets = np.frombuffer(data, np.uint8)
        is_separator, is_end = octets == ord(self.dialect.separator), octets[:-1] == ord("\n")
        if quote := self._quote_in(data):
            is_quote = octets == ord(quote)
            is_quoted = np.logical_xor.accumulate(is_quote)
            # Polars takes a quote inside a cell, or after a space, to open a quoted text.
            may_open = is_separator[:-1] | is_end | is_quote[:-1]
            if is_quoted[-1] or ((is_quote & is_quoted)[1:] & ~may_open).any():
                return None
            # For booleans, a > b is a & ~b in one pass.
            is_separator, is_end = is_separator > is_quoted, is_end > is_quoted[:-1]
        starts, expected = np.append(0, np.flatnonzero(is_end) + 1), self.dialect.width - 1
        if not data or np.count_nonzero(is_separator) != len(starts) * expected:
            return None
        # The total is right, so counting each row in one byte, which is fastest, is enough.
        counts = np.add.reduceat(is_separator.view(np.uint8), starts, dtype=np.uint8)
        return len(starts) if (counts == expected % 256).all() else None

    def _quote_in(self, data: bytes) -> str | None:
        quote = self.dialect.quote
        return quote if quote and quote.encode() in data else None

    def _may_hold_other_rows(self, frame: pl.DataFrame) -> bool:
        """Whether a row might be empty or a header. In plain text no failed number shows it."""
        first = pl.first().str.strip_chars().str.strip_chars("\ufeff").str.to_lowercase()
        name = self.header[self.positions[0]] if self.header else ""
        blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        suspect = blank | (first == name).fill_null(False)
        return frame.select(suspect.any()).item()

    def _read(self, data: bytes, schema: Schema) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                has_header=False,
                schema=schema,
                columns=self.positions,
                separator=self.dialect.separator,
                quote_char=self._quote_in(data),  # faster without
                encoding="utf8-lossy",
            )
        return None

    def _rows(self, number: int, data: bytes, skipped: Counter[str]) -> list[tuple[int, list[str]]]:
        """Each record, with the line of the block that it starts on."""
        # An open quote takes in every line after it, this last empty one too.
        text = data.decode(errors="replace") + "\n\n"
        reader, width = self.dialect.rows(text), self.dialect.width
        rows, line, last_line = [], 1, len(io.StringIO(text, newline=None).readlines())
        try:
            for row in reader:
                if not "".join(row).strip():
                    pass
                elif reader.line_num == last_line:
                    raise csv.Error(_OPEN_QUOTE)
                elif self.header and _folded(row[:1]) == self.header[:1] and self._is_header(row):
                    skipped["repeated header"] += 1
                elif len(row) < width and _COMMENT.match(row[0]):
                    skipped["comment"] += 1
                elif len(row) < width or "".join(row[width:]).strip():
                    fields = counted(len(row), "field")
                    raise csv.Error(f"has {fields}, but the table has {width} columns")
                else:
                    rows.append((line, row))
                line = reader.line_num + 1
        except csv.Error as error:
            place = self._place(number, line)
            cause = _OPEN_QUOTE if "field limit" in str(error) else error
            raise VedetteError(f"{self.text.stream.name}, {place}: {cause}") from None
        return rows

    def _is_header(self, row: Sequence[str]) -> bool:
        return _folded(row) == self.header and not all(map(is_number, row))

    def _place(self, block: int, line: int) -> str:
        before = self.text.lines_before(block, self.dialect.skip_lines, self.dialect.quote)
        return f"line {before + line:,}"


def _totals_row_start(data: bytes) -> int | None:
    """Of the last line. If earlier rows start with the word too, it is a category."""
    start = data.rfind(b"\n", 0, len(data) - 1) + 1
    word = _TOTALS_ROW.match(data, start)
    return start if word and data.count(word[0]) == 1 else None


def _folded(cells: Sequence[str]) -> tuple[str, ...]:
    return tuple(cell.strip('\ufeff" \t').lower() for cell in cells)
