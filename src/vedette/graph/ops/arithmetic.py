"""Element-wise operations. Each is one float32 step, so every back end gives the same numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vedette.graph.ops.base import FLOAT32_MAX, Array, Floats, Op, TensorType, require, vector


@dataclass(frozen=True, eq=False)
class Constant(Op):
    """The same values for every record. They may be NaN or infinite."""

    name = "constant"
    arity = range(1)
    values: Floats

    def infer(self, *inputs: TensorType) -> TensorType:
        require(self.values.ndim == 1 and self.values.size, "values has the wrong shape")
        return vector(len(self.values))

    def evaluate(self, *inputs: Array) -> Array:
        return self.values[np.newaxis] + 0  # a file does not keep the sign of a zero


@dataclass(frozen=True, eq=False)
class Number(Op):
    """One finite constant. It needs no tensor, so it takes a third of the room in a file."""

    name = "number"
    arity = range(1)
    value: float

    def infer(self, *inputs: TensorType) -> TensorType:
        require(abs(self.value) <= FLOAT32_MAX, "the number is not finite")
        return vector(1)

    def evaluate(self, *inputs: Array) -> Array:
        return np.full((1, 1), self.value, np.float32)


class ElementWise(Op):
    """Its inputs have one length, except that a single value stands for as many as are needed."""

    apply: ClassVar[Callable[..., Array]]

    def infer(self, *inputs: TensorType) -> TensorType:
        widths = {operand.width() for operand in inputs}
        require(len(widths - {1}) <= 1, "the vectors differ in length")
        return vector(max(widths))

    def evaluate(self, *inputs: Array) -> Array:
        return self.apply(*inputs).astype(np.float32, copy=False)


class _Binary(ElementWise):
    arity = range(2, 3)


class Add(_Binary):
    name = "add"
    apply = staticmethod(np.add)


class Subtract(_Binary):
    name = "subtract"
    apply = staticmethod(np.subtract)


class Multiply(_Binary):
    name = "multiply"
    apply = staticmethod(np.multiply)


class Divide(_Binary):
    name = "divide"
    apply = staticmethod(np.divide)


class Modulo(_Binary):
    """x - floor(x / y) * y. It is exact for whole numbers below 2**23."""

    name = "modulo"

    def apply(self, x: Array, y: Array) -> Array:
        return x - Floor().apply(x / y) * y


class Min(_Binary):
    """NaN if either is."""

    name = "min"

    def apply(self, x: Array, y: Array) -> Array:
        return np.where((x < y) | np.isnan(x), x, y)


class Max(_Binary):
    """NaN if either is."""

    name = "max"

    def apply(self, x: Array, y: Array) -> Array:
        return np.where((x > y) | np.isnan(x), x, y)


class Less(_Binary):
    """1 or 0. Like the other comparisons, it gives 0 if either side is NaN."""

    name = "less"
    apply = staticmethod(np.less)


class LessEqual(_Binary):
    name = "less_equal"
    apply = staticmethod(np.less_equal)


class Equal(_Binary):
    name = "equal"
    apply = staticmethod(np.equal)


class IsNan(ElementWise):
    name = "is_nan"
    apply = staticmethod(np.isnan)


class Abs(ElementWise):
    name = "abs"
    apply = staticmethod(np.abs)


class Sqrt(ElementWise):
    name = "sqrt"
    apply = staticmethod(np.sqrt)


class Floor(ElementWise):
    name = "floor"

    def apply(self, x: Array) -> Array:
        return np.floor(x) + 0  # by way of an integer, which has no negative zero


class Select(ElementWise):
    """The second input where the first is above zero, and the third elsewhere."""

    name = "select"
    arity = range(3, 4)

    def apply(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition > 0, x, y)


class Sum(Op):
    """A record's values, added from first to last."""

    name = "sum"

    def infer(self, *inputs: TensorType) -> TensorType:
        inputs[0].width()
        return vector(1)

    def evaluate(self, *inputs: Array) -> Array:
        return np.cumsum(inputs[0], axis=1)[:, -1:] + 0
