"""The schedules for shallow trees: test every split, with no branches and no dependent loads.

Leaves are numbered from the left, and every record starts at leaf 0. Splits are swept from left to
right: a record that is under a split and fails its test moves to the first leaf on the right.

In a batch, each value first becomes a byte, its bin: the number of its column's thresholds that it
exceeds. A split is then two comparisons and a blend for 64 records, and a permute looks the leaves
up. For one row the lanes run across trees instead, and a permute fetches each tree's value.
"""

from collections.abc import Callable

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, const, index, select
from vedette.compiler.lower.tile import Stored, Tensor, Tile
from vedette.graph import Array, ops

_BYTE_VALUES = 256
# Bins and leaves count from here, since most CPUs can compare only signed bytes.
_FIRST = -128
_BYTES_PER_FLOAT = 4
_MAX_BIN_COLUMNS = 1024
# Each split waits for the one before it, so one sweep alone leaves the CPU half idle.
_SWEEPS_AT_ONCE = 2
# A run is trees with one target, whose leaves are summed in registers. Its exits fit in L1 cache.
_TREES_PER_RUN = 24
# For one row, in units of one permute: a step of a vector of trees, and walking one tree.
_STEP_COST, _WALK_COST = 3, 17
_LEAST_LANES_TO_PERMUTE = 8

_Range = Callable[[Expr], tuple[Expr, Expr]]


def _leaf_counts(op: ops.Trees) -> Array:
    return np.diff(op.links.leaves_before[op.links.roots], append=len(op.leaves))


def can_sweep(op: ops.Trees) -> bool:
    few_tests = len(op.columns) < _MAX_BIN_COLUMNS * _BYTE_VALUES
    return few_tests and 1 < _leaf_counts(op).max() <= _BYTE_VALUES


