import bz2
import gzip
import io
import lzma
from compression import zstd
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import vedette
from vedette.cli import run
from vedette.detect.frames import OutputFormat, spreadsheet_text, write_frames
from vedette.detect.frames import predictions as frames_of
from vedette.sources.reading import Reading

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
    rows = write_frames(
        frames_of(model.detector, model.judge_records(Reading.of(data))), file, OutputFormat(suffix)
    )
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


@pytest.fixture
def predict_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stump("normal", "dos").save("m.vdt")
    (tmp_path / "in.csv").write_text("size,b\n10,1\n")
    return lambda name: run(["predict", "in.csv", "-m", "m.vdt", "-o", name])


@pytest.mark.parametrize(
    ("name", "unpack", "expected"),
    [
        ("z.csv.gz", gzip.decompress, b"class,score\ndos,1.0\n"),
        ("z.TSV.XZ", lzma.decompress, b"class\tscore\ndos\t1.0\n"),
        ("z.bz2", bz2.decompress, b"class,score\ndos,1.0\n"),
        ("z.jsonl.zst", zstd.decompress, b'{"class":"dos","score":1.0}\n'),
        ("z.out", bytes, b"class,score\ndos,1.0\n"),
    ],
)
def test_the_output_is_in_the_format_that_its_name_says(
    predict_to, tmp_path, name, unpack, expected
):
    assert predict_to(name) == 0
    assert unpack((tmp_path / name).read_bytes()) == expected


def test_a_full_disk_is_named_for_parquet_too():
    frames = [pl.DataFrame({"score": [0.5]})]
    with Path("/dev/full").open("wb", 0) as full, pytest.raises(OSError, match=r"^No space left"):
        write_frames(frames, full, OutputFormat(".parquet"))


@pytest.mark.parametrize("name", ["z.xlsx", "z.csv.zip", "z.tar.gz", "z.parquet.gz"])
def test_a_format_that_is_not_written_is_wrong_usage(predict_to, tmp_path, name):
    assert predict_to(name) == 2
    assert not (tmp_path / name).exists()
