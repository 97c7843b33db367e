"""Holds an export to the evaluator, on rows made from the model itself."""

import numpy as np

from vedette.errors import VedetteError
from vedette.export.inputs import reads_frames
from vedette.graph import INPUT, Array, Detector, evaluate, ops
from vedette.graph.detector import USUAL_HIGH, USUAL_LOW
from vedette.sources.avtp import layout

PROBE_ROWS = 512
TOLERANCE = 1e-4
_SHARE_OF_ODD_VALUES = 0.05
_RECORDS_IN_A_STRETCH = 32


def _in_stretches(random: np.random.Generator, rows: Array, steps: Array) -> Array:
    """In most stretches each input holds or climbs, as in a real stream, so that state settles."""
    stretch, position = np.divmod(np.arange(len(rows)), _RECORDS_IN_A_STRETCH)
    firsts = np.arange(len(rows)) - position
    climbing = rows[firsts] + steps[firsts] * position[:, np.newaxis].astype(rows.dtype)
    is_calm = random.random(len(rows)) < np.array([1, 0.9, 1, 0])[stretch % 4]
    return np.where(is_calm[:, np.newaxis], climbing, rows)


def _probe_frames(random: np.random.Generator, count: int) -> Array:
    frames = random.integers(0, 256, (count, layout.HEADER_BYTES), np.uint8)
    steps = (random.random(frames.shape) < 0.05).astype(np.uint8)
    steps[:, layout.SEQUENCE] = 1
    frames = _in_stretches(random, frames, steps)
    tag = np.array([layout.VLAN_TYPE, 0, layout.ETHER_TYPE], ">u2")
    frames[:, layout.TAG_AND_TYPE] = tag.view(np.uint8)
    frames[:, layout.SUBTYPE] %= layout.CRF + 1
    return frames.astype(np.float32)


def probe_rows(detector: Detector, count: int = PROBE_ROWS, *, odd_values: bool = True) -> Array:
    """Values from the usual ranges and the trees' thresholds; some missing, infinite or unseen."""
    random = np.random.default_rng(0)
    if reads_frames(detector):
        return _probe_frames(random, count)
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
    if detector.graph.states:
        steps = random.normal(0, 1e-3, rows.shape) * (high - low)
        rows = _in_stretches(random, rows, steps.astype(np.float32))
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
