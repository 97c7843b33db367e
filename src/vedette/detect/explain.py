"""Which features drove a verdict."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from vedette.graph import Array, Detector, Input
from vedette.graph.detector import USUAL_HIGH, USUAL_LOW, USUAL_TYPICAL

MAX_REASONS = 3
_LEAST_SHARE_OF_STRONGEST = 0.15
_CELLS_AT_ONCE = 1 << 20
_UNSEEN = "a value new or very rare in training"
_TINY = 1e-37

Scorer = Callable[[Array], list[Array]]  # from rows to their probabilities, and more


@dataclass(frozen=True)
class Reason:
    feature: str
    value: str
    usual: str

    def __str__(self) -> str:
        return f"{self.feature} = {self.value} (usually {self.usual})"


def _spell(entry: Input, value: float) -> str:
    if math.isnan(value):
        return "missing"
    if entry.vocabulary is None:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return entry.vocabulary[int(value)] if 0 <= value < len(entry.vocabulary) else _UNSEEN


def _reason(entry: Input, value: float, usual: list[float]) -> Reason:
    low, high, typical = (_spell(entry, usual[at]) for at in (USUAL_LOW, USUAL_HIGH, USUAL_TYPICAL))
    text = f"{low} to {high}"
    is_yes_or_no = (low, high) == ("0", "1") and {value, usual[USUAL_TYPICAL]} == {0, 1}
    if entry.vocabulary is not None or low == high or is_yes_or_no:
        text = typical
    elif usual[USUAL_LOW] <= value <= usual[USUAL_HIGH]:
        text += f", typically {typical}"
    return Reason(entry.name, _spell(entry, value), text)


def explain(detector: Detector, verdicts: Scorer, records: Array) -> Iterator[tuple[Reason, ...]]:
    """The reasons for each record."""
    if (usual := detector.usual) is None:
        yield from repeat((), len(records))
        return
    step = max(1, _CELLS_AT_ONCE // records.shape[1] ** 2)
    for start in range(0, len(records), step):
        batch = records[start : start + step]
        for record, weights in zip(batch, _weights(detector, verdicts, batch, usual), strict=True):
            ranked = np.argsort(-weights, kind="stable")[:MAX_REASONS]
            least = max(0, _LEAST_SHARE_OF_STRONGEST * weights[ranked[0]])
            yield tuple(
                _reason(detector.inputs[i], float(record[i]), usual[:, i].tolist())
                for i in ranked
                if weights[i] > least
            )


def _weights(detector: Detector, verdicts: Scorer, records: Array, usual: Array) -> Array:
    """The log-odds of attack that each feature takes away when it is made typical, plus those it
    brings to an otherwise typical record. Either alone misses redundant features."""
    count, width = records.shape
    # All but one feature, then that one alone: for each feature, and last for none.
    rows, each = np.empty((2, count, width + 1, width), np.float32), np.arange(width)
    rows[0], rows[1] = records[:, np.newaxis], usual[USUAL_TYPICAL]
    rows[0][:, each, each], rows[1][:, each, each] = usual[USUAL_TYPICAL], records
    probabilities = verdicts(rows.reshape(-1, width))[0].astype(np.float64) + _TINY
    odds = (probabilities @ detector.is_attack) / (probabilities @ ~detector.is_attack)
    without, only = np.log(odds).reshape(2, count, width + 1)
    weights = (without[:, -1:] - without[:, :-1]) + (only[:, :-1] - only[:, -1:])
    # A value in its usual range tells a reader little, so it has to matter more to be named.
    in_range = (records >= usual[USUAL_LOW]) & (records <= usual[USUAL_HIGH])
    return np.where(in_range, weights / 4, weights)
