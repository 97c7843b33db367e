"""Parquet. It can pack gigabytes into kilobytes, so its sizes are checked before its cells."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from vedette.errors import VedetteError
from vedette.sources.inputs import Stream
from vedette.sources.tables.formats.base import (
    FIRST_ROWS,
    Blocks,
    RawTable,
    check_expansion,
    check_width,
)
from vedette.sources.tables.formats.frame import first_rows, row_blocks, rows_per_block

_BLOCKS_PER_READ = 4
# Field numbers in parquet.thrift: FileMetaData.row_groups, and RowGroup.total_byte_size.
_ROW_GROUPS, _UNPACKED_BYTES = 4, 2
_TAIL_BYTES = 8  # the footer's length, and the magic
# The types of Thrift's compact protocol. A boolean field holds its value in its type.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FIXED_BYTES = {_TRUE: 0, _FALSE: 0, _BYTE: 1, _DOUBLE: 8}
_LONG_LIST = 15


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
        check_expansion(stream.name, size_bytes, sum(map(_text_bytes, frame)))
        return frame

    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        """By slices, since `collect_batches` decodes several whole row groups ahead."""
        positions = sorted({*numbers, *texts})
        step = rows_per_block(len(positions))
        with scan() as (table, _):
            rows, table = table.select(pl.len()).collect().item(), table.select(pl.nth(positions))
            starts = range(0, rows, step * _BLOCKS_PER_READ)
            frames = (read(table.slice(start, starts.step)) for start in starts)
            yield from row_blocks((b for f in frames for b in f.iter_slices(step)), positions)

    with scan() as (table, file):
        check_width(stream.name, len(table.collect_schema()))
        size_bytes = file.seek(0, io.SEEK_END)
        groups = _footer(file).get(_ROW_GROUPS, ())
        check_expansion(stream.name, size_bytes, sum(g.get(_UNPACKED_BYTES, 0) for g in groups))
        head = read(table.head(FIRST_ROWS))
    return RawTable(stream.name, tuple(head.columns), head.width, blocks, first_rows(head))


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype == pl.String:
        return int(cells.str.len_bytes().cast(pl.Int64).sum())
    if cells.dtype.base_type() in (pl.Categorical, pl.Enum):
        return int(cells.cat.len_bytes().cast(pl.Int64).sum())
    return int(cells.estimated_size()) if cells.dtype.is_nested() or cells.dtype == pl.Binary else 0


def _footer(file: IO[bytes]) -> Any:
    """Polars reads it too, but does not tell the sizes in it."""
    file.seek(-_TAIL_BYTES, io.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-_TAIL_BYTES - length, io.SEEK_END)
    try:
        return _thrift(io.BytesIO(file.read(length)), _STRUCT)
    except (TypeError, KeyError, RecursionError):
        raise pl.exceptions.ComputeError("its footer cannot be read") from None


def _thrift(data: IO[bytes], kind: int) -> Any:
    """A structure becomes a dictionary by field number. No number that is needed is negative."""
    if kind in (_I16, _I32, _I64):
        return _varint(data) >> 1
    if kind in (_LIST, _SET):
        count, kind = divmod(ord(data.read(1)), 16)
        count = _varint(data) if count == _LONG_LIST else count
        return [_thrift(data, max(kind, _BYTE)) for _ in range(count)]
    if kind != _STRUCT:
        return data.read(_varint(data) if kind == _BINARY else _FIXED_BYTES[kind])
    fields, number = {}, 0
    while header := ord(data.read(1)):
        step, kind = divmod(header, 16)
        number = number + step if step else _thrift(data, _I16)
        fields[number] = _thrift(data, kind)
    return fields


def _varint(data: IO[bytes]) -> int:
    more, low = divmod(ord(data.read(1)), 128)
    return low + (_varint(data) << 7 if more else 0)
