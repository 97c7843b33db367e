"""Every back end is held to the NumPy evaluator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import graphs
from tests.graphs import assert_agrees
from vedette.compiler import Kernel, Layout
from vedette.compiler.lower import LOWERINGS
from vedette.compiler.sliding import ConvRows
from vedette.export import c, onnx
from vedette.export.onnx_ops import MAPPINGS
from vedette.graph import INPUT, GraphBuilder, evaluate, ops, pipeline

shapes = given(
    seed=st.integers(0, 2**32), width=st.integers(1, 45), classes=st.sampled_from([3, 2, 17])
)
every_kind = pytest.mark.parametrize("kind", graphs.KINDS)
every_unit = pytest.mark.parametrize("unit", ["native", "avx2", "sse"])


def assert_batch_size_changes_nothing(kernel, rows, whole):
    for count in (0, 1, 15, 63, 64, 65, 255, 256, 257):
        for part, result in zip(kernel(rows[:count]), whole, strict=True):
            np.testing.assert_array_equal(part, result[:count])


def test_every_operation_has_a_lowering_and_an_onnx_mapping():
    assert set(LOWERINGS) - {ConvRows} == set(MAPPINGS) == set(ops.BY_NAME.values())


@every_kind
@every_unit
@settings(max_examples=3)
@shapes
def test_native_code_agrees_at_every_batch_size(monkeypatch, kind, unit, seed, width, classes):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    detector = graphs.detector(kind, seed, width, classes)
    rows = graphs.rows(np.random.default_rng(seed), 600, width)
    kernel = Kernel(detector.verdict_graph, list(Layout)[seed % 2], cached=False)
    whole = kernel(rows)
    assert_agrees(detector, rows, whole)
    assert_batch_size_changes_nothing(kernel, rows, whole)


@every_unit
@pytest.mark.parametrize(("width", "classes"), [(32, 2), (77, 3), (131, 8)])
def test_wide_linear_models_agree(monkeypatch, unit, width, classes):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    detector = graphs.detector("linear", 0, width, classes)
    rows = graphs.rows(np.random.default_rng(0), 300, width)
    whole = (kernel := Kernel(detector.verdict_graph))(rows)
    assert_agrees(detector, rows, whole)
    assert_batch_size_changes_nothing(kernel, rows, whole)


@every_unit
def test_columns_of_zeros_are_skipped_without_changing_a_bit(monkeypatch, unit):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    random = np.random.default_rng(0)
    layers = [
        ops.Dense(graphs.weights(random, *shape), graphs.weights(random, shape[1]), relu=True)
        for shape in ((20, 150), (150, 130))
    ]
    graph = pipeline(20, ops.SignedLog(), *layers)
    rows = random.normal(size=(600, 20)) * (random.random((600, 20)) < np.geomspace(1e-3, 1, 20))
    rows[128:256] = 0
    whole = (kernel := Kernel(graph))(rows)
    np.testing.assert_allclose(whole, evaluate(graph, rows), atol=1e-5)
    assert_batch_size_changes_nothing(kernel, rows, whole)


@every_unit
def test_integer_sums_are_exact_at_the_ends_of_their_range(monkeypatch, unit):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    layer = ops.IntDense(np.tile([-128, 127], (7, 1)), [0, 0], [1, 1])
    (sums,) = Kernel(pipeline(7, ops.Quantize(), layer))(np.full((70, 7), 255))
    assert sums.tolist() == [[7 * 255 * -128, 7 * 255 * 127]] * 70


@pytest.mark.parametrize(
    ("centre", "scale", "expected"),
    [(0, 1, [0, 0, 1, 2]), (3, 1, [-2, -2, -1.5, 0]), (0, -1, [0, 0, -1, -2])],
    ids=["never negative", "shifted below zero", "mirrored"],
)
def test_a_logarithm_keeps_the_sign_of_a_clamped_value(centre, scale, expected):
    steps = ops.Clamp([0], [0], [3]), ops.Affine([centre], [scale]), ops.SignedLog()
    (result,) = Kernel(pipeline(1, *steps))(np.float32([[np.nan], [-5], [1], [np.inf]]))
    assert result.ravel().tolist() == expected


def test_a_look_up_adds_a_row_for_each_of_many_columns():
    # Every column has the rows unseen, missing and its one category: 1, 100 and 10,000.
    table = np.tile([[1], [100], [10_000]], (30, 20))
    builder = GraphBuilder(30)
    graph = builder.build(builder.add(ops.Lookup(range(30), [1] * 30, table), INPUT))
    rows = np.tile([-1] * 5 + [np.nan] * 10 + [0] * 15, (70, 1))
    kernel = Kernel(graph)
    assert (kernel(rows)[0] == 151_005).all()
    assert (kernel(rows[:1])[0] == 151_005).all()


@every_kind
@settings(max_examples=3)
@shapes
def test_c_agrees(kind, seed, width, classes):
    if not (compiler := c.find_compiler()):
        pytest.skip("no C compiler")
    detector = graphs.detector(kind, seed, width, classes)
    rows = graphs.rows(np.random.default_rng(seed), 300, width)
    library = c.build_library(c.to_c(detector, "model"), compiler + graphs.STRICT_C)
    assert_agrees(detector, rows, c.run_c(library, "model", detector, rows))


@every_kind
@settings(max_examples=10)
@shapes
def test_onnx_agrees(kind, seed, width, classes):
    detector = graphs.detector(kind, seed, width, classes)
    rows = graphs.rows(np.random.default_rng(seed), 300, width)
    assert_agrees(detector, rows, onnx.run_onnx(onnx.to_onnx(detector), rows))
