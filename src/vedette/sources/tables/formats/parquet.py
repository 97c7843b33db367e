"""Parquet. It can pack gigabytes into kilobytes, so its sizes are checked before its cells."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.tables.formats.base import (
    FIRST_ROWS,
    Blocks,
    RawTable,
    check_size_in_memory,
    check_width,
)
from vedette.sources.tables.formats.frame import first_rows, row_blocks, rows_per_block
from vedette.sources.tables.formats.thrift import read_struct

_BLOCKS_PER_READ = 4
# Field numbers in parquet.thrift: FileMetaData.row_groups; RowGroup.total_byte_size and num_rows.
_ROW_GROUPS, _UNPACKED_BYTES, _ROWS = 4, 2, 3
_TAIL_BYTES = 8  # the footer's length, and the magic
_NUMBER_BYTES = 8


def parquet_table(stream: Stream) -> RawTable:
    @contextmanager
    def scan() -> Iterator[tuple[pl.LazyFrame, IO[bytes]]]:
        with stream.open() as opened:
            file = opened if stream.path else io.BytesIO(opened.read())
            try:
                yield pl.scan_parquet(file), file
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise VedetteError(f"{stream.name}: is a damaged Parquet file: {error}") from None

    def read(rows: pl.LazyFrame) -> pl.DataFrame:
        frame = rows.collect()
        # A text that is stored once may stand in every row.
        check_size_in_memory(stream.name, size_bytes, sum(map(_text_bytes, frame)))
        return frame

    def frames(positions: list[int]) -> Iterator[pl.DataFrame]:
        """By slices, since `collect_batches` decodes several whole row groups ahead."""
        step = rows_per_block(len(positions))
        with scan() as (table, _):
            rows, wanted = table.select(pl.len()).collect().item(), table.select(pl.nth(positions))
            for start in range(0, rows, step * _BLOCKS_PER_READ):
                yield from read(wanted.slice(start, step * _BLOCKS_PER_READ)).iter_slices(step)

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        positions = sorted({*numbers, *texts})
        return row_blocks(frames(positions), positions)

    with scan() as (table, file):
        width, size_bytes = len(table.collect_schema()), file.seek(0, io.SEEK_END)
        check_width(stream.name, width)
        check_size_in_memory(stream.name, size_bytes, _bytes_beyond_numbers(file, width))
        head = read(table.head(FIRST_ROWS))
    return RawTable(stream.name, tuple(head.columns), head.width, blocks, first_rows(head))


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype == pl.String:
        return int(cells.str.len_bytes().cast(pl.Int64).sum())
    if cells.dtype.base_type() in (pl.Categorical, pl.Enum):
        return int(cells.cat.len_bytes().cast(pl.Int64).sum())
    return int(cells.estimated_size()) if cells.dtype.is_nested() or cells.dtype == pl.Binary else 0


def _bytes_beyond_numbers(file: IO[bytes], width: int) -> int:
    """What the pages unpack to, less a number for each cell. Polars does not tell these sizes.

    Numbers are read in slices, and those of a flood's rows, all alike, pack over 1,000 times.
    """
    file.seek(-_TAIL_BYTES, io.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-_TAIL_BYTES - length, io.SEEK_END)
    try:
        groups = read_struct(io.BytesIO(file.read(length))).get(_ROW_GROUPS, ())
        row_bytes = width * _NUMBER_BYTES
        return sum(max(0, group[_UNPACKED_BYTES] - group[_ROWS] * row_bytes) for group in groups)
    except TypeError, KeyError, RecursionError:
        raise pl.exceptions.ComputeError("its footer cannot be read") from None
