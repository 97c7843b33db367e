import numpy as np
import pytest

from tests.report.cases import dataset
from vedette.evaluate.audit import (
    Overlap,
    Repeats,
    find_overlap,
    find_repeats,
    judge_single_columns,
)
from vedette.graph import Input


def test_duplicates_and_conflicts_are_counted_across_parts():
    first = dataset([[1, 2], [1, 2], [2, 1]], [0, 0, 1])
    second = dataset([[1, 2], [2, 1], [3, 3]], [1, 1, 0])
    assert find_repeats(first, second) == Repeats(6, 2, 3, pytest.approx(5 / 6))


def test_the_ceiling_follows_the_weights():
    data = dataset([1, 1, 1, 2], [0, 1, 1, 1], weights=[7, 1, 1, 1])
    assert find_repeats(data).accuracy_ceiling == pytest.approx(0.8)


def test_every_nan_is_alike_and_so_is_every_zero():
    data = dataset([np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf], [0] * 6)
    assert find_repeats(data).duplicates == 2


def test_duplicates_agree_with_numpy_on_rows_that_differ_little():
    features = np.random.default_rng(0).choice([-1, 0, 1, 2], (9000, 7))
    distinct = len(np.unique(features, axis=0))
    assert find_repeats(dataset(features, [0] * 9000)).duplicates == 9000 - distinct


def test_shared_rows_are_matched_by_the_text_of_their_categories():
    learnt = dataset([[0, 5], [1, 6]], [0, 0], inputs=[Input("proto", ("tcp", "udp")), "size"])
    judged = dataset([[5, 1], [6, 1]], [0, 0], inputs=["size", Input("proto", ("udp", "tcp"))])
    assert find_overlap([learnt], judged, np.array([True, False])) == Overlap(2, 1, 1, 0)


def test_accuracy_is_split_between_shared_rows_and_the_rest():
    learnt = dataset([[9, 1], [9, 2]], [0, 1], inputs=["unused", "x"])
    judged = dataset([1, 2, 3, 4], [0, 1, 0, 1], inputs=["x"], weights=[1, 1, 3, 1])
    is_correct = np.array([True, True, False, True])
    assert find_overlap([learnt], judged, is_correct) == Overlap(4, 2, 1, 0.25)
    assert find_overlap([judged], judged, is_correct) == Overlap(4, 4, 0.5, None)


def test_a_column_that_predicts_the_label_is_a_shortcut_and_noise_is_not():
    random = np.random.default_rng(0)
    labels = (random.random(4000) < 0.2).astype(int)
    columns = {
        "noise": random.random(4000),
        "range": labels + random.random(4000),
        "missing": np.where(labels, np.nan, np.inf),
        # Judged on the rows that it was fitted to, this would be perfect.
        Input("unique", tuple(map(str, range(4000)))): np.arange(4000),
    }
    found = judge_single_columns(
        dataset(np.column_stack([*columns.values()]), labels, inputs=columns)
    )
    assert [rule.name for rule in found.shortcuts] == ["missing", "range"]
    assert found.majority_accuracy == pytest.approx(0.8, abs=0.02)
    assert max(rule.accuracy for rule in found.rules[2:]) <= found.majority_accuracy + 0.005


def test_a_column_may_tell_attack_from_benign_without_telling_the_class():
    labels = np.arange(900) % 3
    (rule,) = judge_single_columns(
        dataset(labels > 0, labels, classes=("benign", "a", "b"))
    ).shortcuts
    assert (rule.accuracy, rule.binary_accuracy) == (pytest.approx(2 / 3, abs=0.05), 1)


def test_single_columns_need_rows_and_two_classes():
    assert judge_single_columns(dataset([0, 1], [0, 1])) is None
    assert judge_single_columns(dataset(np.arange(100), [1] * 100)) is None
