"""The automotive paper's networks per frame, beside ONNX Runtime and LiteRT per window.

One thread each, and the same random weights. Vedette takes raw frames, one step after another. The
peers are handed each finished window of nibbles, with every layer in their own order of axes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter

from benchmarks.harness.bench import TOLERANCE, Bench, require_agreement
from benchmarks.harness.results import Row
from benchmarks.harness.timing import scoring
from benchmarks.materials.engines import ORT, Scorer, plain_onnx
from vedette.compiler import Streams
from vedette.export.flatbuffer import FlatBuffer, Tensor
from vedette.export.onnx_ops import Nodes
from vedette.graph import Array, Graph, ops
from vedette.graph.signals import concat, previous, record, trace, window

BYTES, ROWS, COLUMNS = 58, 44, 116
FRAMES = 100


@dataclass(frozen=True)
class Design:
    filters: tuple[int, ...]
    side: int
    neurons: int
    batch_norm: bool
    target: float
    timed: int  # frames in one timing, which is short enough to escape interruption


DESIGNS = {
    "Teacher": Design((32, 64), 5, 64, True, 3, 4),
    "Student": Design((16, 32), 3, 32, True, 3, 16),
    "Ultra-light": Design((4,), 3, 8, False, 8, 64),
}


@dataclass(frozen=True)
class Network:
    design: Design
    convs: list[ops.Conv]
    hidden: ops.Dense
    last: ops.Dense

    def hidden_weights(self, *axes: int) -> Array:
        """With the inputs in another order of row (0), channel (1) and column (2)."""
        shape = ROWS >> len(self.convs), self.design.filters[-1], COLUMNS >> len(self.convs), -1
        moved = self.hidden.weights.reshape(shape).transpose(*axes, 3)
        return moved.reshape(self.hidden.weights.shape)


def random_network(design: Design, seed: int) -> Network:
    random, convs, channels = np.random.default_rng(seed), [], 1

    def dense(inputs: int, outputs: int, relu: bool) -> ops.Dense:
        weights = random.normal(0, inputs**-0.5, (inputs, outputs))
        return ops.Dense(weights, random.normal(0, 0.1, outputs), relu)

    for filters in design.filters:
        spread = channels**-0.5 / design.side / (1 if convs else 4)
        weights = random.normal(0, spread, (filters, channels, design.side, design.side))
        bias, scale, shift = random.normal(0, 0.1, (3, filters))
        scale, shift = 1 + scale * design.batch_norm, shift * design.batch_norm
        convs.append(ops.Conv(weights, bias, scale, shift, COLUMNS >> len(convs)))
        channels = filters
    inputs = (ROWS >> len(convs)) * channels * (COLUMNS >> len(convs))
    return Network(
        design, convs, dense(inputs, design.neurons, True), dense(design.neurons, 1, False)
    )


def streaming_graph(network: Network) -> Graph:
    frame = record(BYTES)
    change = (frame - previous(frame, 0)) % 256
    nibbles = concat(change // 16, change % 16)[np.arange(COLUMNS).reshape(2, -1).T.ravel()]
    image = window(nibbles, ROWS)
    for conv in network.convs:
        image = image.then(conv, ops.MaxPool(len(conv.bias), conv.columns))
    return trace(image.then(network.hidden, network.last, ops.Sigmoid()))


def windows_of(frames: Array) -> Array:
    changes = np.diff(np.pad(frames, [(ROWS, 0), (0, 0)]), axis=0)
    nibbles = np.stack([changes >> 4, changes & 15], axis=2).reshape(-1, COLUMNS)
    return np.array([nibbles[first : first + ROWS] for first in range(len(frames))], np.float32)


def onnx_runtime(network: Network) -> Scorer:
    n, x = Nodes(), "input"
    for conv in network.convs:
        x = n("Relu", n("Conv", x, conv.weights, conv.bias, pads=[network.design.side // 2] * 4))
        if network.design.batch_norm:
            mean, variance = np.zeros_like(conv.bias), np.ones_like(conv.bias)
            x = n("BatchNormalization", x, conv.scale, conv.shift, mean, variance, epsilon=0.0)
        x = n("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = n("Relu", n("Gemm", n("Flatten", x), network.hidden_weights(1, 0, 2), network.hidden.bias))
    x = n("Sigmoid", n("Gemm", x, network.last.weights, network.last.bias))
    return plain_onnx(n, x, (1, 1, ROWS, COLUMNS))


def lite_runtime(network: Network) -> Scorer:
    lite, relu = FlatBuffer(), tflite.ActivationFunctionType.RELU
    x = image = lite.tensor((1, ROWS, COLUMNS, 1))

    def then(name: str, shape: tuple, options: str, *constants: Array, **settings: int) -> Tensor:
        inputs = [x, *map(lite.constant, constants)]
        return lite.operator(name, inputs, lite.tensor(shape), options, **settings)

    for depth, conv in enumerate(network.convs):
        shape, pooled = ((1, ROWS >> n, COLUMNS >> n, len(conv.bias)) for n in (depth, depth + 1))
        same = {"strideW": 1, "strideH": 1, "fusedActivationFunction": relu}
        x = then("CONV_2D", shape, "Conv2D", conv.weights.transpose(0, 2, 3, 1), conv.bias, **same)
        if network.design.batch_norm:
            x = then("MUL", shape, "Mul", conv.scale)
            x = then("ADD", shape, "Add", conv.shift)
        halving = dict.fromkeys(("strideW", "strideH", "filterWidth", "filterHeight"), 2)
        x = then("MAX_POOL_2D", pooled, "Pool2D", padding=tflite.Padding.VALID, **halving)
    hidden_weights = network.hidden_weights(0, 2, 1)
    for layer, weights in (network.hidden, hidden_weights), (network.last, network.last.weights):
        shape, fused = (1, len(layer.bias)), {"fusedActivationFunction": relu * layer.relu}
        x = then("FULLY_CONNECTED", shape, "FullyConnected", weights.T, layer.bias, **fused)
    x = then("LOGISTIC", (1, 1), "")
    content = lite.finish({"image": image}, {"score": x}, "peer", {})
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()

    def score(nibbles: Array) -> Array:
        interpreter.set_tensor(image.number, nibbles)
        interpreter.invoke()
        return interpreter.get_tensor(x.number)

    return score


def run(bench: Bench) -> Iterator[Row]:
    frames = np.random.default_rng(bench.seed).integers(0, 256, (FRAMES, BYTES), np.uint8)
    windows = windows_of(frames)
    for work, design in bench.wanted(DESIGNS):
        network, turns = random_network(design, bench.seed), []
        stream = Streams(streaming_graph(network))
        (ours,) = stream(frames)
        assert np.ptp(ours) > 100 * TOLERANCE, "the scores vary too little to be compared"
        for name, peer, images in (
            (ORT, onnx_runtime(network), windows[:, np.newaxis]),
            ("LiteRT", lite_runtime(network), windows[..., np.newaxis]),
        ):
            require_agreement(name, [peer(image[np.newaxis]) for image in images], ours)
            turns.append((name, scoring(peer, images[-design.timed :], 1)))
        timed = frames[-design.timed :]
        for count, lead in (1, None), (len(timed), design.target):
            steps, size = scoring(stream, timed, count), (count, "frames")
            yield bench.contest(work, "Python", size, steps, turns, least_lead=lead)
