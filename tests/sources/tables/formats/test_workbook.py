import io

import pytest
import xlsxwriter

from tests.sources.reading import read
from vedette.errors import VedetteError
from vedette.graph import Input


def workbook(**sheets):
    with xlsxwriter.Workbook(stored := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name == "hidden":
                sheet.hide()
    return stored.getvalue()


def test_every_visible_sheet_of_numbers_is_read(save, notes):
    book = workbook(
        notes=[["About", "this export"], ["By", "the lab"]],
        monday=[["Flows"], [], ["a", "b"], [1, 2], [3, None]],
        hidden=[["a", "b"], [9, 9]],
        tuesday=[["b", "a"], [6, 5]],
    )
    assert read(save(book), "a", "b") == [[1, 2], [3, None], [5, 6]]
    assert "sheet 'notes' is hidden or holds no numbers" in notes.text


def test_formatting_far_from_the_table_is_no_reason_to_refuse_it(save):
    with xlsxwriter.Workbook(stored := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        sheet.write_row(1, 0, [1, 2])
        sheet.write_blank(1_048_575, 16_383, None, book.add_format({"bold": True}))
    assert read(save(stored.getvalue()), "a", "b") == [[1, 2]]


def test_a_row_of_any_short_units_is_skipped(save, notes):
    book = workbook(s=[["a", "b", "c"], ["dBm", "°C", ""], [1, 2, "x"], [3, 4, "y"], [5, 6, "y"]])
    assert read(save(book), "a", "b") == [[1, 2], [3, 4], [5, 6]]
    assert "skipped a row of units" in notes.text


def test_tiny_numbers_keep_their_digits(save):
    assert read(save(workbook(s=[["a", "b"], [2**-40, 1]])), "a") == [[2**-40]]


def test_numbers_typed_as_text_follow_the_sheets_decimal_mark(save):
    book = workbook(s=[["a", "b"], ["14.210", "0,5"], ["2.226", "1,25"]])
    assert read(save(book), "a", "b") == [[14210, 0.5], [2226, 1.25]]


def test_a_stored_number_is_never_taken_for_a_thousand(save):
    book = workbook(s=[["a", "b"], [1.125, "0,5"], [2.375, "1,25"]])
    assert read(save(book), "a", "b") == [[1.125, 0.5], [2.375, 1.25]]


def test_a_lone_sheet_of_words_is_a_table(save):
    book = workbook(s=[["service", "label"], ["web", "normal"]])
    assert read(save(book), Input("service", ("dns", "web"))) == [[1]]


def test_a_bad_cell_is_named_by_sheet_and_row(save):
    book = workbook(s=[[], ["a", "b"], [1, 2], [1, 2], [1, "oops"], [1, 2], [1, 2]])
    with pytest.raises(VedetteError, match="sheet 's', line 5, column 'b': 'oops'"):
        read(save(book), "b")
