"""Detection figures from verdicts and true labels."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from vedette.graph import Array

_Z_95 = 1.959964


@dataclass(frozen=True)
class Outcome:
    """A model's verdicts on labelled records. Classes that only the data has come last."""

    classes: tuple[str, ...]
    is_attack: Array  # for each class
    truth: Array
    predicted: Array
    scores: Array
    weights: Array | None = None

    @property
    def row_is_attack(self) -> Array:
        return self.is_attack[self.truth]

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.truth)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Averages:
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassMetrics:
    name: str
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Metrics:
    """A rate that the data cannot give, such as false positives with no benign rows, is None."""

    rows: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    weighted: Averages
    macro: Averages
    binary_accuracy: float
    false_positive_rate: float | None
    false_positive_interval: tuple[float, float] | None
    detection_rate: float | None
    roc_auc: float | None
    classes: tuple[ClassMetrics, ...]
    confusion: tuple[tuple[int, ...], ...]  # a row per true class, a column per verdict

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of a proportion. It stays sensible at 0 and 1."""
    spread = _Z_95**2 / count
    half = _Z_95 * math.sqrt(max(0, share * (1 - share)) / count + spread / (4 * count))
    middle = share + spread / 2
    return max(0, (middle - half) / (1 + spread)), min(1, (middle + half) / (1 + spread))


def roc_curve(outcome: Outcome) -> tuple[Array, Array]:
    """Benign and attack rows flagged as the threshold falls past each score."""
    rank = np.unique(-outcome.scores, return_inverse=True)[1]
    is_attack, weights = outcome.row_is_attack, outcome.row_weights
    benign = np.bincount(rank, weights * ~is_attack).cumsum()
    attacks = np.bincount(rank, weights * is_attack).cumsum()
    return benign, attacks


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


def measure(outcome: Outcome) -> Metrics:
    """As in scikit-learn, macro averages cover the classes that occur in the truth or verdicts."""
    count, rows = len(outcome.classes), len(outcome.truth)
    cells = outcome.truth.astype(np.int64) * count + outcome.predicted
    confusion = np.bincount(cells, outcome.weights, count * count).reshape(count, count)
    actual, called, hits = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    figures = [_ratio(hits, called), _ratio(hits, actual), _ratio(2 * hits, actual + called)]
    present, attack = actual + called > 0, outcome.is_attack
    total, benign, attacks = actual.sum(), actual[~attack].sum(), actual[attack].sum()
    false_alarms, found = confusion[~attack][:, attack].sum(), confusion[attack][:, attack].sum()
    false_rate = false_interval = auc = None
    if benign:
        false_rate = float(false_alarms / benign)
        false_interval = wilson_interval(false_rate, int((~outcome.row_is_attack).sum()))
    if benign and attacks:
        x, y = (np.insert(counts, 0, 0) for counts in roc_curve(outcome))
        auc = float(np.trapezoid(y / attacks, x / benign))
    accuracy = float(hits.sum() / total)
    return Metrics(
        rows=rows,
        accuracy=accuracy,
        accuracy_interval=wilson_interval(accuracy, rows),
        weighted=Averages(*(float(np.average(figure, weights=actual)) for figure in figures)),
        macro=Averages(*(float(figure[present].mean()) for figure in figures)),
        binary_accuracy=float((benign - false_alarms + found) / total),
        false_positive_rate=false_rate,
        false_positive_interval=false_interval,
        detection_rate=float(found / attacks) if attacks else None,
        roc_auc=auc,
        classes=tuple(
            ClassMetrics(name, round(actual[i]), *(float(figure[i]) for figure in figures))
            for i, name in enumerate(outcome.classes)
        ),
        confusion=tuple(map(tuple, np.rint(confusion).astype(int).tolist())),
    )
