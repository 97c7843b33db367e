import polars as pl
import pytest

from tests.sources.reading import dataset
from vedette.errors import VedetteError

NAMES, FLAGS = ["normal", "dos", "normal", "scan"], [0, 1, 0, 1]


def table(**columns):
    return pl.DataFrame({"size": [5, 9, 4, 7], **columns})


@pytest.mark.parametrize(
    ("columns", "label", "benign"),
    [
        ({"Label": FLAGS}, "Label", ("0",)),
        ({"y": FLAGS}, "y", ("0",)),
        ({"is_attack": [False, True, False, True]}, "is_attack", ("false",)),
        ({"is_benign": FLAGS}, "is_benign", ("1",)),
        ({"Etikett": NAMES}, "Etikett", ("normal",)),
        ({"Status": ["Normal operation", "DoS"] * 2}, "Status", ("Normal operation",)),
        ({"label": FLAGS, "type": NAMES}, "type", ("normal",)),
        ({"label": FLAGS, "type": ["normal", "normal", "urgent", "urgent"]}, "label", ("0",)),
        ({"label_count": [1, 2, 3, 3], "class": FLAGS}, "class", ("0",)),
    ],
)
def test_the_label_is_the_most_detailed_column_that_looks_like_one(columns, label, benign):
    data = dataset(table(**columns))
    assert (data.label_column, data.benign) == (label, benign)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"group": list("abab")}, "cannot tell which column is the label; name it with --label"),
        ({"label": FLAGS, "target": [0, 0, 1, 1]}, "the label could be label, target"),
    ],
)
def test_a_label_in_doubt_is_asked_for(columns, message):
    with pytest.raises(VedetteError, match=message):
        dataset(table(**columns))


def test_the_label_and_the_benign_class_can_be_named():
    data = dataset(table(group=list("abab")), label="GROUP", benign=("B",))
    assert (data.classes, data.benign) == (("a", "b"), ("b",))


def test_numbered_classes_need_the_benign_one_named():
    with pytest.raises(VedetteError, match=r"is benign: 0, 2, 10\. Name it with --benign"):
        dataset(table(label=[0, 10, 2, 0])).require_benign()
