"""Holds an export to the evaluator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vedette.errors import VedetteError
from vedette.export.probes import probe_rows
from vedette.graph import Array, Detector, evaluate, ops

# Large terms that cancel, as in naive Bayes, round by over 1e-5 in a faultless export.
TOLERANCE = 1e-4
# TFLite's integer kernels round twice, so now and then a neuron is one step off.
_ROUNDED_TOLERANCE, _ROUNDED_MEAN_TOLERANCE = 0.1, 0.005
# The evaluator takes a stream, or a search for neighbours, one record at a time.
_MOST_ROWS, _MOST_SLOW_ROWS = 200_000, 2_000

# From rows to their probabilities, scores and classes. With state, they are one stream.
Run = Callable[[Array], list[Array]]


@dataclass(frozen=True)
class Check:
    probe_rows: int
    given_rows: int
    largest_difference: float


def _sample(detector: Detector, rows: Array) -> Array:
    if detector.graph.states:
        return rows[:_MOST_SLOW_ROWS]
    most = _MOST_SLOW_ROWS if detector.graph.has(ops.Neighbours) else _MOST_ROWS
    return rows[:: -(-len(rows) // most)]


def _compare(detector: Detector, rows: Array, run: Run, is_rounded: bool, what: str) -> float:
    tolerance = _ROUNDED_TOLERANCE if is_rounded else TOLERANCE
    probabilities, scores, classes = evaluate(detector.verdict_graph, rows)
    got_probabilities, got_scores, got_classes = run(np.ascontiguousarray(rows))
    error = np.abs(np.hstack([probabilities - got_probabilities, scores - got_scores])).max(axis=1)
    is_a_class = (got_classes >= 0) & (got_classes < len(detector.classes))
    lead = np.take_along_axis(probabilities, classes, 1) - np.take_along_axis(
        probabilities, got_classes * is_a_class, 1
    )
    # Another class is right only if this row's own small difference explains it.
    slack = np.maximum(error[:, np.newaxis], TOLERANCE)
    near_tie = np.abs(lead) <= 2 * slack
    if detector.threshold is not None:
        near_tie |= np.abs(scores - detector.threshold) <= slack
    wrong = ~(error <= tolerance) | (((classes != got_classes) & ~near_tie) | ~is_a_class).ravel()
    if is_rounded and error.mean() > _ROUNDED_MEAN_TOLERANCE:
        wrong |= error > _ROUNDED_MEAN_TOLERANCE
    # Two neighbours at nearly the same distance may swap, and that moves a whole vote.
    if wrong.mean() > (0.01 if detector.graph.has(ops.Neighbours) else 0):
        raise VedetteError(
            f"the export disagrees with the model on {wrong.sum():,} of {len(rows):,} {what}, "
            f"by up to {error.max():.2g}; nothing was written. Please report this fault."
        )
    return float(error.max())


def verify(detector: Detector, run: Run, given: Array | None, is_rounded: bool = False) -> Check:
    probes = probe_rows(detector)
    largest = _compare(detector, probes, run, is_rounded, "probe rows")
    if given is None:
        return Check(len(probes), 0, largest)
    given = _sample(detector, given)
    largest = max(largest, _compare(detector, given, run, is_rounded, "rows of your data"))
    return Check(len(probes), len(given), largest)
