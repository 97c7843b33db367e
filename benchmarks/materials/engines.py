"""ONNX Runtime and compiled C, as functions from rows to answers, on one thread."""

import ctypes
import hashlib
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, helper

import vedette
from benchmarks.harness.bench import Bench
from vedette.export.c import to_c
from vedette.export.onnx_ops import Nodes
from vedette.graph import Array

Scorer = Callable[[Array], Array]
Sources = dict[str, bytes]

ORT = "ONNX Runtime"
C_FLAGS = ["-O2"], ["-O3", "-march=native"]
ENTRY = "int model_predict(const float *input, float *probabilities, float *score)"
_LOOP = f"""{ENTRY};
void run(long count, long width, const float *rows, int *classes)
{{
    float probabilities[16], score;
    for (long i = 0; i < count; i++)
        classes[i] = model_predict(rows + i * width, probabilities, &score);
}}"""
# In one call of a million rows it is slower, and needs over 10 GB for a large network.
_MOST_ROWS_FOR_ORT = 100_000


def onnx_runtime(model: ModelProto, output: str = "probabilities") -> Scorer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    run, outputs, name = session.run, [output], session.get_inputs()[0].name

    def score(rows: Array) -> Array:
        if len(rows) <= _MOST_ROWS_FOR_ORT:
            return run(outputs, {name: rows})[0]
        return np.concatenate([*map(score, np.split(rows, len(rows) // _MOST_ROWS_FOR_ORT))])

    return score


def plain_onnx(nodes: Nodes, output: str, input_shape: Sequence[int | str]) -> Scorer:
    """A graph that the benchmark wrote, with none of Vedette's encoding."""
    inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, input_shape)]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes.nodes, "peer", inputs, outputs, nodes.constants)
    opsets = [helper.make_opsetid("", 18)]
    return onnx_runtime(helper.make_model(graph, ir_version=8, opset_imports=opsets), output)


def c_sources(model: vedette.Model) -> Sources:
    return to_c(model.detector, "model")


def built(bench: Bench, sources: Sources, flags: Sequence[str]) -> Scorer:
    """The class of each row, from a loop in C that calls `model_predict` once for each."""

    def build(library: Path) -> None:
        for name, content in (sources | {"loop.c": _LOOP.encode()}).items():
            Path(name).write_bytes(content)
        options = ["-w", "-std=c99", "-shared", "-fPIC", "-fno-semantic-interposition", *flags]
        subprocess.run(["cc", *options, "model.c", "loop.c", "-lm", "-o", library], check=True)

    digest = hashlib.sha256(repr((sources, flags)).encode()).hexdigest()
    run = ctypes.CDLL(bench.kept(f"{digest[:20]}.so", build)).run

    def classes(rows: Array) -> Array:
        chosen = np.empty(len(rows), np.int32)
        run(*map(ctypes.c_long, rows.shape), rows.ctypes, chosen.ctypes)
        return chosen

    return classes
