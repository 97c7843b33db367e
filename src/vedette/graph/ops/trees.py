"""Decision trees, forests and boosted ensembles, as one operation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from vedette.graph.ops.base import (
    Array,
    Flags,
    Floats,
    Ints,
    Op,
    TensorType,
    require,
    require_indices,
    require_shape,
    vector,
)
from vedette.graph.ops.encode import FLOAT32_MANTISSA_BITS

MAX_TREE_NODES = 1 << 24  # finding their links takes some 60 bytes for each


@dataclass(frozen=True)
class TreeLinks:
    """What a pre-order list implies. A split's left child is the node after it."""

    roots: Array
    right: Array  # per node; a leaf points at itself
    leaves_before: Array  # per node; for a leaf, its row in the leaf table


@dataclass(frozen=True, eq=False)
class Trees(Op):
    """`bias` plus one leaf from each tree. Tree `t` adds to the outputs from `targets[t]` on.

    `nodes` lists every tree in pre-order: 0 for a leaf, and `i + 1` for a split on test `i`.
    Such a list cannot hold a cycle, and trees share their tests. Test `i` goes left if
    `x[columns[i]] <= thresholds[i]`, or if the value is NaN and `missing_left[i]` is set.
    """

    name = "trees"
    nodes: Ints
    columns: Ints
    thresholds: Floats
    missing_left: Flags
    leaves: Floats
    targets: Ints
    bias: Floats

    @cached_property
    def links(self) -> TreeLinks:
        is_leaf = self.nodes == 0
        steps = np.where(is_leaf, -1, 1)
        height = np.cumsum(steps) - steps
        # Each whole subtree lowers the height by one. So a tree starts at each new low, and a
        # split's right child is the next node at the split's own height.
        roots = np.flatnonzero(np.diff(np.minimum.accumulate(height), prepend=1))
        by_height = np.argsort(height, kind="stable")
        following = np.empty_like(by_height)
        following[by_height] = np.roll(by_height, -1)
        right = np.where(is_leaf, np.arange(len(height)), following)
        return TreeLinks(roots, right, np.cumsum(is_leaf) - is_leaf)

    @cached_property
    def reach(self) -> float:
        """No sum is larger."""
        return float(np.abs(self.leaves).max()) * len(self.targets) + float(np.abs(self.bias).max())

    @cached_property
    def has_whole_sums(self) -> bool:
        """Whether integers give the very sums that floats would."""
        is_whole = not ((self.leaves % 1).any() or (self.bias % 1).any())
        return is_whole and self.reach < 2**FLOAT32_MANTISSA_BITS

    def levels(self) -> Iterator[Array]:
        """The nodes at each depth, from the first tree's left to the last tree's right."""
        level = self.links.roots
        while len(level):
            yield level
            splits = level[self.nodes[level] > 0]
            level = np.column_stack([splits + 1, self.links.right[splits]]).ravel()

    def is_deeper_than(self, splits: int) -> bool:
        return next(islice(self.levels(), splits + 1, None), None) is not None

    def infer(self, *inputs: TensorType) -> TensorType:
        require_indices("columns", self.columns, inputs[0].width())
        tests = len(self.columns)
        require_shape("missing_left", self.missing_left, tests)
        require_shape("thresholds", np.isnan(self.thresholds), tests)
        require(not np.isnan(self.thresholds).any(), "a threshold is NaN")
        require_shape("nodes", self.nodes, None)
        require(len(self.nodes) <= MAX_TREE_NODES, f"it has over {MAX_TREE_NODES:,} nodes")
        require_indices("nodes", self.nodes, tests + 1)
        leaves, trees = int((self.nodes == 0).sum()), len(self.links.roots)
        require(leaves - (len(self.nodes) - leaves) == trees, "the last tree is not complete")
        require_shape("leaves", self.leaves, leaves, None)
        require_shape("bias", self.bias, None)
        require_shape("targets", self.targets, trees)
        require_indices("targets", self.targets, len(self.bias) - self.leaves.shape[1] + 1)
        return vector(len(self.bias))

    def evaluate(self, *inputs: Array) -> Array:
        values, links = inputs[0], self.links
        total = np.tile(self.bias, (len(values), 1))
        for root, target in zip(links.roots, self.targets, strict=True):
            node = np.full(len(values), root)
            while (rows := np.flatnonzero(self.nodes[node])).size:
                test = self.nodes[node[rows]] - 1
                value = values[rows, self.columns[test]]
                left = (value <= self.thresholds[test]) | np.isnan(value) & self.missing_left[test]
                node[rows] = np.where(left, node[rows] + 1, links.right[node[rows]])
            reached = self.leaves[links.leaves_before[node]]
            total[:, target : target + reached.shape[1]] += reached
        return total


@dataclass(frozen=True)
class LinkedTree:
    """One tree as other libraries hold it: an entry per node, the root first, -1 for no child."""

    left: Array
    right: Array
    columns: Array
    thresholds: Array
    missing_left: Array
    values: Array  # one row per node; only the leaves' rows are used
    target: int = 0

    def pre_order(self) -> Array:
        left, right = self.left.tolist(), self.right.tolist()
        order, pending = [], [0]
        while pending:
            node = pending.pop()
            order.append(node)
            if left[node] >= 0:
                pending += (right[node], left[node])
        return np.array(order)


def float32_at_most(thresholds: Array) -> Array:
    """The largest float32 not above each threshold: `x <= t` keeps its answer for float32 x."""
    with np.errstate(over="ignore"):
        nearest = np.asarray(thresholds).astype(np.float32)
        return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def join_trees(trees: Sequence[LinkedTree], bias: Array) -> Trees:
    """One operation for a whole ensemble, with each distinct test stored once."""
    orders = [tree.pre_order() for tree in trees]

    def joined(field: str) -> Array:
        parts = zip(trees, orders, strict=True)
        return np.concatenate([getattr(tree, field)[order] for tree, order in parts])

    is_split = joined("left") >= 0
    thresholds = float32_at_most(joined("thresholds"))
    described = np.column_stack([joined("columns"), joined("missing_left"), thresholds])
    tests, test_of_split = np.unique(described[is_split], axis=0, return_inverse=True)
    nodes = np.zeros(len(is_split), np.int32)
    nodes[is_split] = test_of_split + 1
    return Trees(
        nodes=nodes,
        columns=tests[:, 0],
        missing_left=tests[:, 1],
        thresholds=tests[:, 2],
        leaves=joined("values")[~is_split],
        targets=np.array([tree.target for tree in trees]),
        bias=bias,
    )
