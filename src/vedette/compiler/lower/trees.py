"""Lowers tree ensembles. Large ones always read tables, so that compile time stays flat."""

import numpy as np

from vedette.compiler.loops import Expr, Scalar, index, select
from vedette.compiler.lower.tile import Position, Tensor, Tile
from vedette.compiler.lower.tree_branches import branches, branches_fill_flash, can_branch
from vedette.compiler.lower.tree_sweep import can_sweep, row_sweep_pays, sweep, sweep_row
from vedette.compiler.lower.tree_tables import tables
from vedette.compiler.lower.tree_walk import walk
from vedette.graph import ops


def trees(tile: Tile, op: ops.Trees, x: Tensor) -> Tensor:
    target = tile.target
    if not target.is_device or target.saves_flash or not can_branch(tile, op):
        return _from_tables(tile, op, x)
    if target.has_linux or not branches_fill_flash(op):
        return branches(tile, op, x)
    if target.triple:
        return _from_tables(tile, op, x)
    x = tile.stored(x)
    return tile.by_word_size(
        len(op.bias), lambda: branches(tile, op, x), lambda: _from_tables(tile, op, x)
    )


def _from_tables(tile: Tile, op: ops.Trees, x: Tensor) -> Tensor:
    """Copies the columns in use so that every test is `value <= threshold`, with no NaN rule.

    NaN fails that test and goes right. Tests that send it left read a copy with -infinity there.
    """
    x = tile.stored(x)
    # Column 0 is always among them, for leaves to read.
    wanted = np.append(op.columns * 2 + op.missing_left, 0)
    copies, copy_of_test = np.unique(wanted, return_inverse=True)
    columns = tile.code.indices("columns", copies // 2)
    missing = tile.per_feature("missing", np.where(copies % 2, -np.inf, np.nan).astype(np.float32))

    def tested(copy: Position, row: Position) -> Expr:
        value = tile.code.let("x", x.at(index(columns.load(copy)), row))
        return select(value.is_nan(), missing(copy), value)

    schedule = walk
    if tile.target.is_device:
        schedule = tables
    elif can_sweep(op) and tile.rows > 1:
        schedule = sweep
    elif can_sweep(op) and row_sweep_pays(op, len(copies), tile.target.lanes):
        schedule = sweep_row
    return schedule(tile, op, Tensor(len(copies), Scalar.F32, tested), copy_of_test[:-1])
