import json
import lzma

import pytest

from tests.documented import arguments
from vedette.cli import run
from vedette.papers import protocol, reproduce, splits


def test_kd_ids_has_the_networks_and_the_split_of_the_paper(shared):
    (section,) = reproduce("kd-ids", shared / "tables" / "nsl-kdd", epochs=1, seed=0)
    assert (
        section.notes[0]
        == "148,517 rows from KDDTrain+.txt.xz, KDDTest+.txt.xz; the official split."
    )
    assert [row["Parameters"] for row in section.rows] == [74_885, 4_549, 4_549]
    assert [row["Paper's accuracy"] for row in section.rows] == [77.22, 75.96, 76.73]
    for row in section.rows:
        assert 65 < row["95% interval"][0] < row["Accuracy"] < row["95% interval"][1]


@pytest.fixture
def on_a_sample(shared, tmp_path, monkeypatch, capsys):
    """The tables of the manual's command, on a sixtieth of UNSW-NB15's test file."""
    path = shared / "tables" / "unsw-nb15" / "UNSW_NB15_testing-set.csv.xz"
    lines = lzma.decompress(path.read_bytes()).splitlines(keepends=True)
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/sample.csv").write_bytes(b"".join(lines[::60]))
    monkeypatch.chdir(tmp_path)

    def tables(paper, *more):
        assert run([*arguments("papers.md", f"vedette reproduce {paper}"), *more, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return tables


def test_kd_ids_says_when_figures_cannot_be_compared_and_adds_leak_free_ones(on_a_sample):
    (table,) = on_a_sample("kd-ids", "--epochs", "1")
    assert table["notes"][1].startswith("NOT COMPARABLE")
    assert [row["Model"].endswith("leak-free") for row in table["rows"]] == [False] * 3 + [True] * 3


def test_liteshield_gives_both_tables_for_six_families(on_a_sample):
    binary, multiclass, ablation = on_a_sample("liteshield")
    families = ["tree", "forest", "knn", "svm", "logistic", "bayes"]
    for table in (binary, multiclass, ablation):
        assert [row["Model"] for row in table["rows"]] == families
        assert table["notes"][1].startswith("NOT COMPARABLE")
    assert binary["rows"][1]["Accuracy"] > 80  # calling every row an attack gives 55
    assert binary["rows"][1]["Memory KB"] > 10 * binary["rows"][4]["Memory KB"]
    assert {"No Worms", "No Shellcode", "Neither"} <= set(ablation["rows"][0])


def test_the_official_unsw_files_are_told_apart_by_length(shared, tmp_path, monkeypatch):
    path = shared / "tables" / "unsw-nb15" / "UNSW_NB15_testing-set.csv.xz"
    header, *lines = lzma.decompress(path.read_bytes()).splitlines(keepends=True)
    for name, rows in ("testing", lines[::400][:200]), ("training", lines[1::400][:100]):
        (tmp_path / f"UNSW_NB15_{name}-set.csv").write_bytes(b"".join([header, *rows]))
    monkeypatch.setattr(splits, "_UNSW_ROWS", (200, 100))
    split = splits.unsw_nb15(protocol.known_tables(tmp_path), 0)
    assert split.is_papers and split.is_test.tolist() == [False] * 200 + [True] * 100
    assert split.tables[0].name.endswith("testing-set.csv")
    assert {e.name for e in split.data.inputs} - {e.name for e in split.leak_free.data.inputs} > {
        "sttl"
    }
