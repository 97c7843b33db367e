"""Models that measure how far a record is from stored points."""

from dataclasses import dataclass

import numpy as np

from vedette.graph.ops.base import (
    Array,
    Floats,
    Ints,
    Op,
    TensorType,
    require,
    require_indices,
    require_shape,
    vector,
)

MAX_NEIGHBOURS = 256
_MAX_LABELS = 1024


@dataclass(frozen=True, eq=False)
class Distance(Op):
    """For each column of `centres`, the sum over inputs of ((x - centre) * scale) squared."""

    name = "distance"
    centres: Floats
    scales: Floats

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("centres", self.centres, inputs[0].width(), None)
        require_shape("scales", self.scales, *self.centres.shape)
        return vector(self.centres.shape[1])

    def evaluate(self, *inputs: Array) -> Array:
        values = inputs[0].astype(np.float64)
        sums = [
            np.square((values - centre) * scale).sum(axis=1)
            for centre, scale in zip(self.centres.T, self.scales.T, strict=True)
        ]
        return np.stack(sums, axis=1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Minimum(Op):
    """The smallest of a record's values."""

    name = "minimum"

    def infer(self, *inputs: TensorType) -> TensorType:
        inputs[0].width()
        return vector(1)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].min(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Neighbours(Op):
    """How many of the `count` nearest points have each class. The earlier point wins a tie."""

    name = "neighbours"
    points: Floats
    labels: Ints
    count: int
    classes: int

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("points", self.points, None, inputs[0].width())
        require_shape("labels", self.labels, len(self.points))
        require(self.classes <= _MAX_LABELS, "it has too many classes")
        require_indices("labels", self.labels, self.classes)
        require(0 < self.count <= min(len(self.points), MAX_NEIGHBOURS), "count is out of range")
        return vector(self.classes)

    def evaluate(self, *inputs: Array) -> Array:
        votes = np.zeros((len(inputs[0]), self.classes), np.float32)
        for row, values in enumerate(inputs[0]):
            distances = np.square(self.points - values, dtype=np.float64).sum(axis=1)
            nearest = np.argsort(distances, kind="stable")[: self.count]
            votes[row] = np.bincount(self.labels[nearest], minlength=self.classes)
        return votes
