"""Times dense networks beside ONNX Runtime, and int8 and pruned ones beside float, on one thread.

    python benchmarks/networks.py [--data DIR] [--only TEXT]

The rows are NSL-KDD's, with the encoding that `vedette train` gives them. The weights are random,
and the same for every engine. VEDETTE_VECTOR_UNIT=avx2 limits Vedette to AVX2; ONNX Runtime always
uses all that the CPU has.
"""

import argparse
import ctypes
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from stopwatch import Scorer, batch_ns, one_row_ns

from vedette.compiler import host
from vedette.export import c, onnx
from vedette.graph import Array, Detector, Graph
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW
from vedette.learn.encoding import Encoding, log_encoding
from vedette.learn.layers import Layer, float_graph, int8_graph, remove_neurons
from vedette.model import Model
from vedette.sources import Dataset
from vedette.sources.options import TableOptions
from vedette.sources.tables import open_tables
from vedette.sources.tables.dataset import load_dataset

BATCHES = (1_000, 10_000, 100_000, 1_000_000)
SAMPLE_ROWS = 10_000
# In one call of a million rows, ONNX Runtime is slower, and needs over 10 GB for the teacher.
MOST_ROWS_FOR_PEER = 100_000
TOLERANCE = 1e-4
STUDENT, TEACHER, WIDE = (32, 16), (256, 128, 64, 32), (1024, 1024, 512)
ONE_ROW_TARGET = 4
C_FLAGS = (["-O2"], ["-O3", "-march=native"])
C_LOOP = b"""
#include "model.h"
void score_rows(long count, const float *rows, float *probabilities)
{
    float score;
    for (long i = 0; i < count; i++)
        model_predict(rows + i * MODEL_INPUT_COUNT, probabilities + i * MODEL_CLASS_COUNT, &score);
}
"""


@dataclass(frozen=True)
class Task:
    data: Dataset
    encoding: Encoding

    @property
    def sample(self) -> Array:
        return np.ascontiguousarray(self.data.features[:SAMPLE_ROWS])

    @property
    def encoded_columns(self) -> Array:
        """A plain network has no columns for unseen and missing categories."""
        firsts = self.encoding.numeric_width + self.encoding.categories.first_rows
        spare = np.add.outer(firsts, range(FIRST_CATEGORY_ROW))
        return np.delete(range(self.encoding.numeric_width + self.encoding.one_hot_width), spare)

    def layers(self, hidden: tuple[int, ...]) -> list[Layer]:
        random, inputs = np.random.default_rng(0), self.encoding.numeric_width
        widths = [inputs + self.encoding.one_hot_width, *hidden, len(self.data.classes)]
        return [
            Layer(random.normal(0, (2 / rows) ** 0.5, (rows, width)), random.normal(0, 0.1, width))
            for rows, width in pairwise(widths)
        ]

    def model(self, graph: Graph) -> Model:
        return Model(Detector(graph, self.data.inputs, self.data.classes, self.data.benign))


def read_nsl_kdd(folder: Path) -> Task:
    if not (file := folder / "nsl-kdd" / "KDDTrain+.txt.xz").is_file():
        sys.exit(f"{file}: no such file; give the folder that holds nsl-kdd with --data")
    # It never varies, so training leaves it out; the paper's networks have it.
    data = load_dataset(open_tables(file), TableOptions(keep=("num_outbound_cmds",)))
    return Task(data, log_encoding(data))


