"""The schedule for deep trees and for one row: follow several paths at once, without branches.

One path is a chain of dependent loads with an unpredictable turn at each. Eight of them, stepped
in turn until all have reached a leaf, keep the CPU busy.
"""

from functools import reduce
from operator import add

import numpy as np

from vedette.compiler.loops import Expr, Scalar, const, index
from vedette.compiler.lower.tile import Stored, Tile
from vedette.graph import Array, ops

_PATHS = 8


def walk(tile: Tile, op: ops.Trees, values: Stored, value_of_test: Array, totals: Stored) -> None:
    code, links, tree_count = tile.code, op.links, len(op.targets)
    splits, leaves = np.flatnonzero(op.nodes), np.flatnonzero(op.nodes == 0)
    tests = op.nodes[splits] - 1

    # Renumber: the roots first, then each split's children side by side, so a step is an addition.
    slot = np.empty(len(op.nodes), np.int64)
    slot[links.roots] = np.arange(tree_count)
    slot[splits + 1] = tree_count + 2 * np.arange(len(splits))
    slot[links.right[splits]] = slot[splits + 1] + 1

    def by_slot(of_splits: Array | float, of_leaves: Array | float, dtype: type) -> Array:
        table: Array = np.empty(len(op.nodes), dtype)
        table[slot[splits]], table[slot[leaves]] = of_splits, of_leaves
        return table

    # A leaf's test always fails, and its right child is itself.
    columns = code.indices("node_columns", by_slot(value_of_test[tests], 0, int) * tile.rows)
    thresholds = code.constant("thresholds", by_slot(op.thresholds[tests], np.nan, np.float32))
    rights = code.indices("right_children", by_slot(slot[links.right[splits]], slot[leaves], int))
    distinct, row_of_leaf = np.unique(op.leaves, axis=0, return_inverse=True)
    leaf_width = distinct.shape[1]
    leaf_starts = code.indices("leaf_starts", by_slot(0, row_of_leaf * leaf_width, int))
    leaf_values, targets = code.constant("leaves", distinct), code.indices("targets", op.targets)

    def follow(paths: list[tuple[Expr, Expr]]) -> None:
        nodes = [code.let("node", tree) for tree, _ in paths]
        # Children have higher numbers than parents: the sum stops growing when all are at leaves.
        reached, moved = code.let("reached", index(-1)), code.let("moved", const(1, Scalar.BOOL))
        with code.repeat_while(moved):
            for node, (_, row) in zip(nodes, paths, strict=True):
                value = values.buffer.load(index(columns.load(node)) + row)
                code.set(node, index(rights.load(node)) - index(value <= thresholds.load(node)))
            code.set(moved, reduce(add, nodes) > reached)
            code.set(reached, reduce(add, nodes))
        for node, (tree, row) in zip(nodes, paths, strict=True):
            leaf = code.let("leaf", index(leaf_starts.load(node)))
            with code.loop("output", leaf_width) as output:
                target = code.let("target", index(targets.load(tree)) + output)
                total = totals.one(target, row) + leaf_values.load(leaf + output)
                tile.put(totals, target, row, total)

    if tile.rows > 1:
        with code.loop("tree", tree_count) as tree, code.loop("row", tile.rows, _PATHS) as row:
            follow([(tree, row + path) for path in range(_PATHS)])
        return
    paths = _PATHS if tile.target.lanes > 1 else 1
    rest = tree_count % paths
    if whole := tree_count - rest:
        with code.loop("tree", whole, paths) as tree:
            follow([(tree + path, index(0)) for path in range(paths)])
    if rest:
        follow([(index(whole + path), index(0)) for path in range(rest)])
