"""The schedule for deep trees and for one row: follow several paths at once, without branches.

One path is a chain of dependent loads with an unpredictable turn at each. Eight of them, stepped
in turn until all have reached a leaf, keep the CPU busy. Values are compared as integers in the
same order, which takes half as long as comparing floats and needs no floating-point unit.
"""

from functools import reduce
from operator import add, or_

import numpy as np

from vedette.compiler.loops import Expr, Scalar, index, select
from vedette.compiler.lower.arithmetic import SIGN_BIT
from vedette.compiler.lower.c_vectors import NARROWEST
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.graph import Array, ops

# As many paths as fit in registers. Fixed steps have no test for the end, and so fit more.
_PATHS, _PATHS_WITH_FIXED_STEPS = 8, 10
_MOST_FIXED_STEPS = 12
_LAST_RANK = 0xFFFFFFFF


def rank_of(tile: Tile, value: Expr) -> Expr:
    """A float's place among all floats, with NaN last."""
    bits = tile.code.let("bits", value.bitcast(Scalar.U32))
    last = tile.number(_LAST_RANK, Scalar.U32)
    rank = select(bits < SIGN_BIT, bits | SIGN_BIT, last - bits)
    return select(value.is_nan(), last, rank)


def first_failing_ranks(thresholds: Array) -> Array:
    bits = thresholds.view(np.uint32)
    # Both zeros pass a threshold of either zero.
    return np.where(thresholds >= 0, bits | SIGN_BIT, _LAST_RANK - bits) + 1


def has_fixed_steps(op: ops.Trees) -> bool:
    """In shallow trees, taking every step costs less than asking when to stop."""
    return not op.is_deeper_than(_MOST_FIXED_STEPS)


def walk(tile: Tile, op: ops.Trees, ranks: Stored, value_of_test: Array) -> Tensor:
    code, links, tree_count = tile.code, op.links, len(op.targets)
    splits, leaves = np.flatnonzero(op.nodes), np.flatnonzero(op.nodes == 0)
    tests = op.nodes[splits] - 1

    # Renumber: the roots first, then each split's children side by side, so a step is an addition.
    slot = np.empty(len(op.nodes), np.int64)
    slot[links.roots] = np.arange(tree_count)
    slot[splits + 1] = tree_count + 2 * np.arange(len(splits))
    slot[links.right[splits]] = slot[splits + 1] + 1

    def by_slot(of_splits: Array | int, of_leaves: Array | int) -> Array:
        table = np.empty(len(op.nodes), np.uint32)
        table[slot[splits]], table[slot[leaves]] = of_splits, of_leaves
        return table

    # Only a leaf has a limit of 0, which always fails, and its right child is itself.
    columns = code.indices("node_columns", by_slot(value_of_test[tests], 0) * tile.rows)
    limits = code.constant("limits", by_slot(first_failing_ranks(op.thresholds)[tests], 0))
    rights = code.indices("right_children", by_slot(slot[links.right[splits]], slot[leaves]))

    # A record's sums lie side by side, so that a leaf is added a vector at a time.
    distinct, row_of_leaf = np.unique(op.leaves, axis=0, return_inverse=True)
    lanes = min(tile.target.lanes, 1 << (distinct.shape[1] - 1).bit_length())
    is_for_c = tile.target.is_c and distinct.shape[1] > 1
    padding = -distinct.shape[1] % (NARROWEST if is_for_c else lanes)
    leaf_width, stride = distinct.shape[1] + padding, len(op.bias) + padding
    leaf_starts = code.indices("leaf_starts", by_slot(0, row_of_leaf * leaf_width))
    leaf_values = code.constant("leaves", np.pad(distinct, [(0, 0), (0, padding)]))
    targets = code.indices("targets", op.targets) if tile.rows > 1 or op.targets.any() else None
    bias = code.constant("bias", np.pad(op.bias, (0, padding)))
    sums = code.stack("sums", Scalar.F32, tile.rows * stride)
    with code.loop("row", tile.rows) as row, code.loop("output", stride) as output:
        code.store(sums, row * stride + output, bias.load(output))

    def step(nodes: list[Expr], rows: list[Expr]) -> None:
        for node, row in zip(nodes, rows, strict=True):
            rank = ranks.buffer.load(index(columns.load(node)) + row)
            code.set(node, index(rights.load(node)) - index(rank < limits.load(node)))

    def find_leaves(trees: list[Expr], rows: list[Expr]) -> list[Expr]:
        nodes = [code.let("node", tree) for tree in trees]
        if tile.rows == 1 and has_fixed_steps(op):
            for _ in range(max(len(list(op.levels())) - 1, 1)):
                step(nodes, rows)
        else:
            with code.repeat_while(reduce(or_, (limits.load(node) for node in nodes)) > 0):
                step(nodes, rows)
        return [code.let("leaf", index(leaf_starts.load(node))) for node in nodes]

    def add_leaves(first: Expr, found: list[Expr]) -> None:
        with code.loop("output", leaf_width, lanes) as output:
            at = code.let("at", first + output)
            values = (leaf_values.load(leaf + output, lanes) for leaf in found)
            code.store(sums, at, reduce(add, values, sums.load(at, lanes)))

    def follow(trees: list[Expr], rows: list[Expr]) -> None:
        found = find_leaves(trees, rows)
        if targets is None:  # every leaf goes to the same sums
            add_leaves(index(0), found)
            return
        for tree, row, leaf in zip(trees, rows, found, strict=True):
            add_leaves(row * stride + index(targets.load(tree)), [leaf])

    if tile.rows > 1:
        with code.loop("tree", tree_count) as tree, code.loop("row", tile.rows, _PATHS) as row:
            follow([tree] * _PATHS, [row + path for path in range(_PATHS)])
    else:
        most_paths = _PATHS_WITH_FIXED_STEPS if has_fixed_steps(op) else _PATHS
        teams = -(-tree_count // most_paths)
        paths = -(-tree_count // teams)
        whole = tree_count - tree_count % paths
        with code.loop("tree", whole, paths) as tree:
            follow([tree + path for path in range(paths)], [index(0)] * paths)
        if rest := range(whole, tree_count):
            follow([index(tree) for tree in rest], [index(0)] * len(rest))

    totals = tile.allocate("totals", len(op.bias))
    with code.loop("row", tile.rows) as row, code.loop("output", totals.width) as output:
        tile.put(totals, output, row, sums.load(row * stride + output))
    return totals
