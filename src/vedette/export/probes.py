"""Rows made from a model itself, to try its exports on."""

from collections.abc import Iterator

import numpy as np

from vedette.export.inputs import reads_frames
from vedette.graph import INPUT, Array, Detector, Graph, ops
from vedette.graph.detector import USUAL_HIGH, USUAL_LOW
from vedette.sources.avtp import layout

PROBE_ROWS = 512
_MOST_LEAF_ROWS = 8192
_SHARE_OF_ODD_VALUES = 0.05
_RECORDS_IN_A_STRETCH = 32
_LEAST_SCALE = 1e-30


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
    frames[:, layout.FLAGS] &= ~np.uint8(layout.VERSION)
    frames[count // 8 * 4 + 3 :: 8, layout.SOURCE_TIMESTAMP.start :] = 0  # as in a short frame
    return frames.astype(np.float32)


def _readers(graph: Graph) -> Iterator[tuple[ops.Op, Array]]:
    """Each operation, with the input in each column that it reads, or -1 for a computed value."""
    origins = {INPUT: np.arange(graph.input.size)}
    for value, node in graph.numbered():
        parts = [origins.get(v, np.full(graph.types[v].size, -1))[np.newaxis] for v in node.inputs]
        if isinstance(node.op, ops.Take | ops.Slice | ops.Concat):
            origins[value] = node.op.evaluate(*parts)[0]
        elif isinstance(node.op, ops.Clamp):
            origins[value] = parts[0][0]
        elif parts:
            yield node.op, parts[0][0]


def _thresholds(graph: Graph) -> dict[int, Array]:
    """For each input that reaches a tree as it is, what it is compared with."""
    found = dict[int, Array]()
    for op, columns in _readers(graph):
        if isinstance(op, ops.Trees):
            tested = columns[op.columns]
            for column in np.unique(tested[tested >= 0]).tolist():
                more = op.thresholds[tested == column]
                found[column] = np.concatenate([found.get(column, more[:0]), more])
    return found


@np.errstate(over="ignore")
def _beside(values: Array, towards: Array | np.float32) -> Array:
    return np.nextafter(values, towards)


def _ranges(detector: Detector) -> Array:
    """Low and high. A converted model knows no usual values, but its scaling shows them."""
    if detector.usual is not None:
        return detector.usual[[USUAL_LOW, USUAL_HIGH]]
    centres, spreads = np.zeros(len(detector.inputs)), np.ones(len(detector.inputs))
    for op, columns in _readers(detector.graph):
        if isinstance(op, ops.Affine):
            centre, scale = op.centre, np.abs(op.scale)
        elif isinstance(op, ops.Distance):
            centre, scale = op.centres.mean(axis=1), np.abs(op.scales).mean(axis=1)
        else:
            continue
        known = (columns >= 0) & (scale > _LEAST_SCALE)
        centres[columns[known]], spreads[columns[known]] = centre[known], 1 / scale[known]
    return np.array([centres - 2 * spreads, centres + 2 * spreads])


def probe_rows(detector: Detector, count: int = PROBE_ROWS, *, odd_values: bool = True) -> Array:
    """Values from the usual ranges and the trees' thresholds; some missing, infinite or unseen."""
    random = np.random.default_rng(0)
    if reads_frames(detector):
        return _probe_frames(random, count)
    width = len(detector.inputs)
    low, high = _ranges(detector)
    # Traffic counts crowd towards their low end.
    rows = (low + (high - low) * random.random((count, width)) ** 3).astype(np.float32)
    for column, thresholds in _thresholds(detector.graph).items():
        ties = random.choice(thresholds, count)
        beside = _beside(ties, random.choice(np.array([-np.inf, np.inf], np.float32), count))
        rows[:, column] = np.where(random.random(count) < 1 / 3, ties, beside)
    if detector.graph.states:
        steps = random.normal(0, 1e-3, rows.shape) * (high - low)
        rows = _in_stretches(random, rows, steps.astype(np.float32))
    for column, entry in enumerate(detector.inputs):
        if entry.vocabulary:
            rows[:, column] = random.integers(0, len(entry.vocabulary), count)
            if odd_values:
                rows[-2:, column] = -1, len(entry.vocabulary)
    if odd_values:
        odd = random.random(rows.shape) < _SHARE_OF_ODD_VALUES
        odd[: count // 2] = False
        # From infinitely far all points are as near, and rounding alone picks the neighbours.
        far = [] if detector.graph.has(ops.Neighbours) else [np.inf, -np.inf]
        rows[odd] = random.choice([np.nan, *far, -1, 0], odd.sum())
    return rows


def leaf_rows(detector: Detector) -> Iterator[Array]:
    """For trees that test inputs as they are, a row that reaches each leaf."""
    for op, inputs in _readers(detector.graph):
        if not isinstance(op, ops.Trees) or (inputs[op.columns] < 0).any():
            continue
        links, leaves = op.links, np.flatnonzero(op.nodes == 0)
        leaves = leaves[:: -(-len(leaves) // _MOST_LEAF_ROWS)]
        rows = probe_rows(detector, len(leaves), odd_values=False)
        nodes = links.roots[np.searchsorted(links.roots, leaves, side="right") - 1]
        # Each row goes down towards its leaf, and narrows its inputs to low < x <= high.
        low, high = np.full_like(rows, -np.inf), np.full_like(rows, np.inf)
        while (row := np.flatnonzero(nodes != leaves)).size:
            test, right = op.nodes[nodes[row]] - 1, links.right[nodes[row]]
            at, goes_left = (row, inputs[op.columns[test]]), leaves[row] < right
            high[at] = np.minimum(high[at], np.where(goes_left, op.thresholds[test], np.inf))
            low[at] = np.maximum(low[at], np.where(goes_left, -np.inf, op.thresholds[test]))
            nodes[row] = np.where(goes_left, nodes[row] + 1, right)
        # Where no number leads to the leaf, a missing value may.
        yield np.where(low < high, rows.clip(_beside(low, np.float32(np.inf)), high), np.nan)
