"""Nearest neighbours. The model holds training rows, rounded to a byte per feature."""

from collections.abc import Iterator

import numpy as np

from vedette.graph import Array, Graph, GraphBuilder, evaluate, ops
from vedette.learn.encoding import Encoding, log_encoding
from vedette.learn.recipe import Fitted, Job, Recipe, class_weighted, shrink_to_fit
from vedette.learn.split import duplicate_groups
from vedette.sources.thinning import lowest_ranked

_NEIGHBOURS = 5
_STEPS_PER_DEVIATION = 24  # a column spans at most 8 deviations, so it fits in a byte
_CATEGORIES_TOLD_APART = 6  # per column; the rarer ones share a point


def _to_bytes(encoding: Encoding, features: Array) -> Graph:
    """Whole numbers make every distance exact, so all back ends agree even on ties."""
    builder = GraphBuilder(encoding.width)
    scale = _STEPS_PER_DEVIATION / encoding.deviation
    low = encoding.values(features).min(axis=0)
    parts = [builder.add(ops.Affine(low, scale), encoding.add_values(builder))]
    width = encoding.numeric_width
    if encoding.categories:
        hot = encoding.hot_columns(features)
        common = [
            row
            for column in hot.T
            for row in np.argsort(-np.bincount(column), kind="stable")[:_CATEGORIES_TOLD_APART]
            if row in column
        ]
        table = np.eye(encoding.one_hot_width)[:, common] * _STEPS_PER_DEVIATION
        parts += encoding.add_lookup(builder, table)
        width += len(common)
    as_floats = ops.IntDense(np.eye(width), np.zeros(width), np.ones(width))
    return builder.build(
        builder.chain(builder.add(ops.Concat(), *parts), ops.Quantize(), as_floats)
    )


def fit(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    data, count = job.train, recipe.capacity or _NEIGHBOURS
    to_bytes = _to_bytes(log_encoding(data), data.features)
    points = evaluate(to_bytes, data.features)[0]
    # Any first part of this order is a sample by weight. Copies past `count` change no vote.
    ranks = np.random.default_rng(job.seed).exponential(1 / class_weighted(data, recipe.balance))
    useful = lowest_ranked(duplicate_groups(points), ranks, count)
    order = useful[np.argsort(ranks[useful], kind="stable")]

    def build(rows: int) -> Graph:
        builder, kept = GraphBuilder.extending(to_bytes), order[:rows]
        nearest = ops.Neighbours(
            points[kept], data.labels[kept], min(count, rows), len(data.classes)
        )
        return builder.build(builder.chain(to_bytes.outputs[0], nearest, ops.Normalize()))

    graph, rows = shrink_to_fit(job, build, len(order))
    yield Fitted(recipe, f"{count} of {rows:,} rows", graph)
