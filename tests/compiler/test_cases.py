"""Faults that users of other compilers have met, on every back end."""

import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import vedette
from tests import graphs
from tests.export import devices
from vedette.compiler import Kernel, Layout
from vedette.compiler.lower import lower_batch
from vedette.compiler.target import DEVICES, host
from vedette.errors import VedetteError
from vedette.export import Program, c, onnx, tflite
from vedette.export.objects import to_object
from vedette.graph import evaluate, ops, pipeline
from vedette.graph.ops.trees import LinkedTree, join_trees
from vedette.model import Model


def by_c(detector, rows, *flags):
    if not (compiler := c.find_compiler()):
        pytest.skip("no C compiler")
    library = c.build_library(c.to_c(detector, "model"), [*compiler, *flags])
    return c.run_c(library, "model", detector, rows)[0]


def by_object(target):
    def run(detector, rows):
        program = Program(detector)
        return devices.runner(target).run(program, [to_object(program, DEVICES[target])], rows)[0]

    return run


def by_tflite(detector, rows):
    return tflite.run_tflite(tflite.to_tflite(detector), rows)[0]


def in_a_batch(detector, rows):
    return Model(detector).scores(np.tile(rows, (300, 1)))[: len(rows)]


BACK_ENDS = {
    "evaluator": lambda detector, rows: evaluate(detector.graph, rows)[0],
    "batch": in_a_batch,
    "one row": lambda detector, rows: Kernel(detector.graph, Layout.SINGLE_ROWS)(rows)[0],
    "c": by_c,
    "c in tables": lambda model, rows: by_c(devices.in_tables(model), rows, "-DVEDETTE_64_BIT=0"),
    "c in steps": lambda model, rows: by_c(devices.in_tables(model), rows, "-DVEDETTE_64_BIT=1"),
    **{target: by_object(target) for target in ("cortex-a72", "cortex-m4", "rv32imc")},
    "onnx": lambda detector, rows: onnx.run_onnx(onnx.to_onnx(detector), rows)[0],
}
every_back_end_for_trees = pytest.mark.parametrize("run", BACK_ENDS.values(), ids=BACK_ENDS)
BACK_ENDS = BACK_ENDS | {"tflite": by_tflite}
every_back_end = pytest.mark.parametrize("run", BACK_ENDS.values(), ids=BACK_ENDS)


