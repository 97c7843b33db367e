"""What other thresholds, and other rates of attack, would do to a model's figures."""

from dataclasses import dataclass

import numpy as np

from vedette.evaluate.metrics import Metrics, Outcome, roc_curve, wilson_interval
from vedette.graph import Array

ATTACK_RATES = (0.1, 0.01, 0.001, 0.0001)
_POINTS = 400


@dataclass(frozen=True)
class Curves:
    """One point per threshold, from the highest down, thinned to what a plot can show."""

    false_positive_rates: Array
    detection_rates: Array
    precisions: Array
    average_precision: float  # over every threshold, not only those kept
    attack_rate: float  # in these rows: the precision of flagging everything


@dataclass(frozen=True)
class PrecisionAtRate:
    attack_rate: float
    precision: float | None  # None where no false alarm was seen: only the bound is known
    interval: tuple[float, float]


def trace_curves(outcome: Outcome) -> Curves | None:
    """None unless there are both benign and attack rows."""
    benign, attacks = roc_curve(outcome)
    if not (benign[-1] and attacks[-1]):
        return None
    false_rates, recalls = benign / benign[-1], attacks / attacks[-1]
    precisions = attacks / (attacks + benign)
    # False positives are read on a log scale, so distance along the curve is measured on one.
    kept = _evenly_along(np.log1p(benign) / np.log1p(benign[-1]), recalls, precisions)
    return Curves(
        false_rates[kept],
        recalls[kept],
        precisions[kept],
        average_precision=float(np.diff(recalls, prepend=0) @ precisions),
        attack_rate=float(precisions[-1]),
    )


def _evenly_along(*coordinates: Array) -> Array:
    """Positions spread over a curve's length, with both ends of every long step."""
    travelled = np.abs(np.diff(coordinates)).sum(axis=0).cumsum()
    marks = np.searchsorted(travelled, np.linspace(0, travelled.max(initial=0), _POINTS))
    last = len(coordinates[0]) - 1
    return np.unique(np.concatenate([marks, marks + 1, [last]]).clip(max=last))


def detection_interval(outcome: Outcome, detection_rate: float) -> tuple[float, float]:
    """Rows of unequal weight tell less than their number suggests: Kish's effective size."""
    weights = outcome.row_weights[outcome.row_is_attack]
    return wilson_interval(detection_rate, round(weights.sum() ** 2 / (weights**2).sum()))


def flagged_shares(outcome: Outcome) -> Array:
    """For each true class, the share called an attack of any kind. NaN if it has no rows."""
    weights, classes = outcome.row_weights, len(outcome.classes)
    total = np.bincount(outcome.truth, weights, classes)
    flagged = np.bincount(outcome.truth, weights * outcome.is_attack[outcome.predicted], classes)
    return flagged / np.where(total > 0, total, np.nan)


def precision_at(attack_rate: float, detection_rate: float, false_positive_rate: float) -> float:
    """Bayes' rule: the share of flagged records that are attacks."""
    found = attack_rate * detection_rate
    return found / (found + (1 - attack_rate) * false_positive_rate) if found else 0.0


def precision_at_rates(outcome: Outcome, metrics: Metrics) -> tuple[PrecisionAtRate, ...]:
    """Each interval pairs the worse ends of the two rates' intervals, then the better ends."""
    caught, false_rate = metrics.detection_rate, metrics.false_positive_rate
    if caught is None or metrics.false_positive_interval is None:
        return ()
    least, most = detection_interval(outcome, caught)
    quietest, noisiest = metrics.false_positive_interval
    return tuple(
        PrecisionAtRate(
            rate,
            precision_at(rate, caught, false_rate) if false_rate else None,
            (precision_at(rate, least, noisiest), precision_at(rate, most, quietest)),
        )
        for rate in ATTACK_RATES
    )
