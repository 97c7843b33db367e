"""Which features drove a verdict."""

from dataclasses import dataclass

import numpy as np

from vedette.compiler import Kernel
from vedette.graph import Array, Detector, Input
from vedette.graph.detector import USUAL_HIGH, USUAL_LOW, USUAL_TYPICAL

MAX_REASONS = 3
_TINY = 1e-37


@dataclass(frozen=True)
class Reason:
    feature: str
    value: str
    usual: str

    def __str__(self) -> str:
        return f"{self.feature} = {self.value} (usually {self.usual})"


def _spell(entry: Input, value: float) -> str:
    if np.isnan(value):
        return "missing"
    if entry.vocabulary is None:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return entry.vocabulary[int(value)] if 0 <= value < len(entry.vocabulary) else "unseen"


def _reason(entry: Input, value: float, usual: Array) -> Reason:
    low, high = (_spell(entry, usual[end]) for end in (USUAL_LOW, USUAL_HIGH))
    typical = _spell(entry, usual[USUAL_TYPICAL])
    is_range = entry.vocabulary is None and low != high
    return Reason(entry.name, _spell(entry, value), f"{low} to {high}" if is_range else typical)


def explain(detector: Detector, verdicts: Kernel, record: Array) -> tuple[Reason, ...]:
    """Ranks features by the log-odds of attack that each takes away when it is made typical,
    plus those it brings to an otherwise typical record. Either alone misses redundant features."""
    if detector.usual is None:
        return ()
    typical, width = detector.usual[USUAL_TYPICAL], len(record)
    alone = np.eye(width, dtype=bool)
    rows = np.vstack(
        [np.where(alone, typical, record), np.where(alone, record, typical), record, typical]
    )
    probabilities = verdicts(rows)[0].astype(np.float64) + _TINY
    attack, benign = (
        probabilities[:, k].sum(axis=1) for k in (detector.is_attack, ~detector.is_attack)
    )
    without, only, (whole, base) = np.split(np.log(attack / benign), [width, 2 * width])
    weight = (whole - without) + (only - base)
    # A value in its usual range tells a reader little, so it has to matter more to be named.
    in_range = (record >= detector.usual[USUAL_LOW]) & (record <= detector.usual[USUAL_HIGH])
    weight[in_range] /= 4
    ranked = np.argsort(-weight, kind="stable")[:MAX_REASONS]
    return tuple(
        _reason(detector.inputs[i], record[i], detector.usual[:, i])
        for i in ranked
        if weight[i] > 0
    )
