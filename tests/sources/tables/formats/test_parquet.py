import gzip
import io

import polars as pl
import pytest

from tests.sources.reading import read, zipped
from vedette.errors import VedetteError


def parquet(frame):
    frame.write_parquet(stored := io.BytesIO())
    return stored.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"t": data})])
def test_parquet_is_read_in_order_plain_or_packed(save, pack):
    frame = pl.DataFrame({"b": 0.5, "a": range(40_000)})
    assert read(save(pack(parquet(frame))), "a", "b") == [[n, 0.5] for n in range(40_000)]


def test_damaged_parquet_is_named(save):
    with pytest.raises(VedetteError, match="table: is a damaged Parquet file"):
        read(save(parquet(pl.DataFrame({"a": [1]}))[:-20]), "a")


def test_a_footer_with_many_row_groups_and_every_type_is_read(save):
    frame = pl.DataFrame({"a": range(40), "b": True, "c": "x", "d": [[1.5]] * 40, "e": b"\0"})
    frame.write_parquet(stored := io.BytesIO(), row_group_size=2, metadata={"by": "a lab"})
    assert read(save(stored.getvalue()), "a") == [[n] for n in range(40)]


def test_numbers_are_read_however_well_they_pack(save, monkeypatch):
    monkeypatch.setattr("vedette.sources.tables.formats.base._ALWAYS_ALLOWED_BYTES", 0)
    flood = parquet(pl.DataFrame({"a": [1.5] * 100_000, "b": 0.0}))
    assert 200 * len(flood) < 100_000 * 2 * 8
    assert read(save(flood), "a") == [[1.5]] * 100_000
