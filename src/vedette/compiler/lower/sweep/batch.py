"""The sweep for a batch, on bins.

A split is two comparisons and a blend for up to 64 records, and a permute looks the leaves up.
"""

from collections.abc import Callable

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, const, index, select
from vedette.compiler.lower.sweep.bins import Bins, bin_values, vectors_at_once
from vedette.compiler.lower.sweep.splits import (
    FIRST_BYTE,
    SWEEPS_AT_ONCE,
    TREES_PER_RUN,
    Turns,
    leaf_counts,
    pieces,
    run_tables,
    runs_of,
    signed_bytes,
    spans,
)
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.graph import Array, ops

_BYTES_PER_FLOAT = 4


def sweep(tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array) -> Tensor:
    code, runs = tile.code, runs_of(op)
    totals = tile.starting_from("bias", op.bias)
    exits = code.stack("exits", Scalar.I8, TREES_PER_RUN * tile.rows)
    find_exits = _exit_finder(tile, op, runs, exits, bin_values(tile, op, values, value_of_test))
    add_leaves = _leaf_adder(tile, op, runs, exits, totals)
    with code.loop("run", len(runs)) as run:
        find_exits(run)
        add_leaves(run)
    return totals


def _exit_finder(
    tile: Tile, op: ops.Trees, runs: list[Array], exits: Buffer, bins: Bins
) -> Callable[[Expr], None]:
    """Emits the tables, and returns what emits the sweep of one run into `exits`."""
    code, teams_of_run = tile.code, [pieces(run, SWEEPS_AT_ONCE) for run in runs]
    turns = Turns(tile, op, [team for teams in teams_of_run for team in teams], SWEEPS_AT_ONCE)
    split_bins = code.indices("split_bins", turns.of_tests(bins.column_of_test * tile.rows))
    tables = (
        signed_bytes(tile, "passing_bins", turns.of_tests(bins.last_passing)),
        turns.under,
        turns.right,
    )
    teams_in = spans(tile, "team_ends", [len(teams) for teams in teams_of_run])
    lanes = tile.lanes * _BYTES_PER_FLOAT
    rows = range(0, tile.rows, lanes)

    def test(place: Expr, leaves: list[Expr]) -> None:
        column = code.let("column", index(split_bins.load(place)))
        passing, under, right = (code.let("byte", t.load(place).splat(lanes)) for t in tables)
        for leaf, row in zip(leaves, rows, strict=True):
            moves = (leaf >= under) & (bins.buffer.load(column + row, lanes) > passing)
            code.set(leaf, select(moves, right, leaf))

    def find_exits(run: Expr) -> None:
        first_team, last_team = teams_in(run)
        with code.loop("team", last_team, start=first_team) as team:
            start, stop = turns.steps_in(team)
            members = [
                [code.let("leaf", const(FIRST_BYTE, Scalar.I8, lanes)) for _ in rows]
                for _ in range(SWEEPS_AT_ONCE)
            ]
            with code.loop("step", stop, start=start) as step:
                for member, leaves in enumerate(members):
                    test(step * SWEEPS_AT_ONCE + member, leaves)
            for member, leaves in enumerate(members):
                tree = (team - first_team) * SWEEPS_AT_ONCE + member
                for leaf, row in zip(leaves, rows, strict=True):
                    code.store(exits, tree * tile.rows + row, leaf)

    return find_exits


def _leaf_adder(
    tile: Tile, op: ops.Trees, runs: list[Array], exits: Buffer, totals: Stored
) -> Callable[[Expr], None]:
    """Emits the tables, and returns what emits the addition of one run's leaves to `totals`."""
    code, lanes, vectors = tile.code, tile.lanes, vectors_at_once(tile)
    order, counts = np.concatenate(runs), leaf_counts(op)
    by_tree = np.split(op.leaves, np.cumsum(counts)[:-1])
    padded = np.pad(np.concatenate([by_tree[tree] for tree in order]).T, [(0, 0), (0, lanes)])
    leaf_values = code.constant("leaves", padded)
    targets, trees_in = run_tables(tile, op, runs)
    leaves_in = spans(tile, "leaf_ends", counts[order])

    def look_up(tree: Expr, output: Expr, places: list[Expr]) -> list[Expr]:
        start, stop = leaves_in(tree)
        first = code.let("first", output * padded.shape[1] + start)
        leaves = [code.let("leaf", exits.load(at, lanes).cast(Scalar.I32)) for at in places]
        table = code.let("table", leaf_values.load(first, lanes))
        values = [code.let("value", table.permute(leaf)) for leaf in leaves]
        with code.loop("leaf", stop - start, lanes, start=lanes) as skipped:
            table = code.let("table", leaf_values.load(first + skipped, lanes))
            before = code.let("before", (skipped + (FIRST_BYTE - 1)).cast(Scalar.I32).splat(lanes))
            for value, leaf in zip(values, leaves, strict=True):
                code.set(value, select(leaf > before, table.permute(leaf), value))
        return values

    def add_leaves(run: Expr) -> None:
        first_tree, last_tree = trees_in(run)
        with (
            code.loop("output", op.leaves.shape[1]) as output,
            code.loop("row", tile.rows, vectors * lanes) as row,
        ):
            rows = [row + vector * lanes for vector in range(vectors)]
            target = code.let("target", index(targets.load(run)) + output)
            sums = [code.let("sum", totals.at(target, r)) for r in rows]
            with code.loop("tree", last_tree, start=first_tree) as tree:
                places = [(tree - first_tree) * tile.rows + r for r in rows]
                for total, value in zip(sums, look_up(tree, output, places), strict=True):
                    code.set(total, total + value)
            for total, r in zip(sums, rows, strict=True):
                tile.put(totals, target, r, total)

    return add_leaves