def plain_onnx(layers: list[Layer], columns: Array) -> bytes:
    """Gemm, Relu and Softmax alone, for inputs that are already scaled and one-hot."""
    nodes, constants, value = [], [], "input"
    for depth, layer in enumerate(layers):
        names = [f"weights_{depth}", f"bias_{depth}"]
        arrays = (layer.weights if depth else layer.weights[columns], layer.bias)
        constants += map(numpy_helper.from_array, map(np.float32, arrays), names)
        nodes.append(helper.make_node("Gemm", [value, *names], [f"sum_{depth}"]))
        kind, value = ("Softmax", "probabilities") if layer is layers[-1] else ("Relu", f"{depth}")
        nodes.append(helper.make_node(kind, [f"sum_{depth}"], [value]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["records", width])]
        for name, width in (("input", len(columns)), (value, len(layers[-1].bias)))
    ]
    graph, opsets = (
        helper.make_graph(nodes, "plain", *ends, constants),
        [helper.make_opsetid("", 18)],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


def onnx_runtime(model: bytes) -> Scorer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    run = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run

    def score(rows: Array) -> Array:
        if len(rows) <= MOST_ROWS_FOR_PEER:
            return run(None, {"input": rows})[0]
        return np.concatenate(
            [score(part) for part in np.split(rows, len(rows) // MOST_ROWS_FOR_PEER)]
        )

    return score


def beside_onnx_runtime(task: Task, name: str, hidden: tuple[int, ...], target: int) -> None:
    layers, columns = task.layers(hidden), task.encoded_columns
    graph = float_graph(task.encoding, layers, halve=False)
    raw, encoded = task.data.features, task.encoding.with_one_hot(task.data.features)[:, columns]
    exported = onnx.graph_to_onnx(graph, ["probabilities"]).SerializeToString()
    engines = [
        (task.model(graph).scores, raw),
        (onnx_runtime(exported), raw),
        (onnx_runtime(plain_onnx(layers, columns)), encoded),
    ]

    def jobs(count: int) -> list[tuple[Scorer, Array]]:
        return [(score, np.resize(rows, (count, rows.shape[1]))) for score, rows in engines]

    def line(rows: str, times: list[float], target: int) -> None:
        ours, same_job, plain = times
        print(
            f"| {rows} | {ours:,.1f} | {same_job:,.1f} | {plain:,.1f} "
            f"| {same_job / ours:.2f}x | {plain / ours:.2f}x | {target}x |",
            flush=True,
        )

    ours, *theirs = (score(rows) for score, rows in jobs(SAMPLE_ROWS))
    np.testing.assert_allclose(theirs, [ours] * len(theirs), atol=TOLERANCE)
    shape = "-".join(map(str, (len(columns), *hidden, ours.shape[1])))
    print(f"\n## {name}, {shape}\n\nIn ns a row. Raw is the export, on {raw.shape[1]} raw inputs.")
    print(f"Encoded is Gemm, Relu and Softmax alone, on {len(columns)} ready inputs.\n")
    print(
        "| Rows in a call | Vedette | ONNX Runtime, raw | ONNX Runtime, encoded "
        "| Lead, raw | Lead, encoded | Target |\n|--:|--:|--:|--:|--:|--:|--:|"
    )
    line("1", one_row_ns(jobs(SAMPLE_ROWS)), ONE_ROW_TARGET if hidden == STUDENT else 1)
    for count in BATCHES:
        line(f"{count:,}", batch_ns(jobs(count)), target)


def without_small_weights(layer: Layer, share: float) -> Layer:
    sizes = np.abs(layer.weights)
    return Layer(np.where(sizes > np.quantile(sizes, share), layer.weights, 0), layer.bias)


def compressed(task: Task, hidden: tuple[int, ...]) -> None:
    layers, encoding, rows = task.layers(hidden), task.encoding, task.sample
    narrow = remove_neurons(layers, encoding.with_one_hot(rows), 0.5)
    sparse = [without_small_weights(layer, 0.8) for layer in layers]
    graphs = {
        "Float (stored in 16 bits)": float_graph(encoding, layers),
        "int8": int8_graph(encoding, layers, rows),
        "80% of weights pruned": float_graph(encoding, sparse),
        "Half of the neurons pruned": float_graph(encoding, narrow),
        "Half of the neurons pruned, int8": int8_graph(encoding, narrow, rows),
    }
    models = [task.model(graph) for graph in graphs.values()]
    jobs = [(model.scores, rows[: BATCHES[0]]) for model in models]
    batch, one_row = batch_ns(jobs), one_row_ns(jobs)
    print(f"\n## Compression, hidden layers of {'-'.join(map(str, hidden))}\n")
    print("| Form | File, KB | Batch, ns a row | Gain | One row, us | Gain |\n|---|" + "--:|" * 5)
    for name, model, many, one in zip(graphs, models, batch, one_row, strict=True):
        print(
            f"| {name} | {model.size_bytes / 1024:,.0f} | {many:,.0f} | {batch[0] / many:.2f}x "
            f"| {one / 1000:.2f} | {one_row[0] / one:.2f}x |"
        )


def exported_c(model: Model, compiler: list[str]) -> Scorer:
    library = c.build_library(c.to_c(model.detector, "model") | {"loop.c": C_LOOP}, compiler)
    library.score_rows.argtypes = [ctypes.c_long, *[np.ctypeslib.ndpointer(np.float32)] * 2]

    def score(rows: Array) -> Array:
        probabilities = np.empty((len(rows), len(model.classes)), np.float32)
        library.score_rows(len(rows), rows, probabilities)
        return probabilities

    return score


def exports(task: Task) -> None:
    if not (compiler := c.find_compiler()):
        print("\nThere is no C compiler, so the exported C is not timed.")
        return
    print(f"\n## Exported C, built by {compiler[0]}\n\nIn ns a row, one row a call, from C.\n")
    print(f"| Network | {' | '.join(map(' '.join, C_FLAGS))} |\n|---|" + "--:|" * len(C_FLAGS))
    encoding, rows = task.encoding, task.sample[: BATCHES[0]]
    for name, hidden in (("Student", STUDENT), ("Teacher", TEACHER)):
        layers = task.layers(hidden)
        graphs = float_graph(encoding, layers), int8_graph(encoding, layers, task.sample)
        for form, model in zip(("float", "int8"), map(task.model, graphs), strict=True):
            jobs = [(exported_c(model, compiler + flags), rows) for flags in C_FLAGS]
            for score, _ in jobs:
                np.testing.assert_allclose(score(rows), model.scores(rows), atol=TOLERANCE)
            print(f"| {name}, {form} | {' | '.join(f'{ns:,.0f}' for ns in batch_ns(jobs))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"), metavar="DIR")
    parser.add_argument("--only", choices=["student", "teacher", "compression", "c"])
    arguments = parser.parse_args()

    task, unit = read_nsl_kdd(arguments.data), host().unit
    print(f"# Networks, one thread, {unit}, ONNX Runtime {onnxruntime.__version__}")
    if arguments.only in (None, "student"):
        beside_onnx_runtime(task, "Student", STUDENT, target=3 if unit == "avx512" else 2)
    if arguments.only in (None, "teacher"):
        beside_onnx_runtime(task, "Teacher", TEACHER, target=1)
    if arguments.only in (None, "compression"):
        compressed(task, TEACHER)
        compressed(task, WIDE)
    if arguments.only in (None, "c"):
        exports(task)


if __name__ == "__main__":
    main()
