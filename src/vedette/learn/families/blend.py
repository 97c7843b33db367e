"""Boosted trees and a small network, averaged.

They go wrong in different places, so together they name more of the attacks that training lacked.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vedette.graph import INPUT, Graph, GraphBuilder, ops
from vedette.learn.families import boosted, mlp
from vedette.learn.recipe import Fitted, Job, Recipe


def _mean(first: Graph, second: Graph) -> Graph:
    builder, classes = GraphBuilder(first.input.size), first.types[first.outputs[0]].size
    parts = [builder.inline(graph, INPUT) for graph in (first, second)]
    total = builder.add(ops.Dense(np.eye(classes), np.zeros(classes)), *parts)
    return builder.build(builder.add(ops.Normalize(), total))


def _beside(job: Job, network: Graph) -> Job:
    """The trees get the room that the network leaves."""
    return replace(job, room=lambda trees: job.room(_mean(trees, network)))


def fit(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    network = next(mlp.fit(job, replace(recipe, family="mlp")))
    trees = next(boosted.fit(_beside(job, network.graph), replace(recipe, family="boosted")))

    def refit(job: Job) -> Graph:
        assert network.refit and trees.refit
        graph = network.refit(job)
        return _mean(trees.refit(_beside(job, graph)), graph)

    sizes = f"of {trees.size} and {network.size}"
    yield Fitted(recipe, sizes, _mean(trees.graph, network.graph), refit)
