"""Excel workbooks. Each sheet becomes CSV, so titles and gaps are handled in one place."""

from collections.abc import Iterator

import fastexcel
import polars as pl

from vedette.console import log
from vedette.errors import VedetteError
from vedette.sources.inputs import Stream, in_memory


def sheets_as_csv(stream: Stream) -> Iterator[Stream]:
    with stream.open() as file:
        data = file.read()
    try:
        book = fastexcel.read_excel(data)
        sheets = {name: _cells(book, name) for name in book.sheet_names}
    except fastexcel.FastExcelError as error:
        raise VedetteError(f"{stream.name}: is a damaged workbook: {error}") from None
    if all(cells is None for cells in sheets.values()):
        raise VedetteError(f"{stream.name}: no sheet holds a table of numbers")
    for name, cells in sheets.items():
        if cells is None:
            log.info(
                "%s: sheet %r is hidden or holds no numbers, and is not read", stream.name, name
            )
        else:
            csv = cells.write_csv(include_header=False)
            yield in_memory(f"{stream.name}, sheet {name!r}", csv.encode())


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame | None:
    as_text = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if as_text.visible != "visible" or as_text.width < 2:
        return None
    # As text, numbers are cut to nine decimals; so they are read again as numbers.
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    if numbers.count().sum_horizontal().item() == 0:
        return None
    return pl.DataFrame(
        text.zip_with(~text.str.contains(r"^-?\d+(\.\d+)?$") | exact.is_null(), _spelled(exact))
        for text, exact in zip(as_text.to_polars(), numbers, strict=True)
    )


def _spelled(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.strip_suffix(".0")
