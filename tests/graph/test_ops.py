"""Each operation against a hand calculation."""

import math

import numpy as np
import pytest
from numpy import inf, nan

from vedette.graph import INPUT, GraphBuilder, GraphError, evaluate, ops, pipeline
from vedette.graph.ops.base import vector

LN3 = math.log(3)
# x0 <= 1 ? 10 : (x1 <= 0 or missing ? 20 : 30), for output 1; then a lone leaf for output 0.
TREES = ops.Trees(
    nodes=[1, 0, 2, 0, 0, 0],
    columns=[0, 1],
    thresholds=[1, 0],
    missing_left=[False, True],
    leaves=[[10], [20], [30], [5]],
    targets=[1, 0],
    bias=[0.5, 1],
)
LOOKUP = [0, 1], [2, 1], [[1], [2], [3], [4], [10], [20], [30]]
# The operation, its inputs for some records, and their results.
BY_HAND = [
    (ops.Take([2, 0, 2]), [[[1, 2, 3]]], [[3, 1, 3]]),
    (ops.Concat(), [[[1, 2]], [[3]]], [[1, 2, 3]]),
    (ops.Clamp([7, 1], [0, 0], [5, 5]), [[[nan, nan], [-inf, 3]]], [[5, 1], [0, 3]]),
    (ops.Affine([1, 1e10], [2, 0.5]), [[[4, 1e10 + 2048]]], [[6, 1024]]),
    (ops.SignedLog(), [[[0, 1, -3, 2, 1023]]], [[0, 1, -2, 1.5, 10]]),
    (ops.Lookup(*LOOKUP), [[[1, 0], [2, nan], [nan, -1], [0.9, inf]]], [[34], [21], [12], [13]]),
    (ops.IntLookup(*LOOKUP), [[[1, 0]]], [[34 * 255]]),
    (ops.Dense([[1, 2], [3, -4]], [1, 1]), [[[1, 2]], [[10, 0]]], [[18, -5]]),
    (ops.Dense([[1, 2], [3, -4]], [1, 1], relu=True), [[[1, 2]]], [[8, 0]]),
    (ops.Multiply(), [[[2, 3]], [[4, -1]]], [[8, -3]]),
    (ops.Constant([1, nan]), [], [[1, nan]]),
    (ops.Number(2.5), [], [[2.5]]),
    (ops.Add(), [[[2, 3]], [[4]]], [[6, 7]]),
    (ops.Subtract(), [[[2]], [[4, inf]]], [[-2, -inf]]),
    (ops.Divide(), [[[3, 1]], [[2, -4]]], [[1.5, -0.25]]),
    (ops.Modulo(), [[[-1, 513, 5.5]], [[256, 256, -2]]], [[255, 1, -0.5]]),
    (ops.Min(), [[[1, 5, nan, 1]], [[2, 2, 2, nan]]], [[1, 2, nan, nan]]),
    (ops.Max(), [[[1, 5, nan, 1]], [[2, 2, 2, nan]]], [[2, 5, nan, nan]]),
    (ops.Less(), [[[1, 2, 3, nan]], [[2]]], [[1, 0, 0, 0]]),
    (ops.LessEqual(), [[[1, 2, 3, nan]], [[2]]], [[1, 1, 0, 0]]),
    (ops.Equal(), [[[1, 2, nan]], [[2, 2, nan]]], [[0, 1, 0]]),
    (ops.IsNan(), [[[0, inf, nan]]], [[0, 0, 1]]),
    (ops.Abs(), [[[-2, 3]]], [[2, 3]]),
    (ops.Sqrt(), [[[9, 0, inf]]], [[3, 0, inf]]),
    (ops.Floor(), [[[1.5, -1.5, 1e10, nan]]], [[1, -2, 1e10, nan]]),
    (ops.Select(), [[[0.1, 0, -1, nan]], [[7]], [[1, 2, 3, 4]]], [[7, 2, 3, 4]]),
    (ops.Sum(), [[[1, 2, 4], [1e8, 1, -1e8]]], [[7], [0]]),
    (ops.Slice(1, 3), [[[5, 6, 7, 8]]], [[6, 7]]),
    (ops.Push(), [[[1, 2, 3, 4]], [[5, 6]]], [[3, 4, 5, 6]]),
    # Each pixel less the one to its right, plus 1; then ReLU, times 2, plus 10.
    (ops.Conv([[[[0, 1, -1]]]], [1], [2], [10], 2), [[[5, 1, 0, 3]]], [[20, 14, 10, 18]]),
    # The bytes less the zero point are 2, -3 and 252. Each is added to the one above it.
    (
        ops.IntConv([[[[1], [1], [0]]]], [0], [0.5], [0], 1, False, 2.0, 3),
        [[[1.25, -9, inf]]],
        [[1, -0.5, 124.5]],
    ),
    (ops.MaxPool(2, 3), [[[1, 2, 9, -4, -3, 9, 0, 0, 9, -1, -2, 9, *[9] * 6]]], [[2, -1]]),
    (ops.Sigmoid(), [[[0, LN3, inf, -inf, nan]]], [[0.5, 0.75, 1, 0, 0]]),
    (ops.Quantize(), [[[-1, 0.5, 1.5, 2.5, 300, nan]]], [[0, 0, 2, 2, 255, 0]]),
    (ops.IntDense([[-128], [2]], [40], [0.5]), [[[255, 100]], [[400]]], [[-16_000]]),
    (TREES, [[[1, 9], [2, 0], [nan, nan], [2, 1]]], [[5.5, 11], [5.5, 21], [5.5, 21], [5.5, 31]]),
    (ops.Distance([[0, 1], [0, 1]], [[1, 2], [1, 0]]), [[[3, 4]]], [[25, 16]]),
    (ops.Minimum(), [[[3, -2, 5]]], [[-2]]),
    # The points at 0 and 2 tie for second place.
    (ops.Neighbours([[0], [2], [1], [9]], [0, 1, 2, 1], 2, 3), [[[1]]], [[1, 0, 1]]),
    (ops.Softmax(), [[[0, LN3], [inf, inf], [nan, 0]]], [[0.25, 0.75], [0.5, 0.5], [0, 1]]),
    (ops.Normalize(), [[[1, 3]]], [[0.25, 0.75]]),
    (ops.AttackShare([0, 1, 1]), [[[0.5, 0.2, 0.3], [0, 0.6, 0.6]]], [[0.5], [1]]),
    (
        ops.Doubt([0, 1, 1]),
        [[[0.8, 0.05, 0.15], [1, 0, 0]], [[0.5], [1]]],
        [[0.4, 0.15, 0.45], [0, 0.5, 0.5]],
    ),
    (
        ops.Gate([0, 1], 0.25),
        [[[0.75, 0.25], [0.7, 0.3]], [[0.25], [0.3]]],
        [[0.75, -1], [-1, 0.3]],
    ),
    (ops.ArgMax(), [[[1, 5, 5]]], [[1]]),
]


