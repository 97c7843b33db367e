"""The tables that `ulog2csv` writes, one for each topic."""

from collections.abc import Collection
from functools import partial

import numpy as np
import polars as pl

from vedette.console import log
from vedette.graph import Array
from vedette.sources.inputs import Stream, in_memory
from vedette.sources.tables.cells import BadCellError, as_numbers
from vedette.sources.tables.formats import Block, read_tables
from vedette.sources.tables.table import Column, Table, name_columns
from vedette.sources.uav.pieces import pieces, report_damage
from vedette.sources.uav.px4 import Topic


def read_topic(stream: Stream, fields: Collection[str] | None) -> Topic:
    """Those of `fields` that the table has; or with None, all its columns."""
    data = _sound_lines(stream.name, _whole_lines(stream.name, b"".join(pieces(stream))))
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


def _sound_lines(name: str, data: bytes) -> bytes:
    """Less the damaged lines of a table that is as `ulog2csv` wrote it."""
    lines = data.split(b"\n")
    if not lines[0].startswith(b"timestamp,") or b'"' in data:
        return data
    commas = lines[0].count(b",")
    is_damaged = [bool(x.strip()) and (x.count(b",") != commas or b"\0" in x) for x in lines]
    if not 0 < sum(is_damaged) < len(lines) / 2:
        return data
    report_damage(name, sum(is_damaged))
    return b"\n".join(b"" if bad else line for line, bad in zip(lines, is_damaged, strict=True))


def _numbers(table: Table, column: Column, block: Block) -> Array:
    cells, marks = block.columns[column.position], table.raw.decimal_marks.get(column.position, "")
    try:
        return as_numbers(cells, marks, pl.Float64)
    except BadCellError as bad:
        log.warning(
            "%s, %s, column %r: %r %s; such cells are taken as missing",
            *(table.name, block.place(bad.row), column.title, bad.text[:60], bad.cause),
        )
        plain = cells.str.strip_chars().str.replace(",", "." if marks == "," else ",")
        return plain.cast(pl.Float64, strict=False).to_numpy()
