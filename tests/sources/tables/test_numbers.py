import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vedette.sources.tables.cells import as_numbers
from vedette.sources.tables.numbers import NotANumberError, decimal_marks, parse_number


@pytest.mark.parametrize(
    ("text", "marks", "number"),
    [
        ("0xc0a8", "", 49320),
        ("-Infinity", "", -math.inf),
        ("−１２", "", -12),
        ("TRUE", "", 1),
        ("1,5E-1", "", 0.15),
        ("1.234", "", 1.234),
        ("1.234", ",", 1234),
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("0,234", "", 0.234),
        ("1.234.567,5", "", 1234567.5),
        ("1 888 549,667", "", 1888549.667),
        ("1'234.5", "", 1234.5),
    ],
)
def test_a_number_is_read_as_people_write_it(text, marks, number):
    assert parse_number(text, marks) == number


@pytest.mark.parametrize("text", ["", "-", "?", "NaN", "n/a", "None", "(empty)", "#DIV/0!"])
def test_a_gap_is_missing(text):
    assert math.isnan(parse_number(text))


@pytest.mark.parametrize("text", ["about 4", "12%", "(1)", "1,2,3", "192.168.100.150", ".", "1_0"])
def test_other_text_is_not_a_number(text):
    with pytest.raises(NotANumberError, match="is not a number"):
        parse_number(text)


@pytest.mark.parametrize(
    ("cells", "marks"),
    [(["1,234", "10.0.0.1"], ""), (["1,234", "0,5"], ","), (["0.5", "1.5", "1,5"], ",.")],
)
def test_only_cells_beyond_doubt_prove_a_decimal_mark(cells, marks):
    assert decimal_marks(cells) == marks


@given(
    st.integers(-(10**11), 10**11),
    st.sampled_from([("", "."), (",", "."), (" ", "."), ("", ","), (".", ","), ("\xa0", ",")]),
)
def test_every_locale_gives_the_same_number(thousandths, locale):
    group, mark = locale
    text = f"{thousandths / 1000:,.3f}".translate({ord(","): group, ord("."): mark})
    assert as_numbers(pl.Series([text]), mark)[0] == pytest.approx(np.float32(thousandths / 1000))
