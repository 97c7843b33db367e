"""Dense networks beside ONNX Runtime, and compressed ones beside float, on one thread.

The weights are random, and the same for every engine. Vedette starts from raw values. ONNX Runtime
is given them scaled and one-hot, which is less work, and always has the CPU's widest vectors.
"""

import os
from collections.abc import Iterator
from itertools import pairwise
from unittest import mock

import numpy as np

import vedette
from benchmarks.harness.bench import Bench, require_agreement, yardstick
from benchmarks.harness.results import GOAL, Row
from benchmarks.harness.timing import scoring
from benchmarks.materials.engines import ORT, Scorer, plain_onnx
from benchmarks.materials.tables import Split, splits
from vedette.compiler import host
from vedette.export.onnx_ops import Nodes
from vedette.graph import Array, Detector, Graph
from vedette.graph.ops.encode import FIRST_CATEGORY_ROW
from vedette.learn.neural.layers import Layer, float_graph, int8_graph, remove_neurons

_STUDENT, _TEACHER, _WIDE = (32, 16), (256, 128, 64, 32), (1024, 1024, 512)
# Its layers, the vector unit, and the leads wanted for one row and for a batch.
CASES = {
    "Student, 32-16": (_STUDENT, "native", 4, 3),
    "Student, limited to AVX2": (_STUDENT, "avx2", 4, GOAL),
    "Teacher, 256-128-64-32": (_TEACHER, "native", 1, 1),
}
_SAMPLE_ROWS = 10_000


def _layers(split: Split, hidden: tuple[int, ...], seed: int) -> list[Layer]:
    random, inputs = np.random.default_rng(seed), split.encoding.numeric_width
    widths = [inputs + split.encoding.one_hot_width, *hidden, len(split.data.classes)]
    return [
        Layer(random.normal(0, (2 / rows) ** 0.5, (rows, width)), random.normal(0, 0.1, width))
        for rows, width in pairwise(widths)
    ]


def _model(split: Split, graph: Graph) -> vedette.Model:
    return vedette.Model(Detector(graph, split.data.inputs, split.data.classes, split.data.benign))


def _peer(split: Split, layers: list[Layer]) -> tuple[Scorer, Array]:
    """Gemm, Relu and Softmax alone, with no columns for unseen and missing categories."""
    firsts = split.encoding.numeric_width + split.encoding.categories.first_rows
    spare = np.add.outer(firsts, range(FIRST_CATEGORY_ROW))
    rows, nodes, value = np.delete(split.encoded[0], spare, axis=1), Nodes(), "input"
    for layer in layers:
        weights = np.delete(layer.weights, spare, axis=0) if layer is layers[0] else layer.weights
        value = nodes("Gemm", value, np.float32(weights), np.float32(layer.bias))
        value = nodes("Softmax" if layer is layers[-1] else "Relu", value)
    return plain_onnx(nodes, value, ["records", rows.shape[1]]), np.ascontiguousarray(rows)


def _beside_onnx_runtime(bench: Bench, split: Split) -> Iterator[Row]:
    for work, (hidden, unit, row_lead, batch_lead) in bench.wanted(CASES, split.name):
        layers, raw = _layers(split, hidden, bench.seed), split.raw[0]
        score = _model(split, float_graph(split.encoding, layers, halve=False)).scores
        peer, encoded = _peer(split, layers)
        with mock.patch.dict(os.environ, VEDETTE_VECTOR_UNIT=unit):
            require_agreement(ORT, peer(encoded[:_SAMPLE_ROWS]), score(raw[:_SAMPLE_ROWS]))
            batch_lead = batch_lead if host().unit == "avx512" else min(batch_lead, GOAL)
        for counts in bench.sizes([1, 1_000], [10_000], [1_000_000]):
            for count in counts:
                yield bench.contest(
                    work,
                    "`scores`",
                    (count, "rows"),
                    scoring(score, raw, count),
                    [(ORT, scoring(peer, encoded, count))],
                    least_lead=batch_lead if count > 1 else row_lead,
                )


def _without_small_weights(layer: Layer, share: float) -> Layer:
    sizes = np.abs(layer.weights)
    return Layer(np.where(sizes > np.quantile(sizes, share), layer.weights, 0), layer.bias)


def _compressed(bench: Bench, split: Split) -> Iterator[Row]:
    layers, encoding, rows = _layers(split, _WIDE, bench.seed), split.encoding, split.raw[1][:1000]
    narrow = remove_neurons(layers, encoding.with_one_hot(rows), 0.5)
    graphs = {
        "int8": int8_graph(encoding, layers, rows),
        "80% of weights pruned": float_graph(
            encoding, [_without_small_weights(each, 0.8) for each in layers]
        ),
        "half of the neurons pruned": float_graph(encoding, narrow),
        "half pruned, int8": int8_graph(encoding, narrow, rows),
    }
    whole = _model(split, float_graph(encoding, layers))
    for form, graph in graphs.items():
        model = _model(split, graph)
        work = f"1024-1024-512, {form}, in {model.size_bytes / whole.size_bytes:.0%} of the bytes"
        for count in bench.sizes(1, len(rows), None):
            ours, floats = (scoring(each.scores, rows, count) for each in (model, whole))
            yield bench.contest(work, "`scores`", (count, "rows"), ours, yardstick("Float", floats))


def run(bench: Bench) -> Iterator[Row]:
    for split in splits(bench):
        yield from _beside_onnx_runtime(bench, split)
    if bench.wants("1024-1024-512"):
        yield from _compressed(bench, split)
