from dataclasses import replace

import numpy as np
import pytest

from tests.report.cases import dataset, kernel, linear
from vedette.evaluate.importance import permutation_importance

LABELS = (np.arange(2000) % 10 == 0).astype(int)
DATA = dataset(np.column_stack([LABELS, np.arange(2000)]), LABELS, inputs=["used", "ignored"])
DETECTOR = linear(DATA, [2, 0], -1)


def importance(data, max_scored=100_000):
    return permutation_importance(DETECTOR, kernel(DETECTOR), data, max_scored)


def test_shuffling_the_only_useful_input_leaves_the_recall_of_chance():
    before = DATA.features.copy()
    used, ignored = importance(DATA).features
    # Benign rows keep their verdict 9 times in 10, and attacks once: a mean of one half.
    assert (used.recall_lost, used.verdicts_changed) == pytest.approx((0.5, 0.5), abs=0.02)
    assert (ignored.recall_lost, ignored.verdicts_changed) == (0, 0)
    np.testing.assert_array_equal(DATA.features, before)


def test_the_result_is_the_same_each_time():
    assert importance(DATA) == importance(DATA)


def test_classes_under_other_names_are_matched_as_attack_or_benign():
    renamed = replace(DATA, labels=1 - LABELS, classes=("worm", "normal"), benign=("normal",))
    assert importance(renamed) == importance(DATA)


def test_no_more_rows_are_scored_than_allowed():
    scored, verdicts = [], kernel(DETECTOR)
    found = permutation_importance(
        DETECTOR, lambda rows: scored.append(len(rows)) or verdicts(rows), DATA, 400
    )
    assert (found.rows, scored) == (200, [200] * 3)
    assert importance(DATA, 20) is None
