import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.sources.reading import dataset
from vedette.errors import VedetteError
from vedette.graph import Input


def test_labels_that_differ_in_case_or_spaces_are_one_class_under_the_commonest_spelling(save):
    data = dataset(save("a,label\n1,DoS\n2, dos \n3,DoS\n4,Normal\n"))
    assert (data.classes, data.labels.tolist()) == (("DoS", "Normal"), [0, 0, 0, 1])


def test_a_stray_byte_in_a_label_does_not_stop_the_file(save):
    data = dataset(save(b"a,label\n1,Web \x96 XSS\n2,Web - XSS\n3,Web - XSS\n4,BENIGN\n"))
    assert (data.classes, data.labels.tolist()) == (("BENIGN", "Web - XSS"), [1, 1, 1, 0])


def test_rows_with_no_label_are_counted_or_taken_as_benign(save, notes):
    path = save("a,label\n1,dos\n2,\n3,normal\n")
    assert dataset(path).features.tolist() == [[1], [3]]
    assert "skipped 1 row with no label" in notes.text
    assert dataset(path, benign=("", "normal")).benign == ("benign", "normal")


def test_benign_only_training_needs_no_label(save):
    data = dataset(save("a,b\n1,2\n3,2\n"), benign_only=True)
    assert (data.classes, data.features.tolist()) == (("benign",), [[1, 2], [3, 2]])


def test_a_table_of_words_has_vocabularies_with_the_commonest_first(save):
    data = dataset(save("p,s,label\nudp,a,normal\nTCP,b,dos\ntcp,a,dos\n"))
    assert data.inputs == (Input("p", ("tcp", "udp")), Input("s", ("a", "b")))
    assert data.features.tolist() == [[1, 0], [0, 1], [0, 0]]


def test_a_column_that_is_empty_until_the_end_is_still_a_category(save):
    text = "a,service,label\n" + "1,,normal\n1,,dos\n" * 25_000 + "3,ssh,dos\n"
    assert dataset(save(text)).inputs == (Input("a"), Input("service", ("ssh",)))


def test_a_stray_word_among_numbers_is_a_mistake_and_not_a_category(save):
    with pytest.raises(VedetteError, match="line 42, column 'a': 'oops' is not a number"):
        dataset(save("a,label\n" + "1,normal\n2,dos\n" * 20 + "oops,dos\n"))


def test_hexadecimal_codes_are_categories_although_most_rows_look_like_numbers():
    codes = ["00"] * 900 + [f"{byte:02x}" for byte in range(0, 256, 3)]
    data = dataset(pl.DataFrame({"byte": codes, "label": np.arange(len(codes)) % 2}))
    assert {"00", "ff"} <= set(data.inputs[0].vocabulary)


def test_long_texts_are_never_categories(save):
    rows = f"{'1' * 100_000}x,normal\n" * 10 + "web,dos\n"
    data = dataset(save("note,label\n" + rows * 3 + "web,normal\n" * 3))
    assert data.inputs == (Input("note", ("web",)),)
    assert data.features[9:12, 0].tolist() == [-1, 0, -1]


def test_a_wide_table_keeps_as_many_cells_as_a_narrower_one():
    frame = pl.DataFrame(np.random.default_rng(0).random((25, 1000))).with_columns(label=1)
    assert dataset(frame, max_rows=20).features.shape == (10, 1000)


def test_a_large_table_keeps_every_rare_row_and_a_fair_sample_of_the_rest():
    rows = np.arange(100_000)
    frame = pl.DataFrame({"size": rows, "label": np.where(rows % 25_000, "normal", "rare")})
    data = dataset(frame, max_rows=1004)
    assert data.features[data.labels == 1, 0].tolist() == [0, 25_000, 50_000, 75_000]
    assert np.bincount(data.labels).tolist() == [1000, 4]
    assert np.bincount(data.labels, data.weights) == pytest.approx([99_996, 4])
    assert data.features[data.labels == 0].mean() == pytest.approx(50_000, abs=3000)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(range(257), "over 256 classes"), ([None] * 257, "the label is empty in every row")],
)
def test_a_column_that_cannot_be_a_label_is_refused(labels, message):
    with pytest.raises(VedetteError, match=message):
        dataset(pl.DataFrame({"size": range(257), "k": labels}), label="k")


def test_columns_may_be_named_by_numbers():
    frame = pd.DataFrame([["normal", 1, 2, 3], ["dos", 4, 5, 3]])
    data = dataset(frame, label=0, drop=(1,), keep=(3,))
    assert (data.classes, data.features.tolist()) == (("dos", "normal"), [[2, 3], [5, 3]])


def test_benign_classes_of_one_data_set_stay_apart_even_in_two_files(save):
    paths = [save("a,label\n1,normal\n2,dos\n", "x"), save("a,label\n3,background\n", "y")]
    assert dataset(paths).benign == ("background", "normal")


@pytest.mark.parametrize(("harmless", "benign"), [("normal", ()), ("quiet", ("Quiet",))])
def test_two_classes_can_be_made_of_any_number_of_labels(harmless, benign):
    labels = [f"exploit {n}" for n in range(600)] + [harmless] * 400
    frame = pl.DataFrame({"size": range(1000), "label": labels})
    data = dataset(frame, binary=True, benign=benign, label="label" if benign else None)
    assert (data.classes, data.labels.tolist()) == ((harmless, "attack"), [1] * 600 + [0] * 400)
    assert len(set(data.kinds)) == 256 + 2  # the first labels, the other attacks, and the benign
