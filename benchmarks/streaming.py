"""Times the automotive paper's networks per frame, beside ONNX Runtime and LiteRT per window.

    python benchmarks/streaming.py

One thread each, and the same random weights. Vedette takes raw frames, one step after another. The
peers are handed each finished window of nibbles, with every layer in their own order of axes. The
scores are compared before anything is timed.
"""

import sys
from dataclasses import dataclass

import flatbuffers
import numpy as np
import onnxruntime
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper
from stopwatch import Scorer, least_ns

from vedette.compiler import Streams, host
from vedette.export.onnx_ops import Nodes
from vedette.graph import Array, Graph, ops
from vedette.graph.signals import concat, previous, record, trace, window

BYTES, ROWS, COLUMNS = 58, 44, 116
FRAMES = 100
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Design:
    name: str
    filters: tuple[int, ...]
    side: int
    neurons: int
    batch_norm: bool
    target: float
    timed: int  # frames in one timing, which is short enough to escape interruption


DESIGNS = (
    Design("teacher", (32, 64), 5, 64, True, 3, 4),
    Design("student", (16, 32), 3, 32, True, 3, 16),
    Design("ultra-light", (4,), 3, 8, False, 8, 64),
)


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


def random_network(design: Design) -> Network:
    random, convs, channels = np.random.default_rng(0), [], 1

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


def windows_of(frames: Array) -> list[Array]:
    changes = np.diff(np.pad(frames, [(ROWS, 0), (0, 0)]), axis=0)
    nibbles = np.stack([changes >> 4, changes & 15], axis=2).reshape(-1, COLUMNS)
    return [nibbles[first : first + ROWS].astype(np.float32) for first in range(len(frames))]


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
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("input", (1, 1, ROWS, COLUMNS)), (x, (1, 1)))
    )
    graph = helper.make_graph(n.nodes, "peer", inputs, outputs, n.constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda image: session.run(None, {"input": image[np.newaxis, np.newaxis]})[0]


class AlignedBuilder(flatbuffers.Builder):
    def CreateNumpyVector(self, x: Array) -> int:
        self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)


class LiteModel:
    """A chain of operators, each reading the result of the one before."""

    def __init__(self, *shape: int) -> None:
        self.graph = tflite.SubGraphT(tensors=[], operators=[], inputs=[0], outputs=[0])
        self.model = tflite.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[tflite.BufferT()]
        )
        self._tensor(shape)

    def _tensor(self, shape: tuple[int, ...], data: Array | None = None) -> int:
        if data is not None:
            self.model.buffers.append(tflite.BufferT(data=data.ravel().view(np.uint8)))
        buffer = 0 if data is None else len(self.model.buffers) - 1
        self.graph.tensors.append(tflite.TensorT(shape=list(shape), buffer=buffer))
        return len(self.graph.tensors) - 1

    def add(self, name: str, shape: tuple[int, ...], options: object, *constants: Array) -> None:
        code = getattr(tflite.BuiltinOperator, name)
        kind = type(options).__name__.removesuffix("T") if options else "NONE"
        operator = tflite.OperatorT(
            opcodeIndex=len(self.model.operatorCodes),
            inputs=[
                *self.graph.outputs,
                *(self._tensor(array.shape, array) for array in constants),
            ],
            outputs=[self._tensor(shape)],
            builtinOptionsType=getattr(tflite.BuiltinOptions, kind),
            builtinOptions=options,
        )
        self.model.operatorCodes.append(
            tflite.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)
        )
        self.graph.operators.append(operator)
        self.graph.outputs = operator.outputs

    def to_bytes(self) -> bytes:
        builder = AlignedBuilder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def lite_runtime(network: Network) -> Scorer:
    lite, relu = LiteModel(1, ROWS, COLUMNS, 1), tflite.ActivationFunctionType.RELU
    for depth, conv in enumerate(network.convs):
        shape, pooled = ((1, ROWS >> n, COLUMNS >> n, len(conv.bias)) for n in (depth, depth + 1))
        same = tflite.Conv2DOptionsT(strideW=1, strideH=1, fusedActivationFunction=relu)
        lite.add("CONV_2D", shape, same, conv.weights.transpose(0, 2, 3, 1), conv.bias)
        if network.design.batch_norm:
            lite.add("MUL", shape, tflite.MulOptionsT(), conv.scale)
            lite.add("ADD", shape, tflite.AddOptionsT(), conv.shift)
        halving = tflite.Pool2DOptionsT(tflite.Padding.VALID, 2, 2, 2, 2)
        lite.add("MAX_POOL_2D", pooled, halving)
    for layer, weights in (
        (network.hidden, network.hidden_weights(0, 2, 1)),
        (network.last, network.last.weights),
    ):
        options = tflite.FullyConnectedOptionsT(fusedActivationFunction=relu * layer.relu)
        lite.add("FULLY_CONNECTED", (1, len(layer.bias)), options, weights.T, layer.bias)
    lite.add("LOGISTIC", (1, 1), None)
    interpreter = Interpreter(model_content=lite.to_bytes(), num_threads=1)
    interpreter.allocate_tensors()

    def score(image: Array) -> Array:
        interpreter.set_tensor(0, image[np.newaxis, ..., np.newaxis])
        interpreter.invoke()
        return interpreter.get_tensor(lite.graph.outputs[0])

    return score


def compare(design: Design) -> bool:
    network = random_network(design)
    frames = np.random.default_rng(1).integers(0, 256, (FRAMES, BYTES), np.uint8)
    stream, windows = Streams(streaming_graph(network)), windows_of(frames)
    peers = onnx_runtime(network), lite_runtime(network)
    (ours,) = stream(frames)
    error = max(np.abs(np.concatenate(list(map(peer, windows))) - ours).max() for peer in peers)
    if not error <= TOLERANCE < np.ptp(ours) / 100:
        sys.exit(f"{design.name}: scores differ by {error:.2g}, over a range of {np.ptp(ours):.2g}")
    frames, windows = frames[-design.timed :], windows[-design.timed :]
    jobs = [
        (stream, [frames]),
        (stream, np.split(frames, len(frames))),
        *((peer, windows) for peer in peers),
    ]
    times_ns = least_ns([lambda job=job: list(map(*job)) for job in jobs])
    step, call, *theirs = np.divide(times_ns, len(frames) * 1000)
    ratio = min(theirs) / step
    print(
        f"| {design.name} | {step:.1f} | {call:.1f} | {theirs[0]:.1f} | {theirs[1]:.1f} "
        f"| {ratio:.1f}x | {min(theirs) / call:.1f}x | {design.target}x | {error:.0e} |"
    )
    return ratio >= design.target


if __name__ == "__main__":
    print(f"Microseconds, on {host().unit}. A call is one frame in a Python call of its own.\n")
    print("| Network | Step | Call | ONNX Runtime | LiteRT | Ratio | Per call | Target | Error |")
    print("|---|" + "--:|" * 8)
    sys.exit(0 if all(list(map(compare, DESIGNS))) else "A target is missed.")
