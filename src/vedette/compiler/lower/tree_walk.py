"""The schedule for deep trees and for one row: follow several paths at once, without branches.

One path is a chain of dependent loads with an unpredictable turn at each. Eight of them, stepped
in turn until all have reached a leaf, keep the CPU busy. Values are compared as integers in the
same order, which takes half as long as comparing floats and needs no floating-point unit.
"""

from functools import reduce
from operator import add

import numpy as np

from vedette.compiler.loops import Expr, Scalar, const, index, select
from vedette.compiler.lower.tile import Tensor, Tile
from vedette.graph import Array, ops

PATHS = 8
_SIGN_BIT, _LAST_RANK = 0x80000000, 0xFFFFFFFF


def rank_of(tile: Tile, value: Expr) -> Expr:
    """A float's place among all floats, with NaN last."""
    bits = tile.code.let("bits", value.bitcast(Scalar.U32))
    last = tile.number(_LAST_RANK, Scalar.U32)
    rank = select(bits < _SIGN_BIT, bits | _SIGN_BIT, last - bits)
    return select(value.is_nan(), last, rank)


def first_failing_ranks(thresholds: Array) -> Array:
    bits = thresholds.view(np.uint32)
    # Both zeros pass a threshold of either zero.
    return np.where(thresholds >= 0, bits | _SIGN_BIT, _LAST_RANK - bits) + 1


def walk(tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array) -> Tensor:
    code, links, tree_count = tile.code, op.links, len(op.targets)
    splits, leaves = np.flatnonzero(op.nodes), np.flatnonzero(op.nodes == 0)
    tests = op.nodes[splits] - 1
    ranks = tile.stored(tile.map(values, lambda value, _: rank_of(tile, value), Scalar.U32))

    # Renumber: the roots first, then each split's children side by side, so a step is an addition.
    slot = np.empty(len(op.nodes), np.int64)
    slot[links.roots] = np.arange(tree_count)
    slot[splits + 1] = tree_count + 2 * np.arange(len(splits))
    slot[links.right[splits]] = slot[splits + 1] + 1

    def by_slot(of_splits: Array | int, of_leaves: Array | int) -> Array:
        table = np.empty(len(op.nodes), np.uint32)
        table[slot[splits]], table[slot[leaves]] = of_splits, of_leaves
        return table

    # A leaf's test always fails, and its right child is itself.
    columns = code.indices("node_columns", by_slot(value_of_test[tests], 0) * tile.rows)
    limits = code.constant("limits", by_slot(first_failing_ranks(op.thresholds)[tests], 0))
    rights = code.indices("right_children", by_slot(slot[links.right[splits]], slot[leaves]))

    # A record's sums lie side by side, so that a leaf is added a vector at a time.
    distinct, row_of_leaf = np.unique(op.leaves, axis=0, return_inverse=True)
    lanes = min(tile.target.lanes, 1 << (distinct.shape[1] - 1).bit_length())
    padding = -distinct.shape[1] % lanes
    leaf_width, stride = distinct.shape[1] + padding, len(op.bias) + padding
    leaf_starts = code.indices("leaf_starts", by_slot(0, row_of_leaf * leaf_width))
    leaf_values = code.constant("leaves", np.pad(distinct, [(0, 0), (0, padding)]))
    targets = code.indices("targets", op.targets)
    bias = code.constant("bias", np.pad(op.bias, (0, padding)))
    sums = code.stack("sums", Scalar.F32, tile.rows * stride)
    with code.loop("row", tile.rows) as row, code.loop("output", stride) as output:
        code.store(sums, row * stride + output, bias.load(output))

    def follow(paths: list[tuple[Expr, Expr]]) -> None:
        nodes = [code.let("node", tree) for tree, _ in paths]
        # Children have higher numbers than parents: the sum stops growing when all are at leaves.
        reached, moved = code.let("reached", index(-1)), code.let("moved", const(1, Scalar.BOOL))
        with code.repeat_while(moved):
            for node, (_, row) in zip(nodes, paths, strict=True):
                rank = ranks.buffer.load(index(columns.load(node)) + row)
                code.set(node, index(rights.load(node)) - index(rank < limits.load(node)))
            code.set(moved, reduce(add, nodes) > reached)
            code.set(reached, reduce(add, nodes))
        for node, (tree, row) in zip(nodes, paths, strict=True):
            leaf = code.let("leaf", index(leaf_starts.load(node)))
            with code.loop("output", leaf_width, lanes) as output:
                at = code.let("at", row * stride + index(targets.load(tree)) + output)
                code.store(sums, at, sums.load(at, lanes) + leaf_values.load(leaf + output, lanes))

    if tile.rows > 1:
        with code.loop("tree", tree_count) as tree, code.loop("row", tile.rows, PATHS) as row:
            follow([(tree, row + path) for path in range(PATHS)])
    else:
        paths = PATHS if tile.target.lanes > 1 else 1
        rest = tree_count % paths
        if whole := tree_count - rest:
            with code.loop("tree", whole, paths) as tree:
                follow([(tree + path, index(0)) for path in range(paths)])
        if rest:
            follow([(index(whole + path), index(0)) for path in range(rest)])

    totals = tile.allocate("totals", len(op.bias))
    with code.loop("row", tile.rows) as row, code.loop("output", totals.width) as output:
        tile.put(totals, output, row, sums.load(row * stride + output))
    return totals
