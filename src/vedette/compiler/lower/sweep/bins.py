"""Turns each value into a byte, its bin: the number of its column's thresholds that it exceeds."""

from dataclasses import dataclass

import numpy as np

from vedette.compiler.loops import Buffer, Scalar, index, select
from vedette.compiler.lower.sweep.splits import (
    BYTE_VALUES,
    FIRST_BYTE,
    spans,
)
from vedette.compiler.lower.tile import Tensor, Tile
from vedette.graph import Array, ops


@dataclass(frozen=True)
class Bins:
    buffer: Buffer  # a column after another, each with a byte for every record of the tile
    column_of_test: Array
    last_passing: Array  # for each test, the highest bin that passes it


def vectors_at_once(tile: Tile) -> int:
    return min(tile.rows // tile.lanes, tile.target.registers // 4)


def bin_values(tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array) -> Bins:
    """A column's thresholds are cut into a block per lane. A binary search by permutes finds each
    value's block, and the value is then compared with the thresholds of that block alone.
    """
    code, lanes, vectors = tile.code, tile.lanes, vectors_at_once(tile)
    order = np.lexsort((op.thresholds, value_of_test))
    source = value_of_test[order]
    # A column with more thresholds than a byte can count gets further columns of bins.
    rank = (np.arange(len(order)) - np.searchsorted(source, source)) % (BYTE_VALUES - 1)
    starts = np.flatnonzero(rank == 0)
    blocks = [
        np.pad(part, (0, lanes - len(part) % lanes), constant_values=np.inf).reshape(lanes, -1)
        for part in np.split(op.thresholds[order], starts[1:])
    ]
    thresholds = code.constant("thresholds", np.concatenate([block.T for block in blocks]))
    thresholds_in = spans(tile, "threshold_ends", [block.size for block in blocks])
    block_sizes = code.indices("block_sizes", np.array([block.shape[1] for block in blocks]))
    sources = code.indices("bin_sources", source[starts])

    bins = code.stack("bins", Scalar.I8, len(starts) * tile.rows)
    with (
        code.loop("column", len(starts)) as column,
        code.loop("row", tile.rows, vectors * lanes) as row,
    ):
        rows = [row + vector * lanes for vector in range(vectors)]
        start, stop = thresholds_in(column)
        inputs = [code.let("x", values.at(index(sources.load(column)), r)) for r in rows]
        tops = code.let("tops", thresholds.load(stop - lanes, lanes))
        found = [code.let("block", tile.number(0, Scalar.I32)) for _ in rows]
        for level in range(1, lanes.bit_length()):
            half = lanes >> level
            ahead = [(lane + half - 1) % lanes for lane in range(lanes)]
            middles = code.let("middles", tops.shuffle(tops, ahead))
            for block, value in zip(found, inputs, strict=True):
                code.set(block, select(value <= middles.permute(block), block, block + half))
        size = code.let("size", block_sizes.load(column).cast(Scalar.I32).splat(lanes))
        counts = [code.let("bin", block * size + FIRST_BYTE) for block in found]
        with code.loop("test", stop - lanes, lanes, start=start) as test:
            table = code.let("table", thresholds.load(test, lanes))
            for count, block, value in zip(counts, found, inputs, strict=True):
                code.set(count, select(value <= table.permute(block), count, count + 1))
        for count, r in zip(counts, rows, strict=True):
            code.store(bins, column * tile.rows + r, count.cast(Scalar.I8))

    position = np.argsort(order)
    return Bins(bins, (np.cumsum(rank == 0) - 1)[position], rank[position])
