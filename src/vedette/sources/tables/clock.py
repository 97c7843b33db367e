"""When each record of a table was seen: which column says so, and how its dates are written."""

import re
import threading
from collections.abc import Iterator, Mapping

import polars as pl

from vedette.console import log
from vedette.sources.tables import times
from vedette.sources.tables.cells import as_text
from vedette.sources.tables.fields import CLOCK, MEASURE, Field, name_words
from vedette.sources.tables.formats import Block
from vedette.sources.tables.numbers import MISSING_WORDS
from vedette.sources.tables.table import Column, Table

_BEST_FIRST = (Field.START_TIME, Field.TIME, Field.OTHER_TIME, None)
_UNSET = [*MISSING_WORDS, "0", "0.0"]
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"


def first_cells(table: Table, column: Column) -> list[str]:
    cells = (row[column.position] for row in table.raw.first_rows if column.position < len(row))
    return [cell.strip().lower() for cell in cells if cell]


def _holds_times(table: Table, column: Column, field: Field | None) -> bool:
    cells, words = first_cells(table, column), name_words(column.name)
    if any(re.match(times.DATE, cell) for cell in cells):
        return True
    is_clock = field or (CLOCK.search(words) and not MEASURE.search(words))
    return bool(is_clock) and times.from_numbers(pl.Series(cells, dtype=pl.String)).count() > 0


def _time_columns(table: Table, fields: Mapping[int, Field | None]) -> list[Column]:
    """The best time; or a date, and the time of day that stands apart from it."""
    ranked = [c for field in _BEST_FIRST for c in table.columns if fields[c.position] is field]
    named = [column for column in ranked if fields[column.position]]
    readable = (c for c in ranked if _holds_times(table, c, fields[c.position]))
    if (best := next(readable, None)) is None:
        return named[:1]
    if all(re.fullmatch(times.DATE, cell) for cell in first_cells(table, best)):
        for column in named:
            if any(re.fullmatch(_TIME_OF_DAY, cell) for cell in first_cells(table, column)):
                return [best, column]
    return [best]


class Clock:
    """Reads blocks on any thread, and remembers what was in doubt until `report`."""

    def __init__(self, table: Table, fields: Mapping[int, Field | None]) -> None:
        self.table, self.columns = table, _time_columns(table, fields)
        self.positions = {column.position for column in self.columns}
        self._usual_order = (
            times.Order.DAY_FIRST if table.profile and table.profile.day_first else None
        )
        self._recorded = table.profile.recorded if table.profile else None
        self._lock = threading.Lock()
        self._searched = False
        self._proven: times.Order | None = None
        self._ambiguous, self._unread = set[str](), set[str]()

    def read(self, block: Block, rows: int) -> pl.Series:
        if not self.columns:
            return pl.repeat(None, rows, dtype=pl.Int64, eager=True)
        texts = self._texts(block)
        read = times.from_numbers(texts)
        if read.null_count() > texts.null_count():
            dates = times.dates_of(texts)
            in_doubt = list(filter(times.depends_on_order, dates.drop_nulls().unique()))
            order = self._proven_order() if in_doubt else None
            if in_doubt and order is None:
                self._ambiguous.add(min(in_doubt))
            read = read.fill_null(times.from_dates(texts, dates, order or self._usual_order))
            if self._recorded:
                read = times.in_working_hours(read, texts, *self._recorded)
            unread = texts.filter(read.is_null() & ~texts.str.to_lowercase().is_in(_UNSET))
            self._unread.update(unread.head(1))
        return read

    def _texts(self, block: Block) -> pl.Series:
        parts = [as_text(block.columns[c.position]).str.strip_chars() for c in self.columns]
        return parts[0] if len(parts) == 1 else parts[0] + " " + parts[1]

    def _proven_order(self) -> times.Order | None:
        """The proof may come in any row, so the column is read ahead until one is found."""

        def dates() -> Iterator[str]:
            for parse in self.table.raw.blocks((), self.positions):
                found = times.dates_of(self._texts(parse()))
                yield from found.drop_nulls().unique(maintain_order=True)

        with self._lock:
            if not self._searched:
                self._proven, self._searched = times.proven_order(dates(), self._recorded), True
            return self._proven

    def report(self) -> None:
        undated = "such records get the time of detection"
        if self._ambiguous:
            outcome = "the day is taken to come first" if self._usual_order else undated
            example, cause = min(self._ambiguous), f"could be day or month first; {outcome}"
        elif self._unread:
            example, cause = min(self._unread), f"cannot be read as a date and time; {undated}"
        else:
            return
        log.warning(
            "%s, column %r: %r %s. Write times as 2024-01-31 13:58:05",
            *(self.table.name, self.columns[0].title, example[:60], cause),
        )
