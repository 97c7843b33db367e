import numpy as np
import polars as pl
import pytest

from vedette.learn.recipe import class_weighted
from vedette.learn.split import split
from vedette.learn.vocabulary import trim_vocabularies
from vedette.sources.options import TableOptions
from vedette.sources.tables import open_tables
from vedette.sources.tables.dataset import load_dataset


def dataset(table, **options):
    return load_dataset(open_tables(table), TableOptions(**options))


def test_copies_of_a_row_stay_on_one_side(flows):
    train, validation = split(dataset(pl.concat([flows.head(500)] * 3)), seed=0)
    assert not set(map(bytes, train.features)) & set(map(bytes, validation.features))
    assert len(validation.labels) == pytest.approx(300, abs=10)


def test_every_class_keeps_a_row_for_training(flows):
    rare = flows.tail(3).with_columns(label=pl.Series(["a", "b", "b"]))
    train, _ = split(dataset(pl.concat([flows.head(200), rare])), seed=0)
    assert set(train.labels) == set(range(len(train.classes)))


def test_a_category_seen_once_becomes_unseen():
    table = pl.DataFrame({"service": list("aaabbc"), "label": [0, 1] * 3})
    data = trim_vocabularies(dataset(table))
    assert data.inputs[0].vocabulary == ("b", "a")
    assert data.features[:, 0].tolist() == [1, 1, 1, 0, 0, -1]


def test_balance_evens_out_classes_and_the_types_within_them():
    labels = ["normal"] * 800 + ["flood"] * 180 + ["scan"] * 20
    data = dataset(pl.DataFrame({"size": np.arange(1000) % 7, "label": labels}), binary=True)
    weights = class_weighted(data, balance=1)
    assert [part.sum() for part in np.split(weights, [800, 980])] == pytest.approx([500, 250, 250])
    np.testing.assert_allclose(class_weighted(data, balance=0), 1)


def test_as_many_categories_are_kept_as_the_size_allows():
    names = [f"app-{number:03}" for number in range(600)] * 6
    data = dataset(pl.DataFrame({"service": names, "label": np.arange(3600) % 7 > 3}))
    assert len(trim_vocabularies(data, 64 * 1024).inputs[0].vocabulary) == 600
    # A name takes 12 bytes, and names get 40% of the size.
    assert len(trim_vocabularies(data, 3010).inputs[0].vocabulary) == 100
