"""Polars and pandas frames."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from vedette.sources.tables.cells import as_text
from vedette.sources.tables.formats.base import FIRST_ROWS, Block, Blocks, RawTable

_MOST_ROWS, _MOST_CELLS = 1 << 15, 1 << 22  # in a block


def rows_per_block(width: int) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // max(width, 1))


def row_blocks(frames: Iterable[pl.DataFrame], positions: list[int]) -> Blocks:
    def place(first: int, row: int) -> str:
        return f"row {first + row + 1:,}"

    first = 0
    for frame in frames:
        columns = dict(zip(positions, frame.get_columns(), strict=True))
        yield partial(Block, columns, partial(place, first))
        first += frame.height


def first_rows(frame: pl.DataFrame) -> list[tuple[str | None, ...]]:
    return list(zip(*map(as_text, frame.head(FIRST_ROWS)), strict=True))


def frame_table(frame: pl.DataFrame) -> RawTable:
    def blocks(numbers: Collection[int], texts: Collection[int]) -> Blocks:
        positions = sorted({*numbers, *texts})
        slices = frame[:, positions].iter_slices(rows_per_block(len(positions)))
        return row_blocks(slices, positions)

    return RawTable("the data frame", tuple(frame.columns), frame.width, blocks, first_rows(frame))


def as_frame(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if not hasattr(frame, "items"):
        return pl.DataFrame(frame)
    # pandas, column by column: Polars's own conversion needs PyArrow, and refuses mixed columns.
    columns: dict[str, pl.Series] = {}
    for title, cells in frame.items():
        name = str(title)
        while name in columns:
            name += ".1"
        columns[name] = _from_pandas(cells)
    return pl.DataFrame(columns)


def _from_pandas(cells: Any) -> pl.Series:
    values = cells.to_numpy()
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if values.dtype.kind in "biuf":
        return pl.Series(values)
    texts = cells.astype("string").to_numpy(dtype=object, na_value=None)
    return pl.Series(texts.tolist(), dtype=pl.String)
