"""Holds an export to the evaluator, on rows made from the model itself."""

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import INPUT, Array, Detector, evaluate, ops
from vedette.graph.detector import USUAL_HIGH, USUAL_LOW

PROBE_ROWS = 512
TOLERANCE = 1e-4
_SHARE_OF_ODD_VALUES = 0.05


def probe_rows(detector: Detector, count: int = PROBE_ROWS, *, odd_values: bool = True) -> Array:
    """Values from the usual ranges and the trees' thresholds; some missing, infinite or unseen."""
    random = np.random.default_rng(0)
    width = len(detector.inputs)
    usual = detector.usual
    low, high = (-2, 2) if usual is None else (usual[USUAL_LOW], usual[USUAL_HIGH])
    # Traffic counts crowd towards their low end.
    rows = (low + (high - low) * random.random((count, width)) ** 3).astype(np.float32)
    for node in detector.graph.nodes:
        if isinstance(node.op, ops.Trees) and node.inputs == (INPUT,):
            for column in np.unique(node.op.columns):
                ties = random.choice(node.op.thresholds[node.op.columns == column], count)
                nudged = np.nextafter(ties, np.float32(np.inf))
                rows[:, column] = np.where(random.random(count) < 0.5, ties, nudged)
    for column, entry in enumerate(detector.inputs):
        if entry.vocabulary:
            rows[:, column] = random.integers(0, len(entry.vocabulary), count)
    if odd_values:
        odd = random.random(rows.shape) < _SHARE_OF_ODD_VALUES
        odd[: count // 2] = False
        # From infinitely far all points are as near, and rounding alone picks the neighbours.
        far = [] if detector.graph.has(ops.Neighbours) else [np.inf, -np.inf]
        rows[odd] = random.choice([np.nan, *far, -1, 0], odd.sum())
    return rows


def verify(detector: Detector, rows: Array, results: list[Array], what: str) -> None:
    probabilities, scores, classes = evaluate(detector.verdict_graph, rows)
    got_probabilities, got_scores, got_classes = results
    error = np.abs(np.hstack([probabilities - got_probabilities, scores - got_scores])).max(axis=1)
    lead = np.take_along_axis(probabilities, classes, 1) - np.take_along_axis(
        probabilities, got_classes, 1
    )
    near_tie = np.abs(lead) <= 2 * TOLERANCE
    if detector.threshold is not None:
        near_tie |= np.abs(scores - detector.threshold) <= TOLERANCE
    wrong = ~(error <= TOLERANCE) | ((classes != got_classes) & ~near_tie).ravel()
    # Two neighbours at nearly the same distance may swap, and that moves a whole vote.
    if wrong.mean() > (0.01 if detector.graph.has(ops.Neighbours) else 0):
        raise VedetteError(
            f"the {what} export disagrees with the model on {wrong.sum()} of {len(rows)} probe "
            f"rows, by up to {error.max():.2g}; nothing was written. Please report this fault."
        )
