"""The schedule for a large ensemble on a small CPU: tables of two or three bytes a node.

A node holds the number of its test and the distance to its right child, which follows the left one.
Each distinct leaf counts as a test that always fails, at distance zero.
"""

from collections.abc import Callable

import numpy as np

from vedette.compiler.loops import Expr, Scalar, index
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.compiler.lower.tree_walk import first_failing_ranks
from vedette.compiler.writer import Writer
from vedette.graph import Array, ops
from vedette.graph.ops.layers import UINT8_MAX

_Field = Callable[[Expr], Expr]
_PACKED_BITS = 16


def _by_level(op: ops.Trees) -> Array:
    """The nodes of each tree in turn, a level at a time. That keeps children near their parents."""
    nodes = np.concatenate(list(op.levels()))
    return nodes[np.argsort(np.searchsorted(op.links.roots, nodes, side="right"), kind="stable")]


def _node_fields(code: Writer, tests: Array, jumps: Array) -> tuple[_Field, _Field]:
    jump_bits = int(jumps.max()).bit_length()
    if int(tests.max()).bit_length() + jump_bits <= _PACKED_BITS and tests.max() > UINT8_MAX:
        nodes = code.indices("nodes", tests << jump_bits | jumps)
        return (
            lambda node: index(nodes.load(node)) >> jump_bits,
            lambda node: index(nodes.load(node)) & (1 << jump_bits) - 1,
        )
    of_tests, of_jumps = code.indices("node_tests", tests), code.indices("node_jumps", jumps)
    return lambda node: index(of_tests.load(node)), lambda node: index(of_jumps.load(node))


def _narrowest(whole: Array) -> Array:
    kinds = (np.uint8, np.int8, np.int16, np.int32)
    integers = whole.astype(np.int32)
    return next(
        integers.astype(kind) for kind in kinds if (integers.astype(kind) == integers).all()
    )


def tables(tile: Tile, op: ops.Trees, ranks: Stored, value_of_test: Array) -> Tensor:
    code, tree_count, by_slot = tile.code, len(op.targets), _by_level(op)
    distinct, row_of_leaf = np.unique(op.leaves, axis=0, return_inverse=True)
    leaf_count, leaf_width = distinct.shape
    test_of_node = op.nodes + (leaf_count - 1)
    test_of_node[op.nodes == 0] = row_of_leaf
    slot = np.argsort(by_slot)
    roots, targets = code.indices("roots", op.links.roots), code.indices("targets", op.targets)
    test_at, jump_at = _node_fields(
        code, test_of_node[by_slot], (slot[op.links.right] - slot)[by_slot]
    )
    columns = code.indices("test_columns", np.pad(value_of_test, (leaf_count, 0)))
    limits = code.constant("limits", np.pad(first_failing_ranks(op.thresholds), (leaf_count, 0)))

    is_whole = op.has_whole_sums
    scalar = Scalar.I32 if is_whole else Scalar.F32
    leaves = code.constant("leaves", _narrowest(distinct) if is_whole else distinct)
    sums = tile.starting_from("bias", op.bias.astype(scalar.value))

    with code.loop("tree", tree_count) as tree:
        node = code.let("node", index(roots.load(tree)))
        test = code.let("test", test_at(node))
        with code.repeat_while(test >= leaf_count):
            passes = ranks.at(index(columns.load(test)), 0) < limits.load(test)
            code.set(node, node + jump_at(node) - index(passes))
            code.set(test, test_at(node))
        with code.loop("output", leaf_width) as output:
            at = code.let("at", index(targets.load(tree)) + output)
            value = leaves.load(test * leaf_width + output).cast(scalar)
            tile.put(sums, at, 0, sums.at(at, 0) + value)
    return tile.stored(tile.map(sums, lambda total, _: total.cast(Scalar.F32)))
