"""Flow tables: their formats, the known data sets, and which columns may be learnt from."""

from collections.abc import Sequence
from typing import Any

from vedette.sources.reading import Reading
from vedette.sources.tables.formats import RawTable, as_frame, frame_table, read_tables
from vedette.sources.tables.label_column import LabelRule
from vedette.sources.tables.reader import read_records
from vedette.sources.tables.table import Table, name_columns

__all__ = ["LabelRule", "Table", "as_frame", "open_tables", "read_records"]


def open_tables(
    data: Any, expected_profile: str | None = None, needed: Sequence[str] = ()
) -> list[Table]:
    """`data` is a Reading, or what one is made of.

    With the columns `needed` named, JSON Lines is searched for keys only until it has shown them.
    """

    def suffices(raw: RawTable) -> bool:
        found = map(name_columns(raw, expected_profile).find, needed)
        return bool(needed) and all(column and column.position < raw.width for column in found)

    reading = data if isinstance(data, Reading) else Reading.of(data)
    if reading.frame is not None:
        return [name_columns(frame_table(as_frame(reading.frame)), expected_profile)]
    raws = (raw for stream in reading.streams for raw in read_tables(stream, suffices))
    return [name_columns(raw, expected_profile) for raw in raws]
