import io

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import vedette
from vedette.detect.predictions import spreadsheet_text, write_predictions

READERS = {
    ".csv": pl.read_csv,
    "": pl.read_csv,
    ".tsv": lambda file: pl.read_csv(file, separator="\t"),
    ".jsonl": pl.read_ndjson,
    ".parquet": pl.read_parquet,
}


def stump(harmless, attack):
    """A size above 5 is an attack."""
    tree = DecisionTreeClassifier().fit(pl.DataFrame({"size": [0, 10]}), [harmless, attack])
    return vedette.convert(tree)


def predictions(model, data, suffix):
    file = io.BytesIO()
    rows = write_predictions(model.detector, model.verdicts, model.tables(data), file, suffix)
    frame = READERS[suffix](file.getvalue())
    assert len(frame) == rows
    return frame


@pytest.mark.parametrize("suffix", READERS)
def test_every_record_gets_a_class_and_a_score_in_input_order(suffix):
    is_attack = np.random.default_rng(0).random(200_000) < 0.5
    frame = predictions(stump("normal", 'a, "b"'), pl.DataFrame({"size": is_attack * 10}), suffix)
    assert frame.columns == ["class", "score"]
    assert frame["class"].to_list() == np.where(is_attack, 'a, "b"', "normal").tolist()
    np.testing.assert_array_equal(frame["score"], is_attack)


def test_a_model_with_no_benign_class_leaves_the_score_empty():
    frame = predictions(stump("a", "b"), pl.DataFrame({"size": [0, 10]}), ".csv")
    assert frame.rows() == [("a", None), ("b", None)]


@pytest.mark.parametrize(("suffix", "name"), [(".csv", "'=1+1"), (".jsonl", "=1+1")])
def test_a_class_cannot_run_as_a_formula_in_a_spreadsheet(suffix, name):
    frame = predictions(stump("normal", "=1+1"), pl.DataFrame({"size": [10]}), suffix)
    assert frame["class"].to_list() == [name]


def test_a_negative_number_is_not_a_formula():
    assert spreadsheet_text("-1") == "-1"


def test_odd_values_give_finite_scores(tmp_path):
    path = tmp_path / "odd.csv"
    path.write_text("size,b\nInfinity,1\n-inf,1\nNaN,1\n-,1\n0xc0a8,1\n")
    frame = predictions(stump("normal", "dos"), path, ".csv")
    assert frame["score"].is_finite().all()
    assert frame["class"].gather([0, 1, 4]).to_list() == ["dos", "normal", "dos"]
