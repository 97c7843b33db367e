"""Table formats, told apart by content."""

import re
from collections.abc import Callable, Iterator

from vedette.console import log
from vedette.errors import VedetteError
from vedette.sources.inputs import ZIP_MAGIC, Stream
from vedette.sources.tables.formats import dialects
from vedette.sources.tables.formats.base import Block, RawTable
from vedette.sources.tables.formats.csv_dialect import csv_dialect
from vedette.sources.tables.formats.delimited import delimited_table
from vedette.sources.tables.formats.frame import as_frame, frame_table
from vedette.sources.tables.formats.json_lines import json_lines_table
from vedette.sources.tables.formats.parquet import parquet_table
from vedette.sources.tables.formats.text import Text

__all__ = ["Block", "RawTable", "as_frame", "frame_table", "read_tables"]

_PARQUET_MAGIC = b"PAR1"
_OLD_EXCEL_MAGIC = bytes.fromhex("d0cf11e0")
_MAGIC_BYTES = 512
_ASCII_AS_UTF_16 = r"([\t\n -~]\x00){7}"
# Files that get taken for tables, by how they start.
_OTHER_KINDS = {
    rb"(?s)..\xb2\xa1|\xa1\xb2|\n\r\r\n": "a packet capture, not a table",
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it first",
    rb'(?s).{8}\{"__metadata__":\{"vedette"': "a Vedette model, not data; put -m before it",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page; download the raw file",
    rb"\s*\[\s*\{": "a JSON array; write one object per line (JSON Lines)",
}


def read_tables(
    stream: Stream, suffices: Callable[[RawTable], bool] = lambda table: False
) -> Iterator[RawTable]:
    """Where any line may add a column, the search for them ends once the table `suffices`."""
    magic = stream.head(_MAGIC_BYTES)
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, magic):
            raise VedetteError(f"{stream.name}: is {kind}")
    if magic.startswith(_PARQUET_MAGIC):
        yield parquet_table(stream)
    elif magic.startswith((ZIP_MAGIC, _OLD_EXCEL_MAGIC)):
        from vedette.sources.tables.formats.workbook import sheets_as_csv

        yield from (_text_table(sheet, suffices) for sheet in sheets_as_csv(stream))
    else:
        yield _text_table(stream, suffices)


def _text_table(stream: Stream, suffices: Callable[[RawTable], bool]) -> RawTable:
    text = Text.of(stream)
    start = "\n".join(text.head).lstrip()[:4096]
    if not start:
        raise VedetteError(f"{stream.name}: is empty")
    if 10 * sum(map(start.count, "\0\ufffd")) > len(start):
        if re.search(_ASCII_AS_UTF_16, start):
            raise VedetteError(
                f"{stream.name}: seems to be UTF-16 without a byte-order mark; "
                "save it with one, or as UTF-8"
            )
        raise VedetteError(f"{stream.name}: is not a table, or is not text in UTF-8 or UTF-16")
    if "\ufffd" in start:
        log.warning(
            "%s: some letters are lost, as it is not UTF-8; save it as CSV UTF-8", stream.name
        )
    if start.startswith("{") or re.match(r'.*\n\{"\w', start):
        return json_lines_table(text, suffices)
    if dialects.is_zeek(text):
        return delimited_table(text, dialects.zeek_dialect(text))
    if dialects.is_arff(text):
        return delimited_table(text, dialects.arff_dialect(text))
    return delimited_table(text, csv_dialect(text))
