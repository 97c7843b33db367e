import numpy as np
import polars as pl
import pytest
from sklearn import metrics as peer

import vedette
from vedette.evaluate import Outcome, measure
from vedette.evaluate.metrics import wilson_interval


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_are_those_of_scikit_learn(weighted):
    random = np.random.default_rng(0)
    truth = random.choice(3, 500, p=[0.6, 0.3, 0.1])
    predicted = np.where(random.random(500) < 0.7, truth, random.integers(0, 4, 500))
    scores = np.round(random.random(500) * 0.7 + 0.3 * (truth > 0), 1)  # with ties
    weights = random.integers(1, 4, 500) if weighted else None
    ours = measure(Outcome(tuple("abcde"), np.arange(5) > 0, truth, predicted, scores, weights))

    def by_peer(score, *pair, **options):
        return score(*(pair or (truth, predicted)), sample_weight=weights, **options)

    assert ours.accuracy == pytest.approx(by_peer(peer.accuracy_score))
    for average in ("macro", "weighted"):
        expected = by_peer(peer.precision_recall_fscore_support, average=average, zero_division=0)
        assert tuple(vars(getattr(ours, average)).values()) == pytest.approx(expected[:3])
    assert ours.roc_auc == pytest.approx(by_peer(peer.roc_auc_score, truth > 0, scores))
    np.testing.assert_array_equal(ours.confusion, by_peer(peer.confusion_matrix, labels=range(5)))
    rates = by_peer(peer.confusion_matrix, truth > 0, predicted > 0, normalize="true")[:, 1]
    assert [ours.false_positive_rate, ours.detection_rate] == pytest.approx(rates)


def test_the_interval_is_wilsons():
    assert wilson_interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)


def test_a_rate_that_the_rows_cannot_give_is_none(model, new_flows):
    figures = model.evaluate(new_flows.filter(pl.col("label") == "port scan"))
    assert figures.false_positive_rate is figures.roc_auc is None
    assert figures.detection_rate > 0.95


def test_labels_match_classes_in_any_case_and_by_any_word_for_benign(model, new_flows):
    respelled = new_flows.with_columns(
        pl.col("label").replace("benign", "normal").str.to_uppercase()
    )
    assert model.evaluate(respelled) == model.evaluate(new_flows)


def test_a_class_that_the_model_lacks_counts_as_a_missed_name(model, new_flows):
    figures = model.evaluate(new_flows.with_columns(pl.col("label").replace("port scan", "worm")))
    assert (figures.classes[-1].name, figures.classes[-1].recall) == ("worm", 0)
    assert figures.detection_rate == model.evaluate(new_flows).detection_rate


def test_zeros_and_ones_are_judged_as_benign_and_attack(model, new_flows):
    binary = new_flows.with_columns(label=(pl.col("label") != "benign").cast(int))
    assert model.evaluate(binary).accuracy == model.evaluate(new_flows).binary_accuracy


def test_a_model_whose_benign_class_is_1_is_judged_so(flows):
    table = flows.with_columns(label=(pl.col("label") == "benign").cast(int))
    figures = vedette.train(table, benign=1, family="tree").evaluate(table)
    assert figures.detection_rate > 0.95 > 0.05 > figures.false_positive_rate
