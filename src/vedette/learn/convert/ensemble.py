"""Tree ensembles as the libraries define them, and their graphs.

A graph's trees only compare a column with a threshold. Any other split, such as one on a set of
categories, gets a 0/1 column of its own: a small tree finds the interval that the value lies in,
and a look-up gives that interval's side of every such split on the column.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np

from vedette.graph import INPUT, Array, Graph, GraphBuilder, ops
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW
from vedette.graph.ops.trees import LinkedTree, float32_at_most, join_trees
from vedette.learn.convert.links import Link

Span = tuple[float, float]  # the float32 values from the first to the second, both included
NO_CHILD = -1
# No value is at most this, not even -infinity.
NEVER_LEFT = np.nan


@dataclass(frozen=True)
class SpanSplit:
    """Values inside any of the spans go one way, and other numbers the other way."""

    column: int
    spans: tuple[Span, ...]
    inside_left: bool
    missing_left: bool

    def goes_left(self, values: Array) -> Array:
        low, high = np.reshape(self.spans, (-1, 2, 1)).transpose(1, 0, 2)
        inside = ((low <= values) & (values <= high)).any(axis=0)
        return np.where(np.isnan(values), self.missing_left, inside == self.inside_left)


@dataclass(frozen=True, eq=False)
class Ensemble:
    trees: Sequence[LinkedTree]
    bias: Array  # per class
    link: Link
    # By tree and node. Such a node's own threshold is ignored.
    span_splits: Mapping[tuple[int, int], SpanSplit] = field(default_factory=dict)


def just_below(values: Array | float) -> Array:
    """The threshold that makes `x <= threshold` mean `x < value`."""
    values = np.asarray(values, np.float32)
    with np.errstate(over="ignore"):
        return np.where(values == -np.inf, NEVER_LEFT, np.nextafter(values, np.float32(-np.inf)))


def code_spans(codes: Iterable[int]) -> tuple[Span, ...]:
    """The values that are these category codes once their fraction is cut off."""
    return tuple((float(code), float(just_below(code + 1))) for code in codes)


def class_of(output: int, outputs: int) -> int:
    """A lone margin is that of the second class, against 0 for the first."""
    return 1 if outputs == 1 else output


def per_class(margins: Array) -> Array:
    """Margins, or the weights that give them, with the last axis in the order of `class_of`."""
    return np.insert(margins, 0, 0, axis=-1) if margins.shape[-1] == 1 else margins


def splits_with_missing_span(
    trees: Sequence[LinkedTree], span: Span, applies: Sequence[Array]
) -> dict[tuple[int, int], SpanSplit]:
    """The splits that need more than a threshold, if the values in `span` count as missing."""
    splits = {}
    for position, (tree, chosen) in enumerate(zip(trees, applies, strict=True)):
        limits = float32_at_most(tree.thresholds)
        already = np.where(tree.missing_left, span[1] <= limits, ~(span[0] <= limits))
        for node in np.flatnonzero(chosen & ~already & (tree.left != NO_CHILD)).tolist():
            left, limit = bool(tree.missing_left[node]), limits[node]
            side = (-np.inf, limit) if left else (-just_below(-limit), np.inf)
            spans = (span, (float(side[0]), float(side[1])))
            splits[position, node] = SpanSplit(int(tree.columns[node]), spans, left, left)
    return splits


def ensemble_graph(
    ensemble: Ensemble,
    width: int,
    on_raw_columns: Callable[[Sequence[LinkedTree]], list[LinkedTree]] = list,
) -> Graph:
    builder, trees, tested = GraphBuilder(width), on_raw_columns(ensemble.trees), INPUT
    if ensemble.span_splits:
        by_column: dict[int, list[SpanSplit]] = {}
        for split in dict.fromkeys(ensemble.span_splits.values()):
            by_column.setdefault(split.column, []).append(split)
        finders, lookups = zip(*starmap(_side_finder, enumerate(by_column.values())), strict=True)
        intervals = builder.add(_join(on_raw_columns(finders), np.zeros(len(finders))), INPUT)
        sides = [builder.add(lookup, intervals) for lookup in lookups]
        tested = builder.add(ops.Concat(), INPUT, *sides)
        in_order = (split for splits in by_column.values() for split in splits)
        side_column = {split: column for column, split in enumerate(in_order, start=width)}
        trees = [
            replace(t, columns=t.columns.copy(), thresholds=t.thresholds.copy()) for t in trees
        ]
        for (tree, node), split in ensemble.span_splits.items():
            trees[tree].columns[node], trees[tree].thresholds[node] = side_column[split], 0.5
    totals = builder.add(_join(trees, ensemble.bias), tested)
    return builder.build(builder.inline(ensemble.link(len(ensemble.bias)), totals))


def _side_finder(position: int, splits: list[SpanSplit]) -> tuple[LinkedTree, ops.Lookup]:
    """For one column's splits: the tree that numbers intervals, and the table of 1 for right."""
    low, high = np.reshape([span for split in splits for span in split.spans], (-1, 2)).T
    tops = np.unique(np.concatenate([just_below(low), high, [np.inf]]))
    # Each interval is known by its top value. NaN fails every test, so it comes last.
    tops = np.append(tops[~np.isnan(tops)], np.nan)
    goes_right = np.column_stack([~split.goes_left(tops) for split in splits])
    table = np.pad(goes_right, [(FIRST_CATEGORY_ROW, 0), (0, 0)])
    lookup = ops.Lookup(np.array([position]), np.array([len(tops)]), table)
    return _search_tree(splits[0].column, tops, position), lookup


def _search_tree(column: int, tops: Array, target: int) -> LinkedTree:
    """A balanced tree that gives the index of the first top that is not below the value."""
    ranges, left = [(0, len(tops) - 1)], []
    for first, last in ranges:
        left.append(len(ranges) if first < last else NO_CHILD)
        if first < last:
            ranges += [(first, (first + last) // 2), ((first + last) // 2 + 1, last)]
    middles, lefts = np.sum(ranges, axis=1) // 2, np.array(left)
    return LinkedTree(
        left=lefts,
        right=np.where(lefts == NO_CHILD, NO_CHILD, lefts + 1),
        columns=np.full(len(lefts), column),
        thresholds=tops[middles],
        missing_left=np.zeros(len(lefts), bool),
        values=middles[:, np.newaxis],
        target=target,
    )


def _join(trees: Sequence[LinkedTree], bias: Array) -> ops.Trees:
    return join_trees([_without_never_left(tree) for tree in trees], bias)


def _without_never_left(tree: LinkedTree) -> LinkedTree:
    """A split that sends every number right is the mirror of one at +infinity."""
    mirrored = np.isnan(tree.thresholds)
    return replace(
        tree,
        left=np.where(mirrored, tree.right, tree.left),
        right=np.where(mirrored, tree.left, tree.right),
        thresholds=np.where(mirrored, np.inf, tree.thresholds),
        missing_left=tree.missing_left != mirrored,
    )
