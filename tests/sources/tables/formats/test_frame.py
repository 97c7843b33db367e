from datetime import timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from tests.sources.reading import read
from vedette.errors import VedetteError
from vedette.graph import Input


def test_a_bad_cell_is_named_by_its_row():
    with pytest.raises(VedetteError, match="row 40,001, column 'a': 'oops' is not a number"):
        read(pl.DataFrame({"a": ["1"] * 40_000 + ["oops"]}), "a")


def test_polars_types_become_numbers_or_categories():
    frame = pl.LazyFrame(
        {"a": [Decimal("1.5")], "b": [timedelta(seconds=2)], "c": [True], "d": [80.0]}
        | {"e": pl.Series(["Web"], dtype=pl.Categorical), "f": [b"\xff"], "g": [[[1]]]}
    )
    categories = [Input(name, ("web", "80")) for name in "defg"]
    assert read(frame, "a", "b", "c", *categories) == [[1.5, 2, 1, 1, 0, -1, -1]]


def test_pandas_types_become_numbers_or_categories():
    frame = pd.DataFrame(
        {
            "a": pd.array([1, None], "Int64"),
            "b": pd.array([True, None], "boolean"),
            "c": [1, "0x10"],
            "d": pd.to_timedelta([1, 2], "s"),
            "e": pd.Categorical(["web", None]),
            "unused": pd.to_datetime(["2020", "2021"]).astype("datetime64[s]"),
        }
    )
    rows = read(frame, *"abcd", Input("e", ("web",)))
    assert rows == [[1, 1, 1, 1, 0], [None, None, 16, 2, None]]


def test_what_is_neither_path_nor_frame_is_refused():
    with pytest.raises(VedetteError, match="expected paths or a data frame, not dict"):
        read({"a": [1]}, "a")
