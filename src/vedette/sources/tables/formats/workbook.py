"""Excel workbooks. Each sheet becomes CSV, so titles and gaps are handled in one place."""

from collections.abc import Iterator
from functools import partial

import fastexcel
import polars as pl

from vedette.console import log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream, in_memory

_NUMBER = r"^-?\d+([.,]\d+)?$"


def sheets_as_csv(stream: Stream) -> Iterator[Stream]:
    with stream.open() as file:
        data = file.read()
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


def _has_numbers(cells: pl.DataFrame) -> bool:
    return any(column.str.contains(_NUMBER).any() for column in cells)


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame | None:
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
    as_text = load(dtypes="string")
    if as_text.visible != "visible" or as_text.width < 2:
        return None
    # As text, numbers are cut to nine decimals, so they are read again as numbers. Only a cell
    # that is stored as a number can be read as a boolean; the text 1.230 must stay as typed.
    numbers, stored = load(dtypes="float").to_polars(), load(dtypes="boolean").to_polars()
    return pl.DataFrame(
        text.zip_with(flag.is_null() | ~text.str.contains(_NUMBER), _spelled(exact))
        for text, exact, flag in zip(as_text.to_polars(), numbers, stored, strict=True)
    )


def _spelled(numbers: pl.Series) -> pl.Series:
    """1.234 gets a fourth decimal, so that it cannot be taken for a thousand."""
    return numbers.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.\d{3}$", "${0}0")