def row_sweep_pays(op: ops.Trees, values: int, lanes: int) -> bool:
    if lanes < _LEAST_LANES_TO_PERMUTE or values > _BYTE_VALUES:
        return False
    counts = _leaf_counts(op)
    teams = _pieces(np.concatenate(_runs(op)), _SWEEPS_AT_ONCE * lanes)
    steps = _SWEEPS_AT_ONCE * sum(counts[team].max() - 1 for team in teams)
    return steps * (_STEP_COST + -(-values // lanes)) < _WALK_COST * len(counts)


def _vectors_at_once(tile: Tile) -> int:
    return min(tile.rows // tile.lanes, tile.target.registers // 4)


def sweep(tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array) -> Tensor:
    code, runs, totals = tile.code, _runs(op), _biases(tile, op)
    exits = code.stack("exits", Scalar.I8, _TREES_PER_RUN * tile.rows)
    find_exits = _exit_finder(tile, op, runs, exits, *_bin(tile, op, values, value_of_test))
    add_leaves = _leaf_adder(tile, op, runs, exits, totals)
    with code.loop("run", len(runs)) as run:
        find_exits(run)
        add_leaves(run)
    return totals


def sweep_row(tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array) -> Tensor:
    code, lanes, runs, totals = tile.code, tile.target.lanes, _runs(op), _biases(tile, op)
    order, size = np.concatenate(runs), _SWEEPS_AT_ONCE * lanes
    teams = _pieces(order, size)
    turns = _Turns(tile, op, teams, size)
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
        least = code.let("least", select(passes, leaf.like(_FIRST), right))
        code.set(leaf, select(leaf >= under, leaf.at_least(least), leaf))

    exits = code.stack("exits", Scalar.I32, len(teams) * size)
    with code.loop("team", len(teams)) as team:
        start, stop = turns.steps_in(team)
        leaves = {
            at: code.let("leaf", const(_FIRST, Scalar.I32, lanes)) for at in range(0, size, lanes)
        }
        with code.loop("step", stop, start=start) as step:
            for at, leaf in leaves.items():
                test(step * size + at, leaf)
        for at, leaf in leaves.items():
            code.store(exits, team * size + at, leaf)

    width, leaf_values = op.leaves.shape[1], code.constant("leaves", op.leaves)
    origins = code.indices("leaf_origins", op.links.leaves_before[op.links.roots][order] - _FIRST)
    targets, trees_in = _run_tables(tile, op, runs)
    with code.loop("run", len(runs)) as run, code.loop("output", width) as output:
        start, stop = trees_in(run)
        target = code.let("target", index(targets.load(run)) + output)
        total = code.let("sum", totals.at(target, 0))
        with code.loop("tree", stop, start=start) as tree:
            leaf = index(origins.load(tree)) + index(exits.load(tree))
            code.set(total, total + leaf_values.load(leaf * width + output))
        tile.put(totals, target, 0, total)
    return totals


def _biases(tile: Tile, op: ops.Trees) -> Stored:
    bias = tile.per_feature("bias", op.bias)
    return tile.stored(Tensor(len(op.bias), Scalar.F32, lambda output, _: bias(output)))


def _runs(op: ops.Trees) -> list[Array]:
    """Each output must get its trees in their own order, to round as it does in a walk."""
    one_output_each = op.leaves.shape[1] == 1
    order = np.argsort(op.targets * one_output_each, kind="stable")
    alike = np.split(order, np.flatnonzero(np.diff(op.targets[order])) + 1)
    return [run for trees in alike for run in _pieces(trees, _TREES_PER_RUN)]


def _pieces(trees: Array, size: int) -> list[Array]:
    return np.split(trees, range(size, len(trees), size))


def _ends(tile: Tile, name: str, lengths: list[int] | Array) -> _Range:
    """For items that lie one after another, where each starts and stops."""
    ends = tile.code.indices(name, np.cumsum([0, *lengths]))
    return lambda item: (
        tile.code.let("start", index(ends.load(item))),
        tile.code.let("stop", index(ends.load(item + 1))),
    )


def _run_tables(tile: Tile, op: ops.Trees, runs: list[Array]) -> tuple[Buffer, _Range]:
    targets = tile.code.indices("targets", op.targets[[run[0] for run in runs]])
    return targets, _ends(tile, "tree_ends", [len(run) for run in runs])


class _Turns:
    """Tables of splits, in which the trees of a team take turns: a step is one split of each."""

    def __init__(self, tile: Tile, op: ops.Trees, teams: list[Array], size: int) -> None:
        links, split_counts = op.links, _leaf_counts(op) - 1
        splits = np.flatnonzero(op.nodes)
        tree_of_split = np.repeat(np.arange(len(split_counts)), split_counts)
        first_leaf = links.leaves_before[links.roots][tree_of_split]
        right_leaves = links.leaves_before[links.right[splits]] - first_leaf

        steps = [int(split_counts[team].max()) for team in teams]
        first_place = np.empty(len(split_counts), np.int64)
        for team, first_step in zip(teams, np.cumsum([0, *steps]), strict=False):
            first_place[team] = first_step * size + np.arange(len(team))
        self._places = first_place[tree_of_split] + (right_leaves - 1) * size
        self._length, self._tests = sum(steps) * size, op.nodes[splits] - 1

        # A tree that has run out of splits moves the last possible leaf to itself.
        last_leaf = _BYTE_VALUES - 1
        under = self._table(links.leaves_before[splits] - first_leaf, last_leaf)
        self.under = _bytes(tile, "first_leaves", under)
        self.right = _bytes(tile, "right_leaves", self._table(right_leaves, last_leaf))
        self.steps_in = _ends(tile, "step_ends", steps)

    def of_tests(self, per_test: Array) -> Array:
        return self._table(per_test[self._tests], idle=0)

    def _table(self, per_split: Array, idle: int) -> Array:
        table = np.full(self._length, idle, per_split.dtype)
        table[self._places] = per_split
        return table


def _bytes(tile: Tile, name: str, values: Array) -> Buffer:
    return tile.code.constant(name, (values + _FIRST).astype(np.int8))


def _exit_finder(
    tile: Tile,
    op: ops.Trees,
    runs: list[Array],
    exits: Buffer,
    bins: Buffer,
    bin_column: Array,
    last_passing_bin: Array,
) -> Callable[[Expr], None]:
    """Emits the tables, and returns what emits the sweep of one run into `exits`."""
    code, teams_of_run = tile.code, [_pieces(run, _SWEEPS_AT_ONCE) for run in runs]
    turns = _Turns(tile, op, [team for teams in teams_of_run for team in teams], _SWEEPS_AT_ONCE)
    split_bins = code.indices("split_bins", turns.of_tests(bin_column * tile.rows))
    tables = (
        _bytes(tile, "passing_bins", turns.of_tests(last_passing_bin)),
        turns.under,
        turns.right,
    )
    teams_in = _ends(tile, "team_ends", [len(teams) for teams in teams_of_run])
    lanes = tile.lanes * _BYTES_PER_FLOAT
    rows = range(0, tile.rows, lanes)

    def test(place: Expr, leaves: list[Expr]) -> None:
        column = code.let("column", index(split_bins.load(place)))
        passing, under, right = (code.let("byte", t.load(place).splat(lanes)) for t in tables)
        for leaf, row in zip(leaves, rows, strict=True):
            moves = (leaf >= under) & (bins.load(column + row, lanes) > passing)
            code.set(leaf, select(moves, right, leaf))

    def find_exits(run: Expr) -> None:
        first_team, last_team = teams_in(run)
        with code.loop("team", last_team, start=first_team) as team:
            start, stop = turns.steps_in(team)
            members = [
                [code.let("leaf", const(_FIRST, Scalar.I8, lanes)) for _ in rows]
                for _ in range(_SWEEPS_AT_ONCE)
            ]
            with code.loop("step", stop, start=start) as step:
                for member, leaves in enumerate(members):
                    test(step * _SWEEPS_AT_ONCE + member, leaves)
            for member, leaves in enumerate(members):
                tree = (team - first_team) * _SWEEPS_AT_ONCE + member
                for leaf, row in zip(leaves, rows, strict=True):
                    code.store(exits, tree * tile.rows + row, leaf)

    return find_exits


def _leaf_adder(
    tile: Tile, op: ops.Trees, runs: list[Array], exits: Buffer, totals: Stored
) -> Callable[[Expr], None]:
    """Emits the tables, and returns what emits the addition of one run's leaves to `totals`."""
    code, lanes, vectors = tile.code, tile.lanes, _vectors_at_once(tile)
    order, counts = np.concatenate(runs), _leaf_counts(op)
    by_tree = np.split(op.leaves, np.cumsum(counts)[:-1])
    padded = np.pad(np.concatenate([by_tree[tree] for tree in order]).T, [(0, 0), (0, lanes)])
    leaf_values = code.constant("leaves", padded)
    targets, trees_in = _run_tables(tile, op, runs)
    leaves_in = _ends(tile, "leaf_ends", counts[order])

    def look_up(tree: Expr, output: Expr, places: list[Expr]) -> list[Expr]:
        start, stop = leaves_in(tree)
        first = code.let("first", output * padded.shape[1] + start)
        leaves = [code.let("leaf", exits.load(at, lanes).cast(Scalar.I32)) for at in places]
        table = code.let("table", leaf_values.load(first, lanes))
        values = [code.let("value", table.permute(leaf)) for leaf in leaves]
        with code.loop("leaf", stop - start, lanes, start=lanes) as skipped:
            table = code.let("table", leaf_values.load(first + skipped, lanes))
            before = code.let("before", (skipped + (_FIRST - 1)).cast(Scalar.I32).splat(lanes))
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


def _bin(
    tile: Tile, op: ops.Trees, values: Tensor, value_of_test: Array
) -> tuple[Buffer, Array, Array]:
    """The bins; and for each test, its column of bins and the last bin that passes it.

    A column's thresholds are cut into a block per lane. A binary search by permutes finds each
    value's block, and the value is then compared with the thresholds of that block alone.
    """
    code, lanes, vectors = tile.code, tile.lanes, _vectors_at_once(tile)
    order = np.lexsort((op.thresholds, value_of_test))
    source = value_of_test[order]
    # A column with more thresholds than a byte can count gets further columns of bins.
    rank = (np.arange(len(order)) - np.searchsorted(source, source)) % (_BYTE_VALUES - 1)
    starts = np.flatnonzero(rank == 0)
    blocks = [
        np.pad(part, (0, lanes - len(part) % lanes), constant_values=np.inf).reshape(lanes, -1)
        for part in np.split(op.thresholds[order], starts[1:])
    ]
    thresholds = code.constant("thresholds", np.concatenate([block.T for block in blocks]))
    thresholds_in = _ends(tile, "threshold_ends", [block.size for block in blocks])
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
        counts = [code.let("bin", block * size + _FIRST) for block in found]
        with code.loop("test", stop - lanes, lanes, start=start) as test:
            table = code.let("table", thresholds.load(test, lanes))
            for count, block, value in zip(counts, found, inputs, strict=True):
                code.set(count, select(value <= table.permute(block), count, count + 1))
        for count, r in zip(counts, rows, strict=True):
            code.store(bins, column * tile.rows + r, count.cast(Scalar.I8))

    position = np.argsort(order)
    return bins, (np.cumsum(rank == 0) - 1)[position], rank[position]
