"""Graphs that carry values from one record to the next."""

import numpy as np
import pytest

from tests import graphs
from vedette.compiler import Kernel, Layout
from vedette.errors import VedetteError
from vedette.graph import INPUT, GraphBuilder, GraphError, evaluate, ops
from vedette.model import Model

ROWS = np.float32([[2, 0], [0, 4], [1, 1]])
SHARES = [[3 / 4, 1 / 4], [3 / 8, 5 / 8], [4 / 10, 6 / 10]]


def test_each_call_of_scores_is_one_stream_from_its_start():
    model = Model(graphs.running_shares())
    for result in (evaluate(model.detector.graph, ROWS)[0], model.scores(ROWS), model.scores(ROWS)):
        np.testing.assert_allclose(result, SHARES, rtol=1e-6)


def test_a_stream_continues_from_the_state_that_is_passed():
    kernel = Kernel(graphs.running_shares().graph)
    state = kernel.new_state()
    parts = [kernel(rows, state)[0] for rows in (ROWS[:1], ROWS[:0], ROWS[1:])]
    np.testing.assert_allclose(np.concatenate(parts), SHARES, rtol=1e-6)
    assert state.tolist() == [4, 6]


def test_states_change_together_after_the_outputs_are_read():
    first, second = 1, 2
    builder = GraphBuilder(1, [np.float32([10]), np.float32([20])])
    swapped = [builder.add(ops.Take([0]), state) for state in (second, first)]
    graph = builder.build(first, updates=swapped)
    for (result,) in (evaluate(graph, ROWS[:, :1]), Kernel(graph)(ROWS[:, :1])):
        assert result.ravel().tolist() == [10, 20, 10]


@pytest.mark.parametrize("layout", [layout for layout in Layout if not layout.has_slots])
def test_a_recurrent_network_agrees_with_the_evaluator(layout):
    random, memory = np.random.default_rng(0), 1
    builder = GraphBuilder(5, [np.zeros(19, np.float32)])
    layer = ops.Dense(graphs.weights(random, 5, 19), np.zeros(19))
    hidden = builder.chain(
        builder.add(layer, graphs.scaled(random, builder, 5), memory), ops.Sigmoid()
    )
    last = ops.Dense(graphs.weights(random, 38, 3), np.zeros(3))
    output = builder.chain(builder.add(ops.Concat(), hidden, memory), last, ops.Softmax())
    detector = graphs.around(builder.build(output, updates=[hidden]))
    rows = graphs.rows(random, 200, 5)
    graphs.assert_agrees(detector, rows, Kernel(detector.verdict_graph, layout)(rows))


def test_a_state_of_the_wrong_size_is_refused():
    with pytest.raises(VedetteError, match="state does not fit"):
        Kernel(graphs.running_shares().graph)(ROWS, np.zeros(1, np.float32))


def test_state_is_never_dropped_in_silence():
    with pytest.raises(GraphError, match="one update"):
        GraphBuilder(2, [np.zeros(2, np.float32)]).build(INPUT)
    with pytest.raises(GraphError, match="cannot be part of another"):
        GraphBuilder(2).inline(graphs.running_shares().graph, INPUT)
