import numpy as np
import pytest
from sklearn import metrics as peer

from vedette.evaluate import Outcome, measure
from vedette.evaluate.curves import (
    detection_interval,
    flagged_shares,
    precision_at_rates,
    trace_curves,
)


def outcome(truth, scores, weights=None):
    truth, scores = np.array(truth), np.array(scores, float)
    predicted = (scores > 0.5).astype(int)
    return Outcome(("benign", "attack"), np.array([False, True]), truth, predicted, scores, weights)


def counts(caught, missed, false_alarms, passed):
    sizes = [caught, missed, false_alarms, passed]
    return outcome(np.repeat([1, 1, 0, 0], sizes), np.repeat([1, 0, 1, 0], sizes))


@pytest.mark.parametrize("digits", [1, 9])
def test_curves_agree_with_scikit_learn_and_stay_short(digits):
    random = np.random.default_rng(0)
    truth, weights = random.integers(0, 2, 20_000), random.choice([1.0, 6.5], 20_000)
    scores = random.normal(0.3 + 0.4 * truth, 0.2).round(digits)
    curves = trace_curves(outcome(truth, scores, weights))
    assert curves.average_precision == pytest.approx(
        peer.average_precision_score(truth, scores, sample_weight=weights)
    )
    area = np.trapezoid([0, *curves.detection_rates], [0, *curves.false_positive_rates])
    assert area == pytest.approx(peer.roc_auc_score(truth, scores, sample_weight=weights), abs=1e-3)
    assert len(curves.precisions) <= 801


def test_one_score_for_all_rows_is_one_point():
    curves = trace_curves(outcome([0, 0, 0, 1], [0.2] * 4))
    assert (curves.detection_rates.tolist(), curves.precisions.tolist()) == ([1], [0.25])


@pytest.mark.parametrize("label", [0, 1])
def test_curves_and_rates_need_both_kinds_of_row(label):
    one_sided = outcome([label] * 2, [0.1, 0.9])
    assert trace_curves(one_sided) is None
    assert precision_at_rates(one_sided, measure(one_sided)) == ()


def test_precision_falls_with_the_attack_rate():
    judged = counts(90, 10, 10, 990)
    rates = precision_at_rates(judged, measure(judged))
    expected = [90 / 99, 90 / 189, 90 / 1089, 90 / 10089]
    assert [entry.precision for entry in rates] == pytest.approx(expected)
    assert all(entry.interval[0] < entry.precision < entry.interval[1] for entry in rates)


def test_no_false_alarm_gives_a_bound_and_no_estimate():
    judged = counts(100, 0, 0, 1000)
    entry = precision_at_rates(judged, measure(judged))[2]
    # Wilson's bounds at 0 and 1 are z^2 / (n + z^2) from the end.
    found, false = 0.001 * 100 / 103.8415, 0.999 * 3.8415 / 1003.8415
    assert entry.precision is None
    assert entry.interval == pytest.approx((found / (found + false), 1), rel=1e-4)


def test_unequal_weights_widen_the_interval():
    # (6 + 3 * 2)^2 / (36 + 3 * 4) is 3 rows' worth.
    judged = outcome([1] * 4, [1] * 4, np.array([6.0, 2, 2, 2]))
    assert detection_interval(judged, 1) == pytest.approx((3 / 6.8415, 1), rel=1e-4)


def test_flagged_shares_are_weighted_and_nan_for_an_absent_class():
    judged = outcome([1, 1], [1, 0], np.array([3.0, 1]))
    np.testing.assert_array_equal(flagged_shares(judged), [np.nan, 0.75])
