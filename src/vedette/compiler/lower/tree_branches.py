"""The schedule for a small ensemble on a device: each split is a comparison and a branch.

Trees that come to the same test share its branch. Boosted trees begin much alike, so that leaves a
record far fewer branches to take.

A float's bits are compared as an integer, which needs no floating-point unit and is shorter on one
that has it. That is right for every value but NaN, so a record with one is read from copies.
"""

import math
from collections import defaultdict

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, Storage, const, select
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.graph import Array, ops

_MAX_SPLITS = 6_000  # beyond this, compilers take too long
# Branches take several times the flash of tables, and a boosted model grows to fill its budget.
_MAX_BOOSTED_SPLITS_IN_FLASH = 1_500
_MAX_LEVELS = 48  # C99 promises 127 levels of blocks
_MAX_OUTPUTS = 32
_STATEMENTS_KEPT = 4_000  # for the rest of the graph
_SUM_BITS, _LEAF_BITS, _LEAST_UNIT = 30, 20, 2.0**-100
_POSITIVE_NAN_BITS = 0x7FC00000


def can_branch(tile: Tile, op: ops.Trees) -> bool:
    splits = np.count_nonzero(op.nodes)
    statements = splits + int(np.count_nonzero(op.leaves))
    is_small = splits <= _MAX_SPLITS and statements < tile.code.statements_left - _STATEMENTS_KEPT
    return bool(is_small and len(op.bias) <= _MAX_OUTPUTS and not op.is_deeper_than(_MAX_LEVELS))


def branches_fill_flash(op: ops.Trees) -> bool:
    is_boosted = op.leaves.shape[1] == 1
    return is_boosted and int(np.count_nonzero(op.nodes)) > _MAX_BOOSTED_SPLITS_IN_FLASH


def _mixed(tile: Tile, x: Stored, columns: Array) -> Expr:
    """NaN if any of the columns is, and seldom otherwise. A multiply-add takes in two at a time."""
    total = tile.code.let("mixed", x.at(int(columns[-1]), 0))
    for first, second in zip(columns[:-1:2].tolist(), columns[1::2].tolist(), strict=True):
        tile.code.set(total, x.at(first, 0).muladd(x.at(second, 0), total))
    return total


def _without_nan(tile: Tile, op: ops.Trees, x: Stored) -> dict[bool, Buffer]:
    """For each value of `missing_left`, the record with NaN replaced so that it goes that way."""
    code = tile.code
    stand_ins = {
        True: tile.number(-np.inf),
        False: const(_POSITIVE_NAN_BITS, Scalar.U32).bitcast(Scalar.F32),
    }
    copies = {
        side: code.stack("filled", Scalar.F32, x.width) for side in set(op.missing_left.tolist())
    }
    if not copies:
        return {}
    has_gaps = code.let("has_gaps", _mixed(tile, x, np.unique(op.columns)).is_nan())
    with code.when(has_gaps), code.loop("feature", x.width) as feature:
        value = code.let("x", x.at(feature, 0))
        for side, copy in copies.items():
            code.store(copy, feature, select(value.is_nan(), stand_ins[side], value))
    return {
        side: code.either("missing_left" if side else "missing_right", has_gaps, copy, x.buffer)
        for side, copy in copies.items()
    }


def _is_at_most(value: Expr, threshold: np.float32) -> Expr:
    bits = value.bitcast(Scalar.U32)
    limit = value.like(float(threshold) + 0).bitcast(Scalar.U32)  # never a negative zero
    return bits.cast(Scalar.I32) <= limit.cast(Scalar.I32) if threshold >= 0 else bits >= limit


def _integer_unit(op: ops.Trees) -> float | None:
    """The unit in which leaves are summed as integers, which takes less code than floats.

    None if the smallest leaf would keep too few of its bits.
    """
    if op.has_whole_sums:
        return 1
    unit = 2.0 ** (math.frexp(op.reach)[1] - _SUM_BITS)
    least_leaf = np.abs(op.leaves).max(axis=1).min()
    return unit if unit >= _LEAST_UNIT and least_leaf >= unit * 2**_LEAF_BITS else None


def branches(tile: Tile, op: ops.Trees, x: Tensor) -> Tensor:
    code, links, x = tile.code, op.links, tile.stored(x)
    records = _without_nan(tile, op, tile.stored(x, on_stack=x.buffer.storage is Storage.OUTPUT))
    unit = _integer_unit(op)
    scalar = Scalar.I32 if unit else Scalar.F32
    bias, leaves = (np.rint(a / unit) if unit else a for a in (op.bias, op.leaves))
    sums = [code.let("sum", const(start, scalar)) for start in bias.tolist()]

    def follow(subtrees: list[tuple[int, int]]) -> None:
        """Each is a node, and the first output that its tree adds to."""
        reached, by_test = np.zeros(len(sums)), defaultdict(list)
        for node, target in subtrees:
            if op.nodes[node]:
                by_test[op.nodes[node] - 1].append((node, target))
            else:
                reached[target:][: leaves.shape[1]] += leaves[links.leaves_before[node]]
        for output in np.flatnonzero(reached):
            code.set(sums[output], sums[output] + reached[output].item())
        for test, splits in by_test.items():
            value = records[bool(op.missing_left[test])].load(op.columns[test])
            with code.when(_is_at_most(value, op.thresholds[test])):
                follow([(node + 1, target) for node, target in splits])
            with code.otherwise():
                follow([(links.right[node], target) for node, target in splits])

    # One class's trees turn alike, so a CPU foresees their branches best if they run together.
    follow(sorted(zip(links.roots, op.targets, strict=True), key=lambda tree: tree[1]))
    totals = tile.allocate("totals", len(sums))
    for output, total in enumerate(sums):
        value = total.cast(Scalar.F32)
        tile.put(totals, output, 0, value if unit in (None, 1) else value * unit)
    return totals
