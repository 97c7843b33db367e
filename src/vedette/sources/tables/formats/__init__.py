"""Table formats, told apart by content."""

from collections.abc import Iterator

from vedette.errors import VedetteError
from vedette.sources.inputs import ZIP_MAGIC, Stream
from vedette.sources.tables.formats import dialects
from vedette.sources.tables.formats.base import Block, RawTable
from vedette.sources.tables.formats.delimited import delimited_table
from vedette.sources.tables.formats.text import Text
from vedette.sources.tables.formats.typed import frame_table, json_lines_table, parquet_table

__all__ = ["Block", "RawTable", "frame_table", "read_tables"]

_PARQUET_MAGIC = b"PAR1"
_CAPTURE_MAGICS = tuple(map(bytes.fromhex, ["d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "0a0d0d0a"]))
_OLD_EXCEL_MAGIC = bytes.fromhex("d0cf11e0")


def read_tables(stream: Stream) -> Iterator[RawTable]:
    magic = stream.head(len(_PARQUET_MAGIC))
    if magic == _PARQUET_MAGIC:
        yield parquet_table(stream)
    elif magic in (ZIP_MAGIC, _OLD_EXCEL_MAGIC):
        from vedette.sources.tables.formats.workbook import sheets_as_csv

        yield from map(_text_table, sheets_as_csv(stream))
    elif magic in _CAPTURE_MAGICS:
        raise VedetteError(f"{stream.name}: is a packet capture, and only flow tables can be read")
    else:
        yield _text_table(stream)


def _text_table(stream: Stream) -> RawTable:
    text = Text.of(stream)
    start = "\n".join(text.head).lstrip()[:4096]
    if not start:
        raise VedetteError(f"{stream.name}: is empty")
    if 10 * sum(map(start.count, "\0\ufffd")) > len(start):
        raise VedetteError(f"{stream.name}: is not a table, or is not text in UTF-8 or UTF-16")
    if start.startswith("{"):
        return json_lines_table(text)
    if start.startswith("[") and start[1:].lstrip().startswith("{"):
        raise VedetteError(
            f"{stream.name}: is a JSON array; write one object per line (JSON Lines)"
        )
    if dialects.is_zeek(text):
        return delimited_table(text, dialects.zeek_dialect(text))
    if dialects.is_arff(text):
        return delimited_table(text, dialects.arff_dialect(text))
    return delimited_table(text, dialects.csv_dialect(text))
