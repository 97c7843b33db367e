import lzma

import pytest

from vedette.papers import reproduce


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
def unsw_sample(shared, tmp_path):
    path = shared / "tables" / "unsw-nb15" / "UNSW_NB15_testing-set.csv.xz"
    lines = lzma.decompress(path.read_bytes()).splitlines(keepends=True)
    (tmp_path / "sample.csv").write_bytes(b"".join(lines[::60]))
    return tmp_path


def test_kd_ids_says_when_figures_cannot_be_compared_and_adds_leak_free_ones(unsw_sample):
    (section,) = reproduce("kd-ids", unsw_sample, epochs=1, seed=0)
    assert section.notes[1].startswith("NOT COMPARABLE")
    assert [row["Model"].endswith("leak-free") for row in section.rows] == [False] * 3 + [True] * 3


def test_liteshield_gives_both_tables_for_six_families(unsw_sample):
    binary, multiclass, ablation = reproduce("liteshield", unsw_sample, epochs=None, seed=0)
    families = ["tree", "forest", "knn", "svm", "logistic", "bayes"]
    for section in (binary, multiclass, ablation):
        assert [row["Model"] for row in section.rows] == families
        assert section.notes[1].startswith("NOT COMPARABLE")
    assert binary.rows[1]["Accuracy"] > 80  # calling every row an attack gives 55
    assert binary.rows[1]["Memory KB"] > 10 * binary.rows[4]["Memory KB"]
    assert {"No Worms", "No Shellcode", "Neither"} <= set(ablation.rows[0])
