"""The schedule for shallow trees in a batch: test every split, on a byte per record.

Each value first becomes a bin: the number of its column's thresholds that it exceeds. Leaves are
numbered from the left, and every record starts at leaf 0. Splits are then swept from left to
right: a record that is under a split and fails its test moves to the first leaf on the right.
That is two byte comparisons and a blend for 64 records. A permute then looks the leaves up.
"""

import numpy as np

from vedette.compiler.loops import Buffer, Scalar, const, index, select
from vedette.compiler.lower.tile import Stored, Tile
from vedette.graph import Array, ops

_BYTE_VALUES = 256
_BYTES_PER_FLOAT = 4
_VECTORS_BINNED_AT_ONCE = 8
_MAX_BIN_COLUMNS = 1024


def _leaf_counts(op: ops.Trees) -> Array:
    return np.diff(op.links.leaves_before[op.links.roots], append=len(op.leaves))


def can_sweep(op: ops.Trees) -> bool:
    few_tests = 0 < len(op.columns) < _MAX_BIN_COLUMNS * _BYTE_VALUES
    return few_tests and _leaf_counts(op).max() <= _BYTE_VALUES


def sweep(tile: Tile, op: ops.Trees, values: Stored, value_of_test: Array, totals: Stored) -> None:
    code, links, lanes = tile.code, op.links, tile.lanes
    bins, bin_column, first_failing_bin = _bin(tile, op, values, value_of_test)

    counts = _leaf_counts(op)
    splits = np.flatnonzero(op.nodes)
    splits = splits[np.argsort(links.leaves_before[links.right[splits]])]
    tests = op.nodes[splits] - 1
    first_leaf = np.repeat(links.leaves_before[links.roots], counts - 1)
    split_bins = code.indices("split_bins", bin_column[tests] * tile.rows)

    def repeated_bytes(name: str, per_split: Array) -> Buffer:
        return code.constant(name, per_split.astype(np.uint8))

    failing = repeated_bytes("failing_bins", first_failing_bin[tests])
    under = repeated_bytes("first_leaves", links.leaves_before[splits] - first_leaf)
    right = repeated_bytes("right_leaves", links.leaves_before[links.right[splits]] - first_leaf)
    leaf_ends = code.indices("leaf_ends", np.cumsum([0, *counts]))
    targets = code.indices("targets", op.targets)
    padded_leaves = np.pad(op.leaves.T, [(0, 0), (0, lanes)])
    leaf_values = code.constant("leaves", padded_leaves)

    byte_lanes = lanes * _BYTES_PER_FLOAT
    exits = code.stack("exits", Scalar.U8, tile.rows)
    with code.loop("tree", len(counts)) as tree:
        start = code.let("start", index(leaf_ends.load(tree)))
        stop = code.let("stop", index(leaf_ends.load(tree + 1)))
        rows = range(0, tile.rows, byte_lanes)
        leaves = [code.let("leaf", const(0, Scalar.U8, byte_lanes)) for _ in rows]
        # Each tree has one split fewer than it has leaves.
        with code.loop("split", stop - tree - 1, start=start - tree) as split:
            column = code.let("column", index(split_bins.load(split)))
            fails_from, first_under, first_right = (
                code.let("byte", table.load(split).splat(byte_lanes))
                for table in (failing, under, right)
            )
            for leaf, row in zip(leaves, rows, strict=True):
                moves = (bins.load(column + row, byte_lanes) >= fails_from) & (leaf >= first_under)
                code.set(leaf, select(moves, first_right, leaf))
        for leaf, row in zip(leaves, rows, strict=True):
            code.store(exits, row, leaf)

        with (
            code.loop("output", op.leaves.shape[1]) as output,
            code.loop("leaf", stop - start, lanes) as leaf,
        ):
            at = output * padded_leaves.shape[1] + start + leaf
            table = code.let("table", leaf_values.load(at, lanes))
            target = code.let("target", index(targets.load(tree)) + output)
            skipped = code.let("skipped", leaf.cast(Scalar.U32).splat(lanes))
            for row in range(0, tile.rows, lanes):
                lane = code.let("lane", exits.load(row, lanes).cast(Scalar.U32) - skipped)
                total = code.let("total", totals.at(target, row))
                added = select(lane < lanes, total + table.permute(lane), total)
                tile.put(totals, target, row, added)


def _bin(
    tile: Tile, op: ops.Trees, values: Stored, value_of_test: Array
) -> tuple[Buffer, Array, Array]:
    """The bins; and for each test, its column of bins and the first bin that fails it."""
    code, lanes = tile.code, tile.lanes
    order = np.lexsort((op.thresholds, value_of_test))
    source = value_of_test[order]
    # A column with more thresholds than a byte can count gets further columns of bins.
    rank = (np.arange(len(order)) - np.searchsorted(source, source)) % (_BYTE_VALUES - 1)
    starts = np.flatnonzero(rank == 0)
    thresholds = code.constant("thresholds", op.thresholds[order])
    ends = code.indices("threshold_ends", np.append(starts, len(order)))
    sources = code.indices("bin_sources", source[starts])

    bins = code.stack("bins", Scalar.U8, len(starts) * tile.rows)
    vectors = min(_VECTORS_BINNED_AT_ONCE, tile.rows // lanes, tile.target.registers // 4)
    with (
        code.loop("column", len(starts)) as column,
        code.loop("row", tile.rows, vectors * lanes) as row,
    ):
        rows = [row + vector * lanes for vector in range(vectors)]
        inputs = [code.let("x", values.at(index(sources.load(column)), r)) for r in rows]
        counts = [code.let("bin", tile.number(0, Scalar.I32)) for _ in rows]
        with code.loop("test", ends.load(column + 1), start=ends.load(column)) as test:
            threshold = code.let("threshold", thresholds.load(test).splat(lanes))
            for count, value in zip(counts, inputs, strict=True):
                code.set(count, select(value <= threshold, count, count + 1))
        for count, r in zip(counts, rows, strict=True):
            code.store(bins, column * tile.rows + r, count.cast(Scalar.U8))

    position = np.argsort(order)
    return bins, (np.cumsum(rank == 0) - 1)[position], rank[position] + 1
