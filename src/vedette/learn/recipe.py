"""What a family is asked to train, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from vedette.compiler import Kernel
from vedette.graph import Array, Graph
from vedette.sources import Dataset

# A teacher's probability below this is not worth a copy of the row.
_SOFT_LABEL_FLOOR = 0.02
_FEWEST_ROWS_WEIGHED = 10


@dataclass(frozen=True)
class Recipe:
    family: str
    # Class weights are class sizes to the power -balance: 0 is as the data is, 1 is all equal.
    balance: float = 0
    # Leaves per tree, or neighbours; None is the family's own choice.
    capacity: int | None = None
    hidden: tuple[int, ...] = ()
    frugal: bool = False  # boosting only: spend splits as if every byte counts
    select: int | None = None  # this many features, or 0 for as many as cross-validation likes
    teacher: str | None = None
    dropout: float = 0  # networks only: the share of inputs hidden at each step of training
    prune: float = 0
    prune_neurons: float = 0
    int8: bool = False

    def describe(self, size: str = "") -> str:
        traits = {
            f"from {self.teacher}": self.teacher,
            "frugal": self.frugal,
            {0.25: "quarter ", 0.5: "half "}.get(self.balance, "") + "balanced": self.balance,
            "selected features": self.select is not None,
            f"{self.prune_neurons:.0%} fewer neurons": self.prune_neurons,
            f"{self.prune:.0%} pruned": self.prune,
            "int8": self.int8,
        }
        return ", ".join([f"{self.family} {size}".strip(), *(t for t, on in traits.items() if on)])


@dataclass(frozen=True)
class Job:
    train: Dataset
    validation: Dataset
    seed: int = 0
    epochs: int | None = None
    teacher: Callable[[Dataset], Array] | None = None  # its probabilities for these rows
    # How many times over the budget could hold this graph. Below 1, it does not fit.
    room: Callable[[Graph], float] = field(default=lambda graph: np.inf)


@dataclass(frozen=True)
class Fitted:
    recipe: Recipe
    size: str  # in the family's own terms, such as "40 rounds"
    graph: Graph
    # Trains the same model again on more rows, with nothing left to choose.
    refit: Callable[[Job], Graph] | None = None

    @property
    def name(self) -> str:
        return self.recipe.describe(self.size)


@lru_cache(maxsize=16)
def compiled(graph: Graph) -> Kernel:
    """Not for the cache on disk: most candidates are thrown away."""
    return Kernel(graph, cached=False)


def probabilities(graph: Graph, features: Array) -> Array:
    return compiled(graph)(features)[0]


def class_weighted(data: Dataset, balance: float, like: Dataset | None = None) -> Array:
    """Row weights with a mean of 1. `like` supplies the sizes.

    The types within a class are balanced too, or its commonest one would be all that is learnt.
    """
    like, classes = like or data, len(data.classes)
    kinds = np.bincount(like.kinds, like.weights, data.kinds.max() + 1)
    by_kind = np.maximum(kinds, _FEWEST_ROWS_WEIGHED) ** -balance
    sizes = np.bincount(like.labels, like.weights, classes).clip(1)
    weighed = np.bincount(like.labels, like.weights * by_kind[like.kinds], classes)
    by_class = sizes ** (1 - balance) / np.where(weighed, weighed, 1)
    weights = data.weights * by_kind[data.kinds] * by_class[data.labels]
    return weights / weights.mean()


def training_rows(job: Job, recipe: Recipe) -> Dataset:
    """With class weights. A teacher's soft labels become weighted copies of a row, one per class,
    so any learner that takes weights can be a student."""
    data = replace(job.train, weights=class_weighted(job.train, recipe.balance))
    if job.teacher is None:
        return data
    targets = (job.teacher(data) + np.eye(len(data.classes), dtype=np.float32)[data.labels]) / 2
    rows, labels = np.nonzero(targets >= _SOFT_LABEL_FLOOR)
    copies = data.rows(rows)
    return replace(copies, labels=labels, weights=copies.weights * targets[rows, labels])


def shrink_to_fit(
    job: Job, build: Callable[[int], Graph], size: int, least: int = 1
) -> tuple[Graph, int]:
    """The largest `build(size)` that the budget holds, nearly; or else the least there is."""
    while (room := job.room(graph := build(size))) < 1 and size > least:
        size = max(least, min(size - 1, int(size * room * 0.98)))
    return graph, size
