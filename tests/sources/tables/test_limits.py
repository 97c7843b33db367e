"""Input past each limit in docs/tables.md is refused in little memory."""

import gzip

import polars as pl
import pytest
import xlsxwriter

from tests.capped import refusal
from tests.sources.reading import dataset
from vedette.errors import VedetteError


def endless_line(path):
    path.write_bytes(gzip.compress(b"a,label\n1,") + gzip.compress(b"x" * 2**24) * 60)


def many_columns(path):
    path.write_text(("1," * 400_000 + "1\n") * 4)


def many_keys(path):
    path.write_text("".join(f'{{"k{number}":1}}\n' for number in range(100_000)))


def many_classes(path):
    path.write_text("a,label\n" + "".join(f"{n % 7},c{n}\n" for n in range(50_000)))


def far_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "label"])
        sheet.write(1_048_575, 16_383, 1)


def one_text_in_every_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for column in range(4):
            sheet.write_column(0, column, ["x" * 32_000] * 10_000)


def one_text_in_every_row(path):
    texts = pl.Series(["x" * 100_000], dtype=pl.Categorical).gather([0] * 50_000)
    pl.DataFrame({"a": texts, "label": 1}).write_parquet(path)


def huge_pages(path):
    texts = pl.Series(["x" * 2**20]).gather([0] * 140) + pl.int_range(140, eager=True).cast(str)
    pl.DataFrame({"a": texts, "label": 1}).write_parquet(path, statistics=False)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (endless_line, "a line is over the limit of 1 MB"),
        (many_columns, "400,001 columns; the limit is 4,096"),
        (many_keys, "100,000 columns; the limit is 4,096"),
        (many_classes, "over 256 classes"),
        (far_cell, "past the limit of 200 times its size"),
        (one_text_in_every_cell, "past the limit of 200 times its size"),
        (one_text_in_every_row, "past the limit of 200 times its size"),
        (huge_pages, "past the limit of 200 times its size"),
    ],
)
def test_a_table_past_a_limit_is_refused_in_little_memory(tmp_path, write, message):
    write(tmp_path / "table")
    assert message in refusal("train table --label label --benign-only -o m.vdt", cwd=tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{},label\n1,normal\n", "the column name 'x+'... is over the limit of 1,024"),
        ("a,label\n1,normal\n2,{}\n", "line 3, column 'label': 'x+' is over the limit of 1,024"),
    ],
)
def test_a_name_past_the_limit_is_refused(save, text, message):
    dataset(save(text.format("x" * 1024)), benign_only=True)
    with pytest.raises(VedetteError, match=message):
        dataset(save(text.format("x" * 1025)), benign_only=True)
