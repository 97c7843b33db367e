"""A trained convolutional network as a graph of raw frames, in floats or in 8-bit integers."""

from collections.abc import Sequence

import numpy as np

from vedette.compiler import Kernel
from vedette.graph import Array, Graph, ops, pipeline
from vedette.graph.ops.layers import UINT8_MAX
from vedette.graph.signals import Signal, concat, fill, previous, record, trace, window
from vedette.learn.avtp.windows import COLUMNS, ROWS, Windows
from vedette.sources.avtp.layout import HEADER_BYTES

Layers = Sequence[ops.Op]  # from a window to two logits

_INT8_MAX = 127
_MAX_INT_BIAS = 2**29
_CALIBRATION_WINDOWS = 128


def _latest_window() -> Signal:
    frame = record(HEADER_BYTES)
    change = fill((frame - previous(frame)) % 256, 0)
    nibbles = concat(change // 16, change % 16)[np.arange(COLUMNS).reshape(2, -1).T.ravel()]
    return window(nibbles, ROWS)


def float_graph(layers: Layers) -> Graph:
    return trace(_latest_window().then(*layers, ops.Softmax()))


def int8_graph(layers: Layers, calibration: Windows) -> Graph:
    """Each layer's inputs share a scale, from their range in some windows. Each output has one."""
    images = calibration.sample(_CALIBRATION_WINDOWS, 0).images()
    values, signal = images.reshape(len(images), -1).astype(np.float32), _latest_window()
    for layer in layers[:-1]:
        signal = _in_integers(layer, signal, values)
        values = Kernel(pipeline(values.shape[1], layer), cached=False)(values)[0]
    return trace(signal.then(layers[-1], ops.Softmax()))


def _in_integers(layer: ops.Op, signal: Signal, inputs: Array) -> Signal:
    low, high = min(0, float(inputs.min())), max(1e-6, float(inputs.max()))
    per_unit = UINT8_MAX / (high - low)
    zero = round(-low * per_unit)
    if isinstance(layer, ops.Conv):
        weights, bias, unit = _rounded(layer.weights.T / per_unit, layer.bias)
        settings = layer.scale * unit, layer.shift, layer.columns, layer.relu, per_unit, zero
        return signal.then(ops.IntConv(weights.T, bias, *settings))
    if isinstance(layer, ops.Dense):
        weights, bias, unit = _rounded(layer.weights / per_unit, layer.bias)
        dense = ops.IntDense(weights, bias - zero * weights.sum(axis=0), unit)
        sums = (signal * per_unit + zero).then(ops.Quantize(), dense)
        return sums * (sums > 0) if layer.relu else sums
    return signal.then(layer)


def _rounded(weights: Array, bias: Array) -> tuple[Array, Array, Array]:
    """As whole numbers of a unit for each output, which is the last axis."""
    largest = np.abs(weights).reshape(-1, len(bias)).max(axis=0).astype(np.float64)
    unit = np.maximum(largest / _INT8_MAX, np.abs(bias) / _MAX_INT_BIAS * 2).clip(1e-30)
    return np.rint(weights / unit), np.rint(bias / unit), unit
