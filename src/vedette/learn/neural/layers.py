"""Trained dense layers as a graph, in floats or in 8-bit integers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vedette.graph import Array, Graph, GraphBuilder, ops
from vedette.graph.ops.layers import UINT8_MAX
from vedette.learn.encoding import Encoding

_INT8_MAX = 127
_MAX_INT_BIAS = 2**29


@dataclass(frozen=True, eq=False)
class Layer:
    """The first layer's inputs are the standardized numbers, then the one-hot columns."""

    weights: Array  # a row per input
    bias: Array


def to_half(values: Array) -> Array:
    """Rounded so that the file can store them in two bytes each."""
    limit = np.finfo(np.float16).max
    return np.clip(values, -limit, limit).astype(np.float16).astype(np.float64)


def float_graph(encoding: Encoding, layers: Sequence[Layer], *, halve: bool = True) -> Graph:
    """Standardizing folds into the first layer, and the one-hot product becomes a look-up."""
    rounded = to_half if halve else np.asarray
    builder, first = GraphBuilder(encoding.width), layers[0]
    numeric, table = np.split(first.weights, [encoding.numeric_width])
    weights = rounded(numeric / encoding.deviation[:, np.newaxis])
    value = builder.add(
        ops.Dense(weights, first.bias - encoding.mean @ weights, relu=len(layers) > 1),
        encoding.add_values(builder),
        *encoding.add_lookup(builder, rounded(table)),
    )
    for layer in layers[1:]:
        dense = ops.Dense(rounded(layer.weights), layer.bias, relu=layer is not layers[-1])
        value = builder.add(dense, value)
    return builder.build(builder.add(ops.Softmax(), value))


def activations(layers: Sequence[Layer], inputs: Array) -> list[Array]:
    """What each layer receives."""
    received = [inputs]
    for layer in layers[:-1]:
        received.append(np.maximum(received[-1] @ layer.weights + layer.bias, 0))
    return received


def int8_graph(encoding: Encoding, layers: Sequence[Layer], calibration: Array) -> Graph:
    """Every input and neuron has its own scale, from its range on the calibration rows, so that
    neither a small column nor a neuron that fires only for a rare class is rounded away."""
    received = activations(layers, encoding.with_one_hot(calibration))
    count, builder = encoding.numeric_width, GraphBuilder(encoding.width)
    lows = [np.zeros(values.shape[1]) for values in received]
    lows[0][:count] = received[0][:, :count].min(axis=0)
    spans = [values.max(axis=0) - low for values, low in zip(received, lows, strict=True)]
    spans[0][count:] = 1
    steps = [np.maximum(span, 1e-6) / UINT8_MAX for span in spans]

    start = encoding.mean + lows[0][:count] * encoding.deviation
    to_bytes = ops.Affine(start, 1 / (steps[0][:count] * encoding.deviation))
    value = builder.add(to_bytes, encoding.add_values(builder))
    for depth, layer in enumerate(layers):
        per_step = layer.weights * steps[depth][:, np.newaxis]
        bias = layer.bias + lows[depth] @ layer.weights
        unit = np.maximum(np.abs(per_step).max(axis=0) / _INT8_MAX, np.abs(bias) / _MAX_INT_BIAS)
        unit[unit == 0] = 1
        integers = np.rint(per_step / unit)
        # Rounding the weights shifts each sum's mean. The bias takes that back.
        usual_bytes = (received[depth].mean(axis=0) - lows[depth]) / steps[depth]
        bias = bias + usual_bytes @ (per_step - integers * unit)
        addends = []
        if depth == 0:
            integers, table = np.split(integers, [count])
            addends = encoding.add_lookup(builder, table, ops.IntLookup)
        scale = unit if layer is layers[-1] else unit / steps[depth + 1]
        dense = ops.IntDense(integers, np.rint(bias / unit), scale)
        value = builder.add(dense, builder.add(ops.Quantize(), value), *addends)
    return builder.build(builder.add(ops.Softmax(), value))


def remove_neurons(layers: Sequence[Layer], inputs: Array, share: float) -> list[Layer]:
    """Structured pruning: drop the neurons whose variation moves the next layer least."""
    result, received = list(layers), activations(layers, inputs)
    for depth in range(1, len(layers)):
        before, after, values = result[depth - 1], result[depth], received[depth]
        effect = values.std(axis=0) * np.linalg.norm(after.weights, axis=1)
        removed, kept = np.split(np.argsort(effect, kind="stable"), [int(share * len(effect))])
        carried = values[:, removed].mean(axis=0) @ after.weights[removed]
        result[depth - 1] = Layer(before.weights[:, kept], before.bias[kept])
        result[depth] = Layer(after.weights[kept], after.bias + carried)
    return result
