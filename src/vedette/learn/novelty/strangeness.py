"""A small detector of records unlike the benign ones it was fitted on.

Its distance is that to the nearest of a few clusters of benign rows, plus the surprise of each
category. The graph gives the logarithm of that distance: the record's strangeness.
"""

import math

import numpy as np

from vedette.graph import INPUT, Array, Graph, GraphBuilder, ops
from vedette.graph.ops.encode import UNSEEN_ROW
from vedette.learn.encoding import log_encoding
from vedette.learn.neural.layers import to_half
from vedette.learn.novelty.clusters import find_clusters
from vedette.sources import Dataset
from vedette.sources.thinning import thin

CLUSTERS = 12
_MAX_ROWS = 30_000
_ROWS_PER_CLUSTER = 50
_NARROWEST = 0.1
# The centre of a smaller cluster would give its rows away, and would make an outlier normal.
_LEAST_ROWS = 10
_SHARE_SEEN_BY_CHANCE = 0.002
# Log-odds per doubling of the distance.
_STEEPNESS = 8.0
_SURPRISE_WEIGHT = 2.0  # a squared deviation is twice a log-likelihood


def fit_strangeness(benign: Dataset, seed: int, clusters: int = CLUSTERS) -> Graph:
    sample = thin(benign, _MAX_ROWS, seed)
    encoding = log_encoding(sample, open_ended=True)
    values = encoding.values(np.where(np.isinf(sample.features), np.nan, sample.features))
    count = min(clusters, len(values) // _ROWS_PER_CLUSTER + 1)
    found = find_clusters(values, encoding.deviation, count, _NARROWEST, seed, _LEAST_ROWS)
    seen = np.bincount(
        encoding.hot_columns(benign.features).ravel(), minlength=encoding.one_hot_width
    )
    # What was never seen must stand out from what is merely rare, unless new values are common.
    if encoding.categories:
        unseen = encoding.categories.first_rows + UNSEEN_ROW
        seen[unseen] *= seen[unseen] > _SHARE_SEEN_BY_CHANCE * len(benign.labels)
    surprise = _SURPRISE_WEIGHT * np.log(len(benign.labels) / np.where(seen, seen, 1e-12))

    builder = GraphBuilder(encoding.width)
    total = builder.chain(encoding.add_values(builder), found.distance, ops.Minimum())
    if addends := encoding.add_lookup(builder, to_half(surprise[:, np.newaxis])):
        total = builder.add(ops.Dense(np.ones((1, 1)), np.zeros(1)), total, *addends)
    return builder.build(builder.add(ops.SignedLog(), total))


def with_doubt(
    classifier: Graph, strangeness: Graph, is_attack: Array, cut: float, threshold: float
) -> Graph:
    """The classifier, with a score that also passes `threshold` where strangeness passes `cut`."""
    builder = GraphBuilder.extending(classifier)
    odds = min(max(threshold, 1e-12), 0.999)
    centre = cut - math.log(odds / (1 - odds)) / _STEEPNESS
    to_log_odds = ops.Affine(np.array([centre]), np.array([_STEEPNESS]))
    share = builder.chain(builder.inline(strangeness, INPUT), to_log_odds, ops.Sigmoid())
    return builder.build(builder.add(ops.Doubt(is_attack), classifier.outputs[0], share))


def on_its_own(strangeness: Graph, cut: float) -> Graph:
    """Two classes, benign and not. The score is a half at the cut, and rises gently past it."""
    builder = GraphBuilder.extending(strangeness)
    logits = ops.Dense(np.array([[0, 1]]), np.array([0, -cut]))
    return builder.build(builder.chain(strangeness.outputs[0], logits, ops.Softmax()))
