"""Excel workbooks. Each sheet becomes CSV, so titles and gaps are handled in one place."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from functools import partial

import fastexcel
import polars as pl

from vedette.console import log
from vedette.errors import VedetteError
from vedette.sources.inputs import ZIP_MAGIC, Stream, in_memory
from vedette.sources.tables.formats.base import check_size_in_memory

_NUMBER = r"^-?\d+([.,]\d+)?$"
_DECIMAL_COMMA = r"\d,|,\d|^\D*\d{1,3}(\.\d{3}){2,}\D*$"  # or dots between thousands
_BYTES_PER_CELL = 32
# In a sheet's XML. An element that closes itself is only formatting.
_FILLED_ROW = re.compile(rb'row r="(\d{1,9})"[^<>]*(?<!/)>')
_FILLED_COLUMN = re.compile(rb' r="([A-Z]{1,9})\d+"[^<>/]*>')
_SHARED_TEXT = re.compile(rb't="s"[^<>]*><(?:\w+:)?v>(\d{1,9})<')


def sheets_as_csv(stream: Stream) -> Iterator[Stream]:
    with stream.open() as file:
        data = file.read()
        if data.startswith(ZIP_MAGIC):
            _check_size(stream.name, data)
    try:
        book = fastexcel.read_excel(data)
        sheets = {name: _cells(book, name) for name in book.sheet_names}
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise VedetteError(
            f"{stream.name}: is a damaged workbook, or an archive inside an archive: {cause}"
        ) from None
    tables = {name: cells for name, cells in sheets.items() if cells is not None}
    # Beside a sheet of numbers, a sheet of words is taken for notes.
    tables = {name: cells for name, cells in tables.items() if _has_numbers(cells)} or tables
    if not tables:
        raise VedetteError(f"{stream.name}: no sheet holds a table")
    for name in sheets:
        if name in tables:
            csv = tables[name].write_csv(include_header=False)
            yield in_memory(f"{stream.name}, sheet {name!r}", csv.encode())
        else:
            log.info(
                "%s: sheet %r is hidden or holds no numbers, and is not read", stream.name, name
            )


def _check_size(name: str, data: bytes) -> None:
    """fastexcel fills the whole rectangle up to a sheet's farthest cell, and copies a shared text
    into each cell that shows it. If memory runs out there, the process is aborted."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        needed = sum(entry.file_size for entry in book.infolist())
        check_size_in_memory(name, len(data), needed)
        parts = book.namelist()
        shared = b"".join(book.read(part) for part in parts if part.endswith("sharedStrings.xml"))
        lengths = dict(enumerate(map(len, re.split(rb"</(?:\w+:)?si>", shared))))
        for sheet in (book.read(part) for part in parts if "worksheets/" in part):
            height = max(map(int, _FILLED_ROW.findall(sheet)), default=0)
            width = max(map(_column_number, set(_FILLED_COLUMN.findall(sheet))), default=0)
            uses = Counter(_SHARED_TEXT.findall(sheet))
            needed += height * width * _BYTES_PER_CELL
            needed += sum(lengths.get(int(text), 0) * count for text, count in uses.items())
    check_size_in_memory(name, len(data), needed)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _has_numbers(cells: pl.DataFrame) -> bool:
    return any(column.str.contains(_NUMBER).any() for column in cells)


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame | None:
    """Each load parses the whole sheet again."""
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
    as_text = load(dtypes="string")
    if as_text.visible != "visible" or as_text.width < 2:
        return None
    cells = pl.DataFrame(
        map(_uncut, as_text.to_polars(), load(dtypes="float").to_polars(), strict=True)
    )
    if not any(column.str.contains(_DECIMAL_COMMA).any() for column in cells):
        return cells
    # Here the text 1.234 is a thousand, so the number 1.234 gets a fourth decimal. Only a cell
    # that is stored as a number can be read as a boolean.
    return pl.DataFrame(
        text.zip_with(flag.is_null(), text.str.replace(r"^-?\d+\.\d{3}$", "${0}0"))
        for text, flag in zip(cells, load(dtypes="boolean").to_polars(), strict=True)
    )


def _uncut(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, a number is cut to nine decimals."""
    is_cut = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_cut, texts) if is_cut.any() else texts
