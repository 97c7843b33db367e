"""The sweep for one row: lanes run across trees, and a permute fetches each tree's value."""

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, const, index, select
from vedette.compiler.lower.sweep.splits import (
    BYTE_VALUES,
    FIRST_BYTE,
    SWEEPS_AT_ONCE,
    Turns,
    leaf_counts,
    pieces,
    run_tables,
    runs_of,
)
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.graph import Array, ops

# In units of one permute: a step of a vector of trees, and walking one tree.
_STEP_COST, _WALK_COST = 3, 17
_LEAST_LANES_TO_PERMUTE = 8


def row_sweep_pays(op: ops.Trees, values: int, lanes: int) -> bool:
    if lanes < _LEAST_LANES_TO_PERMUTE or values > BYTE_VALUES:
        return False
    counts = leaf_counts(op)
    teams = pieces(np.concatenate(runs_of(op)), SWEEPS_AT_ONCE * lanes)
    steps = SWEEPS_AT_ONCE * sum(counts[team].max() - 1 for team in teams)
    return steps * (_STEP_COST + -(-values // lanes)) < _WALK_COST * len(counts)


def sweep_row(tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array) -> Tensor:
    runs, totals = runs_of(op), tile.starting_from("bias", op.bias)
    exits = _find_exits(tile, op, np.concatenate(runs), values, value_of_test)
    _add_leaves(tile, op, runs, exits, totals)
    return totals


def _find_exits(
    tile: Tile, op: ops.Trees, order: Array, values: Tensor, value_of_test: Array
) -> Buffer:
    code, lanes = tile.code, tile.target.lanes
    size = SWEEPS_AT_ONCE * lanes
    teams = pieces(order, size)
    turns = Turns(tile, op, teams, size)
    columns = code.indices("split_columns", turns.of_tests(value_of_test))
    thresholds = code.constant("thresholds", turns.of_tests(op.thresholds))
    # Whole vectors are loaded, so the lanes past the last value are filled too.
    firsts = range(0, values.width, lanes)
    record = code.stack("record", Scalar.F32, len(firsts) * lanes)
    code.store(record, firsts[-1], const(0, Scalar.F32, lanes))
    tile.copy(values, tile.view(record, values.width, 1))
    parts = [code.let("part", record.load(first, lanes)) for first in firsts]

    def test(place: Expr, leaf: Expr) -> None:
        column, under, right = (
            code.let("byte", table.load(place, lanes).cast(Scalar.I32))
            for table in (columns, turns.under, turns.right)
        )
        value = code.let("value", parts[0].permute(column))
        for first, part in zip(firsts[1:], parts[1:], strict=True):
            code.set(value, select(column >= first, part.permute(column), value))
        # Written as a maximum, so that the next step does not wait for the slow float comparison.
        passes = value <= thresholds.load(place, lanes)
        least = code.let("least", select(passes, leaf.like(FIRST_BYTE), right))
        code.set(leaf, select(leaf >= under, leaf.at_least(least), leaf))

    exits = code.stack("exits", Scalar.I32, len(teams) * size)
    with code.loop("team", len(teams)) as team:
        start, stop = turns.steps_in(team)
        leaves = {
            at: code.let("leaf", const(FIRST_BYTE, Scalar.I32, lanes))
            for at in range(0, size, lanes)
        }
        with code.loop("step", stop, start=start) as step:
            for at, leaf in leaves.items():
                test(step * size + at, leaf)
        for at, leaf in leaves.items():
            code.store(exits, team * size + at, leaf)
    return exits


def _add_leaves(
    tile: Tile, op: ops.Trees, runs: list[Array], exits: Buffer, totals: Stored
) -> None:
    code, order = tile.code, np.concatenate(runs)
    width, leaf_values = op.leaves.shape[1], code.constant("leaves", op.leaves)
    origins = code.indices(
        "leaf_origins", op.links.leaves_before[op.links.roots][order] - FIRST_BYTE
    )
    targets, trees_in = run_tables(tile, op, runs)
    with code.loop("run", len(runs)) as run, code.loop("output", width) as output:
        start, stop = trees_in(run)
        target = code.let("target", index(targets.load(run)) + output)
        total = code.let("sum", totals.at(target, 0))
        with code.loop("tree", stop, start=start) as tree:
            leaf = index(origins.load(tree)) + index(exits.load(tree))
            code.set(total, total + leaf_values.load(leaf * width + output))
        tile.put(totals, target, 0, total)
