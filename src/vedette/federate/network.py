"""The shared network, with its weights as one vector.

Its gradient is in NumPy: a round's steps are so small that PyTorch would spend most of their time
on its own overhead, and each simulated worker seconds on importing it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vedette.graph import Array, Graph, GraphBuilder, ops, signals
from vedette.learn.encoding import Encoding
from vedette.learn.neural.layers import Layer, activations, float_graph

# The paper's convolutions. Keras pads an even kernel with one more zero on the right.
_KERNEL, _LEFT = 10, 4
_MARGINS = ((0, 0), (_LEFT, _KERNEL - 1 - _LEFT), (0, 0))


@dataclass(frozen=True, eq=False)
class Network:
    """Convolutions along the features, each with ReLU and pooling in pairs; then dense layers."""

    encoding: Encoding
    filters: tuple[int, ...]
    hidden: tuple[int, ...]
    classes: int

    @property
    def _places(self) -> int:
        """The input is padded with zeros, so that every pooling has whole pairs."""
        step = 2 ** len(self.filters)
        return step * math.ceil((self.encoding.numeric_width + self.encoding.one_hot_width) / step)

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        channels = (1, *self.filters)
        flat = self._places // 2 ** len(self.filters) * channels[-1]
        convolutions = [(before * _KERNEL, after) for before, after in pairwise(channels)]
        return [*convolutions, *pairwise((flat, *self.hidden, self.classes))]

    @property
    def size(self) -> int:
        return sum((rows + 1) * columns for rows, columns in self._shapes)

    def layers(self, weights: Array) -> list[Layer]:
        """Views of the vector."""
        ends = accumulate(((rows + 1) * columns for rows, columns in self._shapes), initial=0)
        spans = zip(pairwise(ends), self._shapes, strict=True)
        blocks = (weights[start:end].reshape(-1, shape[1]) for (start, end), shape in spans)
        return [Layer(block[:-1], block[-1]) for block in blocks]

    def initial(self, seed: int) -> Array:
        """He initialisation. A category that no site shows keeps no random weights."""
        random, weights = np.random.default_rng(seed), np.zeros(self.size, np.float32)
        first, *_, last = layers = self.layers(weights)
        for layer in layers:
            deviation = math.sqrt(2 / len(layer.weights))
            layer.weights[:] = random.normal(0, deviation, layer.weights.shape)
        last.weights[:] = 0
        if not self.filters:
            first.weights[self.encoding.numeric_width :] = 0
        return weights

    def inputs(self, features: Array) -> Array:
        values = self.encoding.with_one_hot(features).astype(np.float32)
        return np.pad(values, ((0, 0), (0, self._places - values.shape[1])))

    def _forward(
        self, layers: list[Layer], inputs: Array
    ) -> tuple[list[Array], list[Array], Array]:
        """What each layer receives, which outputs each pooling passes on, and the logits."""
        values, received, passed = inputs[:, :, np.newaxis], [], []
        for layer in layers[: len(self.filters)]:
            windows = sliding_window_view(np.pad(values, _MARGINS), _KERNEL, axis=1)
            received.append(windows.swapaxes(2, 3).reshape(-1, len(layer.weights)))
            sums = received[-1] @ layer.weights + layer.bias
            pairs = sums.reshape(len(inputs), -1, 2, len(layer.bias))
            left, right = pairs[:, :, 0], pairs[:, :, 1]
            values = np.maximum(np.maximum(left, right), 0)
            is_larger = np.stack([left >= right, left < right], 2)
            passed.append(is_larger & (values > 0)[:, :, np.newaxis])
        received += activations(layers[len(self.filters) :], values.reshape(len(inputs), -1))
        return received, passed, received[-1] @ layers[-1].weights + layers[-1].bias

    def logits(self, weights: Array, inputs: Array) -> Array:
        return self._forward(self.layers(weights), inputs)[2]

    def gradient(self, weights: Array, inputs: Array, labels: Array, offsets: Array) -> Array:
        """Of the mean cross-entropy, with `offsets` added to the logits."""
        layers, gradient = self.layers(weights), np.empty_like(weights)
        received, passed, logits = self._forward(layers, inputs)
        logits += offsets
        error = np.exp(logits - logits.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(labels)), labels] -= 1
        error /= len(labels)
        for depth, part in reversed(list(enumerate(self.layers(gradient)))):
            if depth < len(self.filters):
                pooled = error.reshape(len(labels), -1, 1, len(part.bias))
                error = (pooled * passed[depth]).reshape(-1, len(part.bias))
            np.matmul(received[depth].T, error, out=part.weights)
            error.sum(axis=0, out=part.bias)
            if not depth:
                break
            error = error @ layers[depth].weights.T
            if depth < len(self.filters):
                channels = self.filters[depth - 1]
                error = _from_windows(error.reshape(len(labels), -1, _KERNEL, channels))
            elif depth > len(self.filters):
                error *= received[depth] > 0
        return gradient

    def graph(self, weights: Array) -> Graph:
        layers, encoding = self.layers(weights), self.encoding
        if not self.filters:
            return float_graph(encoding, layers)
        builder, count = GraphBuilder(encoding.width), encoding.numeric_width
        numbers, one_hot = np.split(np.eye(count + encoding.one_hot_width, self._places), [count])
        scaled = builder.add(
            ops.Affine(encoding.mean, 1 / encoding.deviation), encoding.add_values(builder)
        )
        lookup = encoding.add_lookup(builder, one_hot)
        spread = builder.add(
            ops.Dense(numbers, np.zeros(self._places), relu=False), scaled, *lookup
        )
        value, places = signals.record(encoding.width).then(builder.build(spread)), self._places
        for layer in layers[: len(self.filters)]:
            taps = layer.weights.reshape(_KERNEL, -1, len(layer.bias)).T[:, :, np.newaxis]
            odd = np.pad(taps, ((0, 0), (0, 0), (0, 0), (1, 0)))
            ones = np.ones(len(layer.bias))
            value = value.then(ops.Conv(odd, layer.bias, ones, 0 * ones, columns=places))
            value, places = signals.maximum(value[::2], value[1::2]), places // 2
        by_place = np.arange(len(value)).reshape(-1, places).T.ravel()
        dense = (
            ops.Dense(x.weights, x.bias, relu=x is not layers[-1])
            for x in layers[len(self.filters) :]
        )
        return signals.trace(value[by_place].then(*dense, ops.Softmax()))


def _from_windows(windows: Array) -> Array:
    """Each value's sum over the windows that it is in."""
    rows, places, _, channels = windows.shape
    padded = np.zeros((rows, places + _KERNEL - 1, channels), windows.dtype)
    for tap in range(_KERNEL):
        padded[:, tap : tap + places] += windows[:, :, tap]
    return padded[:, _LEFT : _LEFT + places]
