"""Holds an export to the evaluator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vedette.errors import VedetteError
from vedette.export.probes import leaf_rows, probe_rows
from vedette.export.rounding import jittered
from vedette.graph import Array, Detector, Graph, evaluate, ops

TOLERANCE = 1e-5
_ROUNDING_TRIALS = 16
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


def _difference(first: list[Array], second: list[Array]) -> Array:
    """For each row, the largest in a probability or the score."""
    return np.abs(np.hstack(first[:2]) - np.hstack(second[:2])).max(axis=1)


def _beyond_float_rounding(graph: Graph, rows: Array, expected: list[Array], error: Array) -> Array:
    """The rows that differ by more than the tolerance, and than float32 rounding can explain."""
    wrong, rounding = ~(error <= TOLERANCE), jittered(graph)
    for _ in range(_ROUNDING_TRIALS):
        if not wrong.any():
            break
        tried = np.flatnonzero(wrong)
        if graph.states:  # a stream must be replayed from its start
            tried = np.arange(tried[-1] + 1)
        moved = _difference([each[tried] for each in expected], evaluate(rounding, rows[tried]))
        wrong[tried] &= ~(error[tried] <= moved)
    return wrong


def _beyond_integer_rounding(error: Array) -> Array:
    """A few rows may be far off, unless the rows are off on average too."""
    is_biased = error.mean() > _ROUNDED_MEAN_TOLERANCE
    return ~(error <= (_ROUNDED_MEAN_TOLERANCE if is_biased else _ROUNDED_TOLERANCE))


def _has_wrong_class(detector: Detector, expected: list[Array], got: Array, error: Array) -> Array:
    """Another class is right only if the row's own small difference explains it."""
    probabilities, scores, classes = expected
    is_a_class = (got >= 0) & (got < len(detector.classes))
    of_expected = np.take_along_axis(probabilities, classes, 1)
    of_got = np.take_along_axis(probabilities, got * is_a_class, 1)
    slack = np.maximum(error[:, np.newaxis], TOLERANCE)
    near_tie = np.abs(of_expected - of_got) <= 2 * slack
    if detector.threshold is not None:
        near_tie |= np.abs(scores - detector.threshold) <= slack
    return (((classes != got) & ~near_tie) | ~is_a_class).ravel()


def _compare(detector: Detector, rows: Array, run: Run, is_rounded: bool, what: str) -> float:
    expected, got = evaluate(detector.verdict_graph, rows), run(np.ascontiguousarray(rows))
    error = _difference(expected, got)
    if is_rounded:
        wrong = _beyond_integer_rounding(error)
    else:
        wrong = _beyond_float_rounding(detector.verdict_graph, rows, expected, error)
    wrong |= _has_wrong_class(detector, expected, got[-1], error)
    # Two neighbours at nearly the same distance may swap, and that moves a whole vote.
    if wrong.mean() > (0.01 if detector.graph.has(ops.Neighbours) else 0):
        raise VedetteError(
            f"the export disagrees with the model on {wrong.sum():,} of {len(rows):,} {what}, "
            f"by up to {error.max():.2g}; nothing was written. Please report this fault."
        )
    return float(error.max())


def verify(detector: Detector, run: Run, given: Array | None, is_rounded: bool = False) -> Check:
    at_leaves = [] if detector.graph.states else leaf_rows(detector)
    probes = np.vstack([probe_rows(detector), *at_leaves])
    largest = _compare(detector, probes, run, is_rounded, "probe rows")
    if given is None:
        return Check(len(probes), 0, largest)
    given = _sample(detector, given)
    largest = max(largest, _compare(detector, given, run, is_rounded, "rows of your data"))
    return Check(len(probes), len(given), largest)
