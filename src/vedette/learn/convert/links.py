"""From a model's margins or votes to probabilities."""

from collections.abc import Callable

import numpy as np

from vedette.graph import INPUT, Graph, GraphBuilder, ops, pipeline

# Given the number of classes, a link is the graph from one value per class to the probabilities.
Link = Callable[[int], Graph]

# Per-class scores saturate, and the libraries then predict the largest margin. This much of a
# softmax keeps that class ahead, and moves no probability by more than itself.
_TIE_BREAK = 2.0**-18
_LEAST_VOTE = 1e-20


def softmax(classes: int) -> Graph:
    return pipeline(classes, ops.Softmax())


def vote_shares(classes: int) -> Graph:
    return pipeline(classes, ops.Normalize())


def one_versus_rest(classes: int) -> Graph:
    """A sigmoid per class, scaled to sum to 1."""
    return _shares_by_margin(classes, ops.Sigmoid())


def modified_huber(classes: int) -> Graph:
    """Each margin from -1..1 to 0..1, scaled to sum to 1; equal shares if all are 0."""
    ones = np.ones(classes)
    least = _LEAST_VOTE * ones
    limit = ops.Clamp(least, least, ones)
    return _shares_by_margin(classes, ops.Affine(-ones, ones / 2), limit, ops.Normalize())


def _shares_by_margin(classes: int, *score: ops.Op) -> Graph:
    builder = GraphBuilder(classes)
    scores, order = builder.chain(INPUT, *score), builder.add(ops.Softmax(), INPUT)
    nudged = builder.add(ops.Dense(_TIE_BREAK * np.eye(classes), np.zeros(classes)), order, scores)
    return builder.build(builder.add(ops.Normalize(), nudged))
