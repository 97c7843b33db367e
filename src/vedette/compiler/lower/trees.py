"""Picks a schedule for a tree ensemble. Large ones read tables, so that compile time stays flat."""

from functools import partial

import numpy as np

from vedette.compiler.loops import Expr, Scalar, index, select
from vedette.compiler.lower.c_vectors import whole_vectors
from vedette.compiler.lower.sweep import can_sweep, row_sweep_pays, sweep, sweep_row
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.compiler.lower.tree_branches import branches, branches_fill_flash, can_branch
from vedette.compiler.lower.tree_tables import tables
from vedette.compiler.lower.tree_walk import has_fixed_steps, rank_of, walk
from vedette.graph import Array, ops

# A forest's trees are unlike each other, and a CPU foresees only so many of their branches.
_SPLITS_WORTH_WALKING, _TREES_WORTH_WALKING = 2_000, 4


def trees(tile: Tile, op: ops.Trees, x: Tensor) -> Tensor:
    x = tile.stored(x)
    return _on_a_device(tile, op, x) if tile.target.is_device else _on_the_host(tile, op, x)


def _on_the_host(tile: Tile, op: ops.Trees, x: Stored) -> Tensor:
    values, value_of_test = _tested_columns(tile, op, x)
    if tile.rows > 1:
        if can_sweep(op):
            return sweep(tile, op, values, value_of_test)
        return walk(tile, op, _ranks(tile, values), value_of_test)
    if can_sweep(op) and row_sweep_pays(op, values.width, tile.target.lanes):
        return sweep_row(tile, op, values, value_of_test)
    return _walked(tile, op, x)


def _on_a_device(tile: Tile, op: ops.Trees, x: Stored) -> Tensor:
    """A CPU with Linux gets the fast schedule, and a bare one the small. C may meet either."""
    may_branch = not tile.target.saves_flash and can_branch(tile, op)
    is_forest = op.leaves.shape[1] > 1 and len(op.targets) >= _TREES_WORTH_WALKING
    is_large_forest = is_forest and np.count_nonzero(op.nodes) >= _SPLITS_WORTH_WALKING
    walks_faster = is_large_forest and has_fixed_steps(op)
    fast = branches if may_branch and not walks_faster else _walked
    small = branches if may_branch and not branches_fill_flash(op) else _packed
    if fast is small or not tile.target.is_c:
        return (fast if tile.target.has_linux else small)(tile, op, x)
    return tile.by_word_size(len(op.bias), partial(fast, tile, op, x), partial(small, tile, op, x))


def _packed(tile: Tile, op: ops.Trees, x: Stored) -> Tensor:
    values, value_of_test = _tested_columns(tile, op, x)
    return tables(tile, op, _ranks(tile, values), value_of_test)


def _walked(tile: Tile, op: ops.Trees, x: Stored) -> Tensor:
    """For one record, ranking every column in vectors costs less than picking those in use.

    The first half of the ranks has NaN last, and the second half has it first.
    """
    code, ranks = tile.code, tile.allocate("ranks", 2 * x.width, Scalar.U32)
    for start, stop in whole_vectors(x.width):
        with code.loop("feature", stop, start=start) as feature:
            value = code.let("x", x.at(feature, 0))
            rank = code.let("rank", rank_of(tile, value))
            tile.put(ranks, feature, 0, rank)
            tile.put(ranks, feature + x.width, 0, select(value.eq(value), rank, 0))
    return walk(tile, op, ranks, op.columns + op.missing_left * x.width)


def _ranks(tile: Tile, values: Tensor) -> Stored:
    return tile.stored(tile.map(values, lambda value, _: rank_of(tile, value), Scalar.U32))


def _tested_columns(tile: Tile, op: ops.Trees, x: Stored) -> tuple[Tensor, Array]:
    """Copies of the columns in use, and each test's copy. A test is then `value <= threshold`.

    NaN fails that test and goes right. Tests that send it left read a copy with -infinity there.
    """
    # Column 0 is always among them, for leaves to read.
    wanted = np.append(op.columns * 2 + op.missing_left, 0)
    copies, copy_of_test = np.unique(wanted, return_inverse=True)
    columns = tile.code.indices("columns", copies // 2)
    missing = tile.per_feature("missing", np.where(copies % 2, -np.inf, np.nan).astype(np.float32))

    def tested(copy: Position, row: Position) -> Expr:
        value = tile.code.let("x", x.at(index(columns.load(copy)), row))
        return select(value.is_nan(), missing(copy), value)

    return Tensor(len(copies), Scalar.F32, tested), copy_of_test[:-1]
