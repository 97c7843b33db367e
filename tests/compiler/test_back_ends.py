"""Every back end is held to the NumPy evaluator."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import graphs
from vedette.compiler import Kernel, Layout
from vedette.compiler.lower import LOWERINGS
from vedette.export import c, onnx
from vedette.export.onnx_ops import MAPPINGS
from vedette.graph import evaluate, ops

STRICT_C = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
shapes = given(
    seed=st.integers(0, 2**32), width=st.integers(1, 45), classes=st.sampled_from([3, 2, 17])
)
every_kind = pytest.mark.parametrize("kind", graphs.KINDS)


def assert_agrees(detector, rows, results):
    probabilities, scores, classes = evaluate(detector.verdict_graph, rows)
    assert np.isfinite(results[0]).all()
    np.testing.assert_allclose(results[0], probabilities, atol=1e-5, rtol=0)
    np.testing.assert_allclose(results[1], scores, atol=1e-5, rtol=0)
    lead = np.take_along_axis(probabilities, classes, 1) - np.take_along_axis(
        probabilities, results[2], 1
    )
    near_tie = (np.abs(lead) < 1e-5) | (np.abs(scores - detector.threshold) < 1e-5)
    assert ((results[2] == classes) | near_tie).all()


def test_every_operation_has_a_lowering_and_an_onnx_mapping():
    assert set(LOWERINGS) == set(MAPPINGS) == set(ops.BY_NAME.values())


@every_kind
@pytest.mark.parametrize("unit", ["native", "avx2", "sse"])
@settings(max_examples=4)
@shapes
def test_native_code_agrees_at_every_batch_size(monkeypatch, kind, unit, seed, width, classes):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", unit)
    detector = graphs.detector(kind, seed, width, classes)
    rows = graphs.rows(np.random.default_rng(seed), 600, width)
    kernel = Kernel(detector.verdict_graph, list(Layout)[seed % 2], cached=False)
    whole = kernel(rows)
    assert_agrees(detector, rows, whole)
    for count in (0, 1, 15, 63, 64, 65, 255, 256, 257):
        for part, result in zip(kernel(rows[:count]), whole, strict=True):
            np.testing.assert_array_equal(part, result[:count])


@every_kind
@settings(max_examples=5)
@shapes
def test_c_agrees(kind, seed, width, classes):
    if not (compiler := c.find_compiler()):
        pytest.skip("no C compiler")
    detector = graphs.detector(kind, seed, width, classes)
    rows = graphs.rows(np.random.default_rng(seed), 300, width)
    library = c.build_library(c.to_c(detector, "model"), compiler + STRICT_C)
    assert_agrees(detector, rows, c.run_c(library, "model", classes, rows))


@every_kind
@settings(max_examples=10)
@shapes
def test_onnx_agrees(kind, seed, width, classes):
    detector = graphs.detector(kind, seed, width, classes)
    rows = graphs.rows(np.random.default_rng(seed), 300, width)
    assert_agrees(detector, rows, onnx.run_onnx(onnx.to_onnx(detector), rows))
