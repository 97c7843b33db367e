"""Each operation against a hand calculation."""

import math

import numpy as np
import pytest
from numpy import inf, nan

from vedette.graph import INPUT, GraphBuilder, GraphError, evaluate, ops, pipeline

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
        (ops.Lookup([0], [3], np.ones((4, 1))), "wrong shape"),
        (ops.Neighbours(np.ones((1, 2)), [0], 2, 2), "count is out of range"),
        (ops.Neighbours(np.ones((1, 2)), [0], 1, 10**5), "too many classes"),
        (ops.Trees([1, 0], [0], [0], [0], [[1]], [0], [0]), "not complete"),
    ],
)
def test_an_operation_that_does_not_fit_its_input_is_refused(op, cause):
    with pytest.raises(GraphError, match=cause):
        evaluate(pipeline(2, op), np.zeros((1, 2)))


def test_too_many_tree_nodes_are_refused(monkeypatch):
    monkeypatch.setattr("vedette.graph.ops.trees.MAX_TREE_NODES", len(TREES.nodes) - 1)
    with pytest.raises(GraphError, match="over 5 nodes"):
        pipeline(2, TREES)


def test_an_integer_layer_that_could_overflow_is_refused():
    builder = GraphBuilder(1)
    with pytest.raises(GraphError, match="overflow"):
        builder.build(builder.chain(INPUT, ops.Quantize(), ops.IntDense([[1]], [2**30], [1])))
