"""Dense networks: KD-IDS's teacher and students, with logarithmic inputs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vedette.learn.encoding import log_encoding
from vedette.learn.neural.layers import Layer, float_graph, int8_graph, remove_neurons
from vedette.learn.neural.network import Examples, Schedule, fit_network, initial_layers
from vedette.learn.recipe import Fitted, Job, Recipe, class_weighted
from vedette.sources import Dataset
from vedette.sources.thinning import thin

_CALIBRATION_ROWS = 20_000
# Steps, not epochs, so that a small table trains for long enough and a large one not too long.
_STEPS = 5_000
_STEPS_FOR_WIDE_NETWORKS = 2_500
_WIDE_WEIGHTS = 30_000


def _schedule(job: Job, layers: list[Layer]) -> Schedule:
    rows, is_wide = len(job.train.labels), sum(x.weights.size for x in layers) > _WIDE_WEIGHTS
    batch_rows = min(512, max(32, rows // 32))
    steps = _STEPS_FOR_WIDE_NETWORKS if is_wide else _STEPS
    epochs = job.epochs or min(60, math.ceil(steps * batch_rows / rows))
    return Schedule(epochs, batch_rows, 4e-3 if is_wide else 1e-2, patience=max(3, epochs // 3))


def _shape(layers: list[Layer]) -> str:
    return "-".join(str(len(layer.bias)) for layer in layers[:-1])


def _train(job: Job, recipe: Recipe, stops: Sequence[float] = ()) -> Fitted:
    """`stops` says where each phase stopped before, if the validation rows are now trained on."""
    encoding, stopped = log_encoding(job.train), list[float]()
    calibration = thin(job.train, _CALIBRATION_ROWS).features

    def examples(data: Dataset) -> Examples:
        weights = class_weighted(data, recipe.balance, like=job.train)
        soft_labels = job.teacher(data) if job.teacher else None
        return Examples(data.features, data.labels, weights, soft_labels)

    def trained(layers: list[Layer], sparsity: float = 0) -> list[Layer]:
        schedule = replace(_schedule(job, layers), sparsity=sparsity, dropout=recipe.dropout)
        schedule = replace(schedule, stop_at=stops[len(stopped)] if stops else None)
        name = recipe.describe(_shape(layers))
        layers, stop = fit_network(name, encoding, layers, train, validation, schedule, job.seed)
        stopped.append(stop)
        return layers

    train, validation = examples(job.train), examples(job.validation)
    inputs = encoding.numeric_width + encoding.one_hot_width
    layers = trained(initial_layers([inputs, *recipe.hidden, len(job.train.classes)], job.seed))
    if recipe.prune_neurons:
        layers = remove_neurons(layers, encoding.with_one_hot(calibration), recipe.prune_neurons)
    if recipe.prune_neurons or recipe.prune:
        layers = trained(layers, recipe.prune)
    graph = (
        int8_graph(encoding, layers, calibration) if recipe.int8 else float_graph(encoding, layers)
    )
    return Fitted(recipe, _shape(layers), graph, lambda job: _train(job, recipe, stopped).graph)


def fit(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    yield _train(job, recipe)