def complete_tree(columns, thresholds, values, target=0):
    """Node i has the children 2i + 1 and 2i + 2."""
    nodes = np.arange(len(values))
    left, right = (np.where(nodes < len(nodes) // 2, 2 * nodes + side, -1) for side in (1, 2))
    return LinkedTree(left, right, columns, thresholds, nodes < 0, values[:, np.newaxis], target)


@every_back_end_for_trees
@pytest.mark.parametrize("copies", [1, 8])  # few trees are walked for one row, and many are swept
def test_values_on_a_threshold_and_one_step_from_it_go_the_same_way(run, copies):
    largest = np.finfo(np.float32).max
    thresholds = np.float32([-np.inf, -largest, -0.1, -0.0, 0, 1e-45, 0.1, 1e10, largest, np.inf])
    with np.errstate(over="ignore"):
        steps = [np.nextafter(thresholds, np.float32(side)) for side in (-np.inf, np.inf)]
    rows = np.concatenate([thresholds, *steps])[:, np.newaxis]
    stumps = [
        complete_tree(np.zeros(3, int), np.full(3, limit), np.array([0, 0, 1]), output)
        for output, limit in enumerate(thresholds)
    ]
    graph = pipeline(1, join_trees(stumps * copies, np.zeros(len(stumps))))
    np.testing.assert_array_equal(run(graphs.around(graph), rows), copies * (rows > thresholds))


@every_back_end_for_trees
def test_a_missing_value_goes_its_own_way_whatever_its_bits(run):
    thresholds, left = np.float32([-np.inf, -1, 0, np.inf] * 2), np.arange(8) < 4
    nodes = np.column_stack([np.arange(1, 9), np.zeros((8, 2))]).ravel()
    stumps = ops.Trees(nodes, [0] * 8, thresholds, left, [[0], [1]] * 8, range(8), [0] * 8)
    rows = np.uint32([[0x7FC00000], [0xFFC00000], [0x7F800001], [0xFFFFFFFF]]).view(np.float32)
    assert run(graphs.around(pipeline(1, stumps)), rows).tolist() == [[0] * 4 + [1] * 4] * 4


@every_back_end
def test_a_category_just_under_a_whole_number_is_not_rounded_up(run):
    table = [[-1, 0], [-2, 0], [10, 0], [11, 0], [12, 0]]
    rows = np.nextafter(np.float32([[1], [3]]), np.float32(0))
    result = run(graphs.around(pipeline(1, ops.Lookup([0], [3], table))), rows)
    assert result[:, 0].tolist() == [10, 12]


@every_back_end
def test_a_table_of_half_floats_loses_nothing(run):
    halves = np.arange(0, 1 << 16, 31, np.uint16).view(np.float16)
    table = halves[np.isfinite(halves)][:2000].reshape(-1, 2).astype(np.float32)
    rows = np.arange(998, dtype=np.float32)[:, np.newaxis]
    result = run(graphs.around(pipeline(1, ops.Lookup([0], [998], table))), rows)
    np.testing.assert_array_equal(result, table[2:])


@every_back_end
def test_tiny_columns_survive_beside_huge_ones(run):
    scale = ops.Affine([1e-8, 1e10], [1e9, 1 / 1024])
    graph = pipeline(2, scale, ops.Dense([[0, 1], [0, 1]], [0, 0]), ops.Softmax())
    rows = np.float32([[1.1e-8, 1e10], [1e-8, 1e10 + 2048], [0.7e-8, 1e10 + 1024]])
    expected = [1 / (1 + math.exp(-logit)) for logit in (1, 2, -2)]
    np.testing.assert_allclose(run(graphs.around(graph), rows)[:, 1], expected, atol=1e-5)


@every_back_end
@pytest.mark.parametrize("labels", [(2, 5), (2, 5, 9)], ids=["two", "three"])
def test_two_and_three_classes_give_the_probabilities_of_scikit_learn(run, labels):
    rows = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    fitted = LogisticRegression().fit(rows, np.take(labels, rows[:, : len(labels)].argmax(axis=1)))
    model = vedette.convert(fitted)
    np.testing.assert_allclose(run(model.detector, rows), fitted.predict_proba(rows), atol=1e-5)
    assert model.predict(rows).tolist() == [str(label) for label in fitted.predict(rows)]


def test_1600_trees_of_depth_7_need_no_more_code_than_100():
    random, size = np.random.default_rng(0), 2**8 - 1
    trees = [
        complete_tree(
            random.integers(0, 20, size),
            random.normal(size=size).round(2),
            random.normal(0, 0.02, size),
            target=1,
        )
        for _ in range(1600)
    ]
    few, many = (pipeline(20, join_trees(part, np.zeros(2))) for part in (trees[:100], trees))
    statements = [
        count_statements(lower_batch(g, host(), "f", Layout.ROWS).body) for g in (few, many)
    ]
    assert statements[1] < 1.2 * statements[0]
    rows = random.normal(size=(260, 20))
    np.testing.assert_allclose(Kernel(many)(rows), evaluate(many, rows), atol=1e-5)
    on_device = by_object("cortex-m4")(graphs.around(many), rows[:20])
    np.testing.assert_allclose(on_device, evaluate(many, rows[:20])[0], atol=1e-5)


def count_statements(body):
    return sum(1 + count_statements(getattr(statement, "body", [])) for statement in body)


@pytest.mark.parametrize("shape", [(3, 4), (3, 6), (4,), (0, 4), (5, 1), (1, 1, 5), ()])
def test_an_array_of_the_wrong_width_is_refused(shape):
    model = Model(graphs.detector("linear", width=5))
    for call in (model.scores, model.predict, Kernel(model.detector.graph)):
        with pytest.raises(VedetteError, match="expected rows of 5 values"):
            call(np.zeros(shape, np.float32))
