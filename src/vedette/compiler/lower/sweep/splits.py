"""The order in which trees are swept, and the tables of their splits.

A *run* is trees with one target, whose leaves are summed in registers. A *team* is trees that are
swept side by side.
"""

from collections.abc import Callable

import numpy as np

from vedette.compiler.loops import Buffer, Expr, index
from vedette.compiler.lower.tile import Tile
from vedette.graph import Array, ops

BYTE_VALUES = 256
# Bins and leaves count from here, since most CPUs can compare only signed bytes.
FIRST_BYTE = -128
# Each split waits for the one before it, so one sweep alone leaves the CPU half idle.
SWEEPS_AT_ONCE = 2
TREES_PER_RUN = 24  # so that a run's exits fit in the level 1 cache
_MAX_BIN_COLUMNS = 1024

Span = Callable[[Expr], tuple[Expr, Expr]]


def leaf_counts(op: ops.Trees) -> Array:
    return np.diff(op.links.leaves_before[op.links.roots], append=len(op.leaves))


def can_sweep(op: ops.Trees) -> bool:
    few_tests = len(op.columns) < _MAX_BIN_COLUMNS * BYTE_VALUES
    return few_tests and 1 < leaf_counts(op).max() <= BYTE_VALUES


def runs_of(op: ops.Trees) -> list[Array]:
    """Each output must get its trees in their own order, to round as it does in a walk."""
    one_output_each = op.leaves.shape[1] == 1
    order = np.argsort(op.targets * one_output_each, kind="stable")
    alike = np.split(order, np.flatnonzero(np.diff(op.targets[order])) + 1)
    return [run for trees in alike for run in pieces(trees, TREES_PER_RUN)]


def pieces(trees: Array, size: int) -> list[Array]:
    return np.split(trees, range(size, len(trees), size))


def spans(tile: Tile, name: str, lengths: list[int] | Array) -> Span:
    """For items that lie one after another, where each starts and stops."""
    ends = tile.code.indices(name, np.cumsum([0, *lengths]))
    return lambda item: (
        tile.code.let("start", index(ends.load(item))),
        tile.code.let("stop", index(ends.load(item + 1))),
    )


def run_tables(tile: Tile, op: ops.Trees, runs: list[Array]) -> tuple[Buffer, Span]:
    targets = tile.code.indices("targets", op.targets[[run[0] for run in runs]])
    return targets, spans(tile, "tree_ends", [len(run) for run in runs])


class Turns:
    """Tables of splits, in which the trees of a team take turns: a step is one split of each."""

    def __init__(self, tile: Tile, op: ops.Trees, teams: list[Array], size: int) -> None:
        links, split_counts = op.links, leaf_counts(op) - 1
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
        last_leaf = BYTE_VALUES - 1
        under = self._table(links.leaves_before[splits] - first_leaf, last_leaf)
        self.under = signed_bytes(tile, "first_leaves", under)
        self.right = signed_bytes(tile, "right_leaves", self._table(right_leaves, last_leaf))
        self.steps_in = spans(tile, "step_ends", steps)

    def of_tests(self, per_test: Array) -> Array:
        return self._table(per_test[self._tests], idle=0)

    def _table(self, per_split: Array, idle: int) -> Array:
        table = np.full(self._length, idle, per_split.dtype)
        table[self._places] = per_split
        return table


def signed_bytes(tile: Tile, name: str, values: Array) -> Buffer:
    return tile.code.constant(name, (values + FIRST_BYTE).astype(np.int8))
