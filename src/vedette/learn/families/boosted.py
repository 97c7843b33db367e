"""Boosted trees, grown by LightGBM and stored with one byte per leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import lightgbm
import numpy as np

from vedette.console import progress
from vedette.graph import Graph, ops, pipeline
from vedette.graph.ops.trees import LinkedTree, join_trees
from vedette.learn.convert.lightgbm import lightgbm_trees
from vedette.learn.parallel import stop_if_cancelled
from vedette.learn.recipe import Fitted, Job, Recipe, class_weighted, shrink_to_fit, training_rows

_FEWEST_ROUNDS, _MAX_ROUNDS, _MAX_BINARY_ROUNDS = 20, 120, 240
_MAX_TREES = 1_200
_PATIENCE = 15
_LEAVES = 31
_LEAF_STEPS = 127
_CELLS_WORTH_ALL_CORES = 8_000_000


def _parameters(job: Job, recipe: Recipe) -> dict[str, object]:
    classes, leaves = len(job.train.classes), recipe.capacity or _LEAVES
    # In a thinned table a rare row weighs little. Limits set for whole rows would erase its class.
    row = job.train.weights.min() / job.train.weights.mean()
    return {
        "objective": "multiclass" if classes > 2 else "binary",
        "num_class": classes if classes > 2 else 1,
        "num_leaves": leaves,
        "learning_rate": 0.4 if recipe.frugal else 0.2,
        # A split costs bytes, so it has to earn them. Rare and easy classes then get small trees.
        "min_gain_to_split": (leaves**2 / 200 if recipe.frugal else 0.02) * row**0.5,
        # Fewer bins mean more tests shared between trees.
        "max_bin": 63 if recipe.frugal else 255,
        # A class of ten rows needs small leaves; these limits keep such leaves from blowing up.
        "min_data_in_leaf": 3,
        "min_sum_hessian_in_leaf": 1e-3 * row,
        "lambda_l2": row,
        "max_delta_step": 4.0,
        "feature_fraction_bynode": 0.6,
        "seed": job.seed,
        "deterministic": True,  # whatever the number of threads
        "num_threads": 0 if job.train.features.size > _CELLS_WORTH_ALL_CORES else 1,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _grow(job: Job, recipe: Recipe, rounds: int, stop_early: bool) -> tuple[list[LinkedTree], int]:
    """Every tree grown, and the number of rounds with the least validation loss."""
    data, parameters = training_rows(job, recipe), _parameters(job, recipe)
    train = lightgbm.Dataset(data.features, data.labels, weight=data.weights, params=parameters)
    booster, best, least = lightgbm.Booster(parameters, train), rounds, np.inf
    if stop_early:
        rows = job.validation
        weights = class_weighted(rows, recipe.balance, like=job.train)
        judged = train.create_valid(rows.features, rows.labels, weights, params=parameters)
        booster.add_valid(judged, "validation")
    with progress(recipe.describe(), rounds) as advance:
        for done in range(1, rounds + 1):
            stop_if_cancelled()
            booster.update()
            if stop_early and (loss := booster.eval_valid()[0][2]) < least * (1 - 1e-4):
                best, least = done, loss
            if done >= best + _PATIENCE:
                break
            advance("")
    return lightgbm_trees(booster), best


def _graph(job: Job, trees: Sequence[LinkedTree]) -> Graph:
    """Each tree's middle value goes to the bias, and its leaves become small whole numbers."""
    classes = len(job.train.classes)
    bias, centred = np.zeros(classes), []
    for tree in trees:
        leaves = tree.values[tree.left < 0]
        middle = (leaves.max() + leaves.min()) / 2
        bias[tree.target] += middle
        values = np.where(tree.left[:, np.newaxis] < 0, tree.values - middle, 0)
        centred.append(replace(tree, values=values))
    kept = [tree for tree in centred if len(tree.left) > 1] or centred[:1]
    step = max(np.abs(tree.values).max() for tree in kept) / _LEAF_STEPS or 1
    whole = [replace(tree, values=np.rint(tree.values / step)) for tree in kept]
    to_logits = ops.Affine(-bias / step, np.full(classes, step))
    return pipeline(
        len(job.train.inputs), join_trees(whole, np.zeros(classes)), to_logits, ops.Softmax()
    )


def fit(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    """The rounds that fit, up to the least validation loss; and all of them, since accuracy often
    goes on rising after that."""
    per_round = len(job.train.classes) if len(job.train.classes) > 2 else 1
    most_rounds = _MAX_BINARY_ROUNDS if per_round == 1 else _MAX_ROUNDS
    limit = max(_FEWEST_ROUNDS, min(most_rounds, _MAX_TREES // per_round))
    trees, best = _grow(job, recipe, job.epochs or limit, stop_early=True)

    def fitting(job: Job, trees: list[LinkedTree], rounds: int) -> tuple[Graph, int]:
        return shrink_to_fit(job, lambda count: _graph(job, trees[: count * per_round]), rounds)

    def fitted(rounds: int) -> Fitted:
        def refit(job: Job) -> Graph:
            return fitting(job, _grow(job, recipe, rounds, stop_early=False)[0], rounds)[0]

        size = f"{rounds} rounds" + (f" of {recipe.capacity} leaves" if recipe.capacity else "")
        return Fitted(recipe, size, _graph(job, trees[: rounds * per_round]), refit)

    grown = len(trees) // per_round
    most = fitting(job, trees, grown)[1]
    yield from map(fitted, dict.fromkeys([min(best, most), most, grown]))
