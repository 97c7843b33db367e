"""Flow tables: their formats, the known data sets, and which columns may be learnt from."""

from typing import Any

import numpy as np
import polars as pl

from vedette.sources.reading import Reading
from vedette.sources.tables.formats import frame_table, read_tables
from vedette.sources.tables.label_column import LabelRule
from vedette.sources.tables.reader import read_records
from vedette.sources.tables.table import Table, name_columns

__all__ = ["LabelRule", "Table", "as_frame", "open_tables", "read_records"]


def open_tables(data: Any, expected_profile: str | None = None) -> list[Table]:
    """`data` is a Reading, or what one is made of."""
    reading = data if isinstance(data, Reading) else Reading.of(data)
    if reading.frame is not None:
        return [name_columns(frame_table(as_frame(reading.frame)), expected_profile)]
    raws = (raw for stream in reading.streams for raw in read_tables(stream))
    return [name_columns(raw, expected_profile) for raw in raws]


def as_frame(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not hasattr(frame, "items"):
        return pl.DataFrame(frame)
    # pandas, column by column: Polars's own conversion needs PyArrow, and refuses mixed columns.
    columns: dict[str, pl.Series] = {}
    for title, cells in frame.items():
        name = str(title)
        while name in columns:
            name += ".1"
        values = cells.to_numpy()
        if values.dtype.kind == "m":
            values = values / np.timedelta64(1, "s")
        if values.dtype.kind not in "biuf":
            texts = cells.astype("string").to_numpy(dtype=object, na_value=None)
            columns[name] = pl.Series(texts.tolist(), dtype=pl.String)
        else:
            columns[name] = pl.Series(values)
    return pl.DataFrame(columns)
