"""Convolution and pooling. An image is a flat vector, by row, then channel, then column.

In that order a row is one piece, so a window of records is an image with a row for each.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vedette.graph.ops.base import (
    FLOAT32_MAX,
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
from vedette.graph.ops.layers import UINT8_MAX, Quantize, require_no_overflow

_MAX_KERNEL_SIDE = 15
_MAX_MULTIPLY_ADDS = 1 << 32


def _rows_of(image: TensorType, channels: int, columns: int) -> int:
    require(channels > 0 and columns > 0, "the image has no channels or no columns")
    rows, rest = divmod(image.width(), channels * columns)
    require(not rest, "the input is not whole rows of the image")
    return rows


@dataclass(frozen=True, eq=False)
class Conv(Op):
    """Convolution with stride 1 and zero padding that keeps the size, plus `bias`.

    Then come ReLU if asked, times `scale`, plus `shift`: a batch norm after ReLU cannot be folded
    into either neighbour. `weights` are by output channel, input channel, row and column.
    """

    name = "conv"
    weights: Floats
    bias: Floats
    scale: Floats
    shift: Floats
    columns: int
    relu: bool = True

    @property
    def channels(self) -> int:
        return self.weights.shape[1]

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("weights", self.weights, None, None, None, None)
        outputs, _, *sides = self.weights.shape
        require(
            all(side % 2 and side <= _MAX_KERNEL_SIDE for side in sides),
            f"a kernel's sides must be odd, and at most {_MAX_KERNEL_SIDE}",
        )
        for name in ("bias", "scale", "shift"):
            require_shape(name, getattr(self, name), outputs)
        pixels = _rows_of(inputs[0], self.channels, self.columns) * self.columns
        require(pixels * self.weights.size <= _MAX_MULTIPLY_ADDS, "it needs too much arithmetic")
        return vector(pixels * outputs)

    def sums(self, x: Array) -> Array:
        """Of the products alone, by record, row, output and column."""
        images = x.reshape(
            -1, x.shape[1] // self.channels // self.columns, self.channels, self.columns
        )
        _, _, height, width = self.weights.shape
        margins = [(0, 0), (height // 2,) * 2, (0, 0), (width // 2,) * 2]
        padded, rows = np.pad(images.astype(np.float64), margins), images.shape[1]
        total = np.zeros((len(images), rows, len(self.bias), self.columns))
        for down in range(height):
            patches = sliding_window_view(padded[:, down : down + rows], self.columns, axis=3)
            taps = self.weights[:, :, down].reshape(len(self.bias), -1)
            total += taps.astype(np.float64) @ patches.reshape(
                *images.shape[:2], taps.shape[1], self.columns
            )
        return total

    def activated(self, sums: Array) -> Array:
        total = sums + self.bias[:, np.newaxis]
        active = (np.where(total > 0, total, 0) if self.relu else total).astype(np.float32)
        result = active * self.scale[:, np.newaxis] + self.shift[:, np.newaxis]
        return result.reshape(len(sums), math.prod(sums.shape[1:]))

    def evaluate(self, *inputs: Array) -> Array:
        return self.activated(self.sums(inputs[0]))


@dataclass(frozen=True, eq=False)
class IntConv(Conv):
    """The same with exact sums, on inputs that are first rounded to bytes.

    A byte is `x * input_scale` rounded, plus `zero_point`, limited to 0..255. NaN gives 0. The sums
    are of bytes less `zero_point`.
    """

    name = "int_conv"
    weights: Int8s
    bias: Ints
    input_scale: float = 1.0
    zero_point: int = 0

    def infer(self, *inputs: TensorType) -> TensorType:
        result = super().infer(*inputs)
        require(0 < self.input_scale <= FLOAT32_MAX, "input_scale is out of range")
        require(0 <= self.zero_point <= UINT8_MAX, "zero_point is not a byte")
        require_no_overflow(self.weights.reshape(len(self.bias), -1).T, self.bias)
        return result

    def sums(self, x: Array) -> Array:
        rounded = np.rint(x * np.float32(self.input_scale))
        as_bytes = Quantize().evaluate(rounded + self.zero_point)
        return super().sums(as_bytes.astype(np.float32) - self.zero_point)


@dataclass(frozen=True, eq=False)
class MaxPool(Op):
    """The largest of each 2 x 2 pixels. An odd last row or column is dropped."""

    name = "max_pool"
    channels: int
    columns: int

    def infer(self, *inputs: TensorType) -> TensorType:
        rows = _rows_of(inputs[0], self.channels, self.columns)
        require(rows > 1 and self.columns > 1, "the image is smaller than 2 x 2")
        return vector(rows // 2 * self.channels * (self.columns // 2))

    def evaluate(self, *inputs: Array) -> Array:
        count, rows = len(inputs[0]), inputs[0].shape[1] // self.channels // self.columns
        images = inputs[0].reshape(count, rows, self.channels, self.columns)
        tall = np.maximum(images[:, :-1:2], images[:, 1::2])
        pooled = np.maximum(tall[..., :-1:2], tall[..., 1::2])
        return pooled.reshape(count, math.prod(pooled.shape[1:]))
