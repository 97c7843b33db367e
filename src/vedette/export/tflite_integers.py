"""Int8 layers as TFLite operators.

Each is a CONV_2D, since older runtimes ignore a FULLY_CONNECTED's scale for each output. TFLite
gives no 32-bit sums, so a layer gives bytes if another layer takes them, and 16 bits otherwise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vedette.export.flatbuffer import Scaling, Tensor
from vedette.export.tflite_ops import Operators, table_rows
from vedette.graph import Array, ops
from vedette.graph.ops.layers import UINT8_MAX

_BYTES = Scaling(zero_point=-128)
_LEAST_SCALE = 2.0**-31
_INT16_MAX = 2**15 - 1


@dataclass(frozen=True)
class OneHot:
    """An `int_lookup`, as more inputs and weights for the layer that adds it."""

    values: Tensor
    table: Array


@dataclass(frozen=True)
class Layer:
    """An `int_dense`, kept until it is known what takes its result."""

    inputs: Tensor
    weights: Array
    bias: Array
    scale: Array


def _as(n: Operators, x: Tensor, dtype: str, scaling: Scaling) -> Tensor:
    return n.operator("QUANTIZE", [x], n.tensor(x.shape, dtype, scaling))


def _floats(n: Operators, x: Tensor) -> Tensor:
    return x if x.dtype == "float32" else n.operator("DEQUANTIZE", [x], n.tensor(x.shape))


def _flat(n: Operators, x: Tensor) -> Tensor:
    return x if len(x.shape) == 2 else n.reshape(_floats(n, x), 1, x.shape[-1])


def _pixel(n: Operators, x: Tensor) -> Tensor:
    return x if len(x.shape) == 4 else n.reshape(x, 1, 1, 1, x.shape[1])


def _sums(
    n: Operators, image: Tensor, kernels: Array, bias: Array, relu: bool
) -> tuple[Tensor, Array]:
    """For an image of whole numbers up to 255 in size: the sums, and the unit of each channel's."""
    reach = UINT8_MAX * np.abs(kernels, dtype=np.int64).sum(axis=(1, 2, 3)) + np.abs(bias)
    unit = np.maximum(reach / _INT16_MAX, 1)
    by_channel = Scaling(1 / unit)
    inputs = [
        _as(n, image, "int16", Scaling()),
        n.constant(kernels, by_channel),
        n.constant(bias.astype(np.int64), by_channel),
    ]
    result = n.tensor((*image.shape[:3], len(bias)), "int16", Scaling())
    return _floats(n, n.convolve(inputs, result, relu)), unit


def _kernels(layer: Layer) -> Array:
    return layer.weights.T[:, np.newaxis, np.newaxis]


def as_floats(n: Operators, layer: Layer) -> Tensor:
    pixel = _pixel(n, _floats(n, layer.inputs))
    sums, unit = _sums(n, pixel, _kernels(layer), layer.bias, relu=False)
    return n("Mul", _flat(n, sums), unit * layer.scale)


def _quantize(n: Operators, op: ops.Quantize, x: Tensor | Layer) -> Tensor:
    """Either whole floats or, straight from a layer, int8."""
    if isinstance(x, Layer) and (x.scale > 0).all():
        # Beyond these limits no byte changes, and runtimes refuse the scale or overflow.
        scale = np.clip(x.scale, _LEAST_SCALE, UINT8_MAX)
        most = UINT8_MAX * (np.abs(x.weights, dtype=np.int64).sum(axis=0) + np.ceil(1 / scale))
        pixel, by_channel = _pixel(n, x.inputs), Scaling(scale)
        inputs = [
            pixel if pixel.dtype == "int8" else _as(n, pixel, "int8", _BYTES),
            n.constant(_kernels(x), by_channel),
            n.constant(np.clip(x.bias, -most, most).astype(np.int32), by_channel),
        ]
        return n.convolve(inputs, n.tensor((1, 1, 1, len(x.bias)), "int8", _BYTES), relu=False)
    return n("Round", n.limit(as_floats(n, x) if isinstance(x, Layer) else x, 0, UINT8_MAX))


def _int_lookup(n: Operators, op: ops.IntLookup, x: Tensor) -> OneHot:
    chosen, counts = table_rows(n, op, x), np.diff([*op.first_rows, len(op.table)])
    parts = [
        n(
            "Where",
            n("Equal", n.columns(chosen, at, at + 1), first + np.arange(count)),
            UINT8_MAX,
            0,
        )
        for at, (first, count) in enumerate(zip(op.first_rows, counts, strict=True))
    ]
    return OneHot(n.concat(*parts), op.table)


def _int_dense(n: Operators, op: ops.IntDense, x: Tensor, *addends: OneHot) -> Layer:
    if addends:
        x = n.concat(_flat(n, x), *(addend.values for addend in addends))
    weights = np.vstack([op.weights, *(addend.table for addend in addends)])
    return Layer(x, weights, op.bias, op.scale)


def _int_conv(n: Operators, op: ops.IntConv, x: Tensor) -> Tensor:
    whole = n(
        "Round", n.limit(n("Mul", x, op.input_scale), -op.zero_point, UINT8_MAX - op.zero_point)
    )
    image = n.to_image(whole, op.channels, op.columns)
    sums, unit = _sums(n, image, op.weights.transpose(0, 2, 3, 1), op.bias, op.relu)
    return n.to_vector(n("Add", n("Mul", sums, unit * op.scale), op.shift))


INTEGER_MAPPINGS: dict[type[ops.Op], Any] = {
    ops.Quantize: _quantize,
    ops.IntLookup: _int_lookup,
    ops.IntDense: _int_dense,
    ops.IntConv: _int_conv,
}
