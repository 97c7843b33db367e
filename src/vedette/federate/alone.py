"""What a site can train with no federation."""

from dataclasses import replace

import numpy as np

from vedette.graph import Array, Detector, Graph
from vedette.learn.assemble import finished_size
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.families import FAMILIES
from vedette.learn.recipe import Job, Recipe
from vedette.learn.split import duplicate_groups, held_out
from vedette.sources import Dataset

# The family that `vedette train` most often chooses.
TREES = Recipe("boosted")
_SIZE_BYTES = 32 * 1024
_STOPPING_SHARE = 0.15

Stopping = tuple[Array, Array]  # masks of the rows to learn from, and of those to stop by


def stopping_split(train: Dataset, seed: int) -> Stopping:
    """With too few rows to part them, all do both."""
    stops = held_out(train.kinds, duplicate_groups(train.features), _STOPPING_SHARE, seed)
    if stops.any() and not stops.all():
        return ~stops, stops
    return np.ones_like(stops), np.ones_like(stops)


def train_alone(train: Dataset, seed: int, recipe: Recipe) -> Detector:
    return trial_and_final(train, stopping_split(train, seed), seed, recipe)[1]


def trial_and_final(
    train: Dataset, parts: Stopping, seed: int, recipe: Recipe = TREES
) -> tuple[Graph, Detector]:
    """A model that has not learnt from the stopping rows, and the same trained on all rows."""

    def detector(graph: Graph) -> Detector:
        return Detector(graph, train.inputs, train.classes, train.benign, EVEN_ODDS)

    def room(graph: Graph) -> float:
        return _SIZE_BYTES / finished_size(detector(graph))

    learning, stopping = (train.rows(part) for part in parts)
    job = Job(learning, stopping, seed, room=room)
    fitted = next(FAMILIES[recipe.family].load()(job, recipe))
    final = fitted.refit(replace(job, train=train)) if fitted.refit else fitted.graph
    return fitted.graph, detector(final)
