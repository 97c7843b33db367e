"""Layers of networks and linear models, in float and in integers."""

from dataclasses import dataclass

import numpy as np

from vedette.graph.ops.base import (
    Array,
    Floats,
    Int8s,
    Ints,
    Op,
    TensorType,
    require,
    require_shape,
    vector,
)

UINT8_MAX = 255
# Below this, exp() is taken as exp(EXP_FLOOR): no back end then meets a slow subnormal number.
EXP_FLOOR = -80.0


def require_no_overflow(weights: Array, bias: Array) -> None:
    reach = UINT8_MAX * np.abs(weights, dtype=np.int64).sum(axis=0)
    require((reach + np.abs(bias, dtype=np.int64) < 2**30).all(), "a sum could overflow")


@dataclass(frozen=True, eq=False)
class Dense(Op):
    """x @ weights + bias, plus the second input if there is one, then ReLU if asked."""

    name = "dense"
    arity = range(1, 3)
    weights: Floats
    bias: Floats
    relu: bool = False

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("weights", self.weights, inputs[0].width(), None)
        result = vector(self.weights.shape[1])
        require_shape("bias", self.bias, result.size)
        require(all(addend == result for addend in inputs[1:]), "the addend has the wrong type")
        return result

    def evaluate(self, *inputs: Array) -> Array:
        total = inputs[0].astype(np.float64) @ self.weights + self.bias + sum(inputs[1:])
        return (np.where(total > 0, total, 0) if self.relu else total).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Sigmoid(Op):
    name = "sigmoid"

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(inputs[0].width())

    def evaluate(self, *inputs: Array) -> Array:
        limited = np.fmin(np.fmax(inputs[0].astype(np.float64), EXP_FLOOR), -EXP_FLOOR)
        return (1 / (1 + np.exp(-limited))).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Quantize(Op):
    """Limit to 0..255 and round to the nearest integer, ties to even. NaN gives 0."""

    name = "quantize"

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(inputs[0].width(), "uint8")

    def evaluate(self, *inputs: Array) -> Array:
        return np.rint(np.fmin(np.fmax(inputs[0], 0), UINT8_MAX)).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class IntDense(Op):
    """uint8 inputs times int8 weights, summed exactly with an int32 bias and addend, then scaled.

    A `Quantize` after it is also its ReLU.
    """

    name = "int_dense"
    arity = range(1, 3)
    weights: Int8s
    bias: Ints
    scale: Floats

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("weights", self.weights, inputs[0].width("uint8"), None)
        width = self.weights.shape[1]
        require_shape("bias", self.bias, width)
        require_shape("scale", self.scale, width)
        require(
            all(addend == vector(width, "int32") for addend in inputs[1:]),
            "the addend has the wrong type",
        )
        require_no_overflow(self.weights, self.bias)
        return vector(width)

    def evaluate(self, *inputs: Array) -> Array:
        # float64 holds these sums exactly, and has a fast matrix product.
        total = inputs[0].astype(np.float64) @ self.weights + self.bias + sum(inputs[1:])
        return total.astype(np.float32) * self.scale
