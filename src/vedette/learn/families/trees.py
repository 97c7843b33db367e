"""A decision tree, and a random forest, grown by scikit-learn."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from vedette.graph import Array, Graph, ops, pipeline
from vedette.graph.ops.trees import LinkedTree, join_trees
from vedette.learn.convert.sklearn import linked_tree
from vedette.learn.recipe import Fitted, Job, Recipe, shrink_to_fit, training_rows

FOREST_TREES = 100
_VOTES_PER_LEAF = 255  # so that a class's share takes a byte
_LARGEST = 1e30
_FEWEST_FOREST_LEAVES = 64
_ROWS_OF_DOUBT = 0.5
_SMALLER_TREE, _FEWEST_LEAVES = 6, 8


def _finite(features: Array) -> Array:
    """scikit-learn refuses infinity. Limiting keeps the order, which is all a tree uses."""
    return np.clip(features, -_LARGEST, _LARGEST)


def _graph(job: Job, model: Any) -> Graph:
    classes, is_forest = len(job.train.classes), hasattr(model, "estimators_")

    def linked(tree: Any) -> LinkedTree:
        votes = np.zeros((tree.node_count, classes))
        shares = tree.value[:, 0]
        if not is_forest:
            # Alone, a tree must be less sure of its small leaves, or no threshold can part them.
            rows = tree.n_node_samples[:, np.newaxis]
            shares = (shares * rows + _ROWS_OF_DOUBT / shares.shape[1]) / (rows + _ROWS_OF_DOUBT)
        votes[:, model.classes_] = np.rint(shares * _VOTES_PER_LEAF)
        silent = np.flatnonzero(votes.sum(axis=1) == 0)  # every share was rounded away
        votes[silent, model.classes_[shares[silent].argmax(axis=1)]] = 1
        return linked_tree(tree, votes)

    trees = [linked(member.tree_) for member in getattr(model, "estimators_", [model])]
    return pipeline(len(job.train.inputs), join_trees(trees, np.zeros(classes)), ops.Normalize())


def _fit(job: Job, recipe: Recipe, make: Callable[[int], Any], leaves: int) -> tuple[Graph, int]:
    data = training_rows(job, recipe)
    features = _finite(data.features)

    def build(leaves: int) -> Graph:
        return _graph(job, make(leaves).fit(features, data.labels, data.weights))

    # A tree may stop short of its allowance; shrinking starts from what it really has.
    graph = build(leaves)
    grown = sum(len(node.op.leaves) for node in graph.nodes if isinstance(node.op, ops.Trees))
    if (room := job.room(graph)) >= 1:
        return graph, grown
    return shrink_to_fit(job, build, max(2, int(grown * room * 0.95)), least=2)


def fit_tree(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    def make(leaves: int) -> Any:
        return DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=leaves, random_state=job.seed
        )

    def fitted(graph: Graph, leaves: int) -> Fitted:
        def refit(job: Job) -> Graph:
            return _fit(job, recipe, make, max(2, leaves))[0]

        return Fitted(recipe, f"{leaves:,} leaves", graph, refit)

    graph, leaves = _fit(job, recipe, make, recipe.capacity or max(2, len(job.train.labels)))
    yield fitted(graph, leaves)
    if (fewer := leaves // _SMALLER_TREE) >= _FEWEST_LEAVES:
        yield fitted(*_fit(job, recipe, make, fewer))


def fit_forest(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    def make(leaves: int) -> Any:
        trees = FOREST_TREES
        if leaves != allowance:  # a small budget is better spent on fewer trees than on stumps
            trees = int(np.clip(np.sqrt(leaves / _FEWEST_FOREST_LEAVES), 1, FOREST_TREES))
        return RandomForestClassifier(
            trees, max_leaf_nodes=max(2, leaves // trees), random_state=job.seed, n_jobs=-1
        )

    allowance = FOREST_TREES * (recipe.capacity or len(job.train.labels))
    graph, leaves = _fit(job, recipe, make, allowance)
    yield Fitted(recipe, f"{leaves:,} leaves", graph)
