"""The tables that `ulog2csv` writes, one for each topic."""

from collections.abc import Collection
from functools import partial

import numpy as np
import polars as pl

from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.inputs import Stream, in_memory
from vedette.sources.tables.cells import BadCellError, as_numbers
from vedette.sources.tables.formats import Block, read_tables
from vedette.sources.tables.table import Column, Table, name_columns
from vedette.sources.uav.pieces import pieces, report_damage
from vedette.sources.uav.px4 import Topic


def read_topic(stream: Stream, fields: Collection[str] | None) -> Topic:
    """Those of `fields` that the table has; or with None, all its columns."""
    data = _whole_lines(stream.name, b"".join(pieces(stream)))
    table = name_columns(next(read_tables(in_memory(stream.name, data))))
    table.require(["timestamp"])
    fields = fields or [column.name for column in table.columns]
    columns = {field: column for field in fields if (column := table.find(field))}
    # As text, since times and coordinates need more digits than float32 has.
    blocks = [parse() for parse in table.raw.blocks((), {c.position for c in columns.values()})]
    return {
        field: np.concatenate([np.empty(0), *map(partial(_numbers, table, column), blocks)])
        for field, column in columns.items()
    }


def _whole_lines(name: str, data: bytes) -> bytes:
    """Less a last line that stops in the middle, or in the middle of its last number."""
    earlier, _, last = data.rpartition(b"\n")
    before, cells = earlier.rpartition(b"\n")[2].rstrip().split(b","), last.split(b",")
    lacks_digits = before[-1] != cells[-1] and before[-1].startswith(cells[-1])
    if last[:1].isdigit() and (len(cells) < len(before) or lacks_digits):
        report_damage(name, is_cut=True)
        return earlier
    return data


def _numbers(table: Table, column: Column, block: Block) -> Array:
    marks = table.raw.decimal_marks.get(column.position, "")
    try:
        return as_numbers(block.columns[column.position], marks, pl.Float64)
    except BadCellError as bad:
        raise VedetteError(
            f"{table.name}, {block.place(bad.row)}, column {column.title!r}: "
            f"{bad.text[:60]!r} {bad.cause}"
        ) from None
