"""Formats that carry their own types: Parquet and data frames."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

import polars as pl

from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.tables.cells import as_text
from vedette.sources.tables.formats.base import FIRST_ROWS, Block, Blocks, RawTable

_ROWS_PER_BLOCK = 1 << 15
_ROWS_PER_READ = 1 << 17


def _row_blocks(frames: Iterator[pl.DataFrame], positions: list[int]) -> Blocks:
    def place(first: int, row: int) -> str:
        return f"row {first + row + 1:,}"

    first = 0
    for frame in frames:
        columns = dict(zip(positions, frame.get_columns(), strict=True))
        yield partial(Block, columns, partial(place, first))
        first += frame.height


def _first_rows(frame: pl.DataFrame) -> list[tuple[str | None, ...]]:
    return list(zip(*(as_text(cells.head(FIRST_ROWS)) for cells in frame), strict=True))


def frame_table(frame: pl.DataFrame, name: str = "the data frame") -> RawTable:
    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        positions = sorted({*numbers, *texts})
        return _row_blocks(frame[:, positions].iter_slices(_ROWS_PER_BLOCK), positions)

    return RawTable(name, tuple(frame.columns), frame.width, blocks, _first_rows(frame))


def _batches(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """By slices, since `collect_batches` decodes several whole row groups ahead."""
    for first in range(0, table.select(pl.len()).collect().item(), _ROWS_PER_READ):
        yield from table.slice(first, _ROWS_PER_READ).collect().iter_slices(_ROWS_PER_BLOCK)


def parquet_table(stream: Stream) -> RawTable:
    @contextmanager
    def scan() -> Iterator[pl.LazyFrame]:
        with stream.open_stored() as stored, stream.open() as file:
            # Polars maps a plain file. It would map the compressed one behind a wrapper too.
            is_plain = type(file) is type(stored) and hasattr(file, "raw")
            try:
                yield pl.scan_parquet(file if is_plain else file.read())
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise VedetteError(f"{stream.name}: is a damaged Parquet file: {error}") from None

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        positions = sorted({*numbers, *texts})
        with scan() as table:
            yield from _row_blocks(_batches(table.select(pl.nth(positions))), positions)

    with scan() as table:
        head = table.head(FIRST_ROWS).collect()
    return RawTable(stream.name, tuple(head.columns), head.width, blocks, _first_rows(head))