@pytest.mark.parametrize(("op", "inputs", "expected"), BY_HAND, ids=[op.name for op, *_ in BY_HAND])
def test_an_operation_gives_the_result_worked_out_by_hand(op, inputs, expected):
    result = op.evaluate(*map(np.float32, inputs))
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-9)


def test_every_operation_has_a_hand_calculation():
    assert {op.name for op, *_ in BY_HAND} == set(ops.BY_NAME)


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (ops.Take([2]), "index out of range"),
        (ops.Take([-1]), "index out of range"),
        (ops.Clamp([0, 0], [1, 1], [0, 2]), "low is above high"),
        (ops.Affine([0, nan], [1, 1]), "not finite"),
        (ops.Dense(np.ones((3, 1)), [0]), "wrong shape"),
        (ops.IntDense(np.ones((2, 1)), [0], [1]), "expected a vector of uint8"),
        (ops.Multiply(), "wrong number of inputs"),
        (ops.Constant([]), "wrong number of inputs"),
        (ops.Slice(1, 3), "out of range"),
        (ops.Slice(-1, 1), "out of range"),
        (ops.Slice(1, 1), "out of range"),
        (ops.Conv(np.ones((1, 1, 2, 1)), [0], [1], [0], 2), "must be odd"),
        (ops.Conv(np.ones((1, 1, 1)), [0], [1], [0], 2), "weights has the wrong shape"),
        (ops.Conv(np.ones((2, 1, 1, 1)), [0, 0], [1], [0, 0], 2), "scale has the wrong shape"),
        (ops.Conv(np.ones((1, 2, 1, 1)), [0], [1], [0], 2), "not whole rows"),
        (ops.Conv(np.ones((1, 1, 1, 1)), [0], [1], [0], -2), "no columns"),
        (ops.IntConv(np.ones((1, 1, 1, 1)), [2**30], [1], [0], 2), "overflow"),
        (ops.IntConv(np.ones((1, 1, 1, 1)), [0], [1], [0], 2, zero_point=256), "not a byte"),
        (ops.IntConv(np.ones((1, 1, 1, 1)), [0], [1], [0], 2, input_scale=nan), "out of range"),
        (ops.MaxPool(1, 2), "smaller than 2 x 2"),
        (ops.MaxPool(-1, -2), "no channels"),
        (ops.Lookup([0], [3], np.ones((4, 1))), "wrong shape"),
        (ops.Neighbours(np.ones((1, 2)), [0], 2, 2), "count is out of range"),
        (ops.Neighbours(np.ones((1, 2)), [0], 1, 10**5), "too many classes"),
        (ops.Trees([1, 0], [0], [0], [0], [[1]], [0], [0]), "not complete"),
    ],
)
def test_an_operation_that_does_not_fit_its_input_is_refused(op, cause):
    with pytest.raises(GraphError, match=cause):
        evaluate(pipeline(2, op), np.zeros((1, 2)))


@pytest.mark.parametrize(
    ("op", "widths", "cause"),
    [
        (ops.Constant([]), [], "wrong shape"),
        (ops.Constant([[1]]), [], "wrong shape"),
        (ops.Number(1e39), [], "not finite"),
        (ops.Select(), [1, 2, 3], "differ in length"),
        (ops.Push(), [5, 2], "whole rows"),
        (ops.Push(), [2, 2], "whole rows"),
        (ops.Conv(np.ones((1, 100, 15, 15)), [0], [1], [0], 1), [10**8], "too much arithmetic"),
    ],
)
def test_inputs_that_do_not_fit_each_other_are_refused(op, widths, cause):
    with pytest.raises(GraphError, match=cause):
        op.infer(*map(vector, widths))


def test_too_many_tree_nodes_are_refused(monkeypatch):
    monkeypatch.setattr("vedette.graph.ops.trees.MAX_TREE_NODES", len(TREES.nodes) - 1)
    with pytest.raises(GraphError, match="over 5 nodes"):
        pipeline(2, TREES)


def test_an_integer_layer_that_could_overflow_is_refused():
    builder = GraphBuilder(1)
    with pytest.raises(GraphError, match="overflow"):
        builder.build(builder.chain(INPUT, ops.Quantize(), ops.IntDense([[1]], [2**30], [1])))
