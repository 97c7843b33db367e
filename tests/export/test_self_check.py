"""What the self-check tries, and what it lets pass."""

import numpy as np
import pytest

from tests import graphs
from vedette.errors import VedetteError
from vedette.export import probe_rows
from vedette.export.verify import verify
from vedette.graph import INPUT, GraphBuilder, evaluate, ops


def test_probes_meet_each_side_of_a_threshold_and_every_odd_value():
    builder = GraphBuilder(3)
    moved = builder.add(ops.Concat(), builder.add(ops.Take([2]), INPUT), INPUT)
    stump = ops.Trees([1, 0, 0], [0], [12345.678], [False], [[1, 0], [0, 1]], [0], [0, 0])
    rows = probe_rows(graphs.around(builder.build(builder.add(stump, moved))))
    tie = np.float32(12345.678)
    assert {tie, *np.nextafter(tie, np.float32([0, np.inf]))} <= set(rows[:, 2])
    assert {-1, 0, 1, 2, 3} <= set(rows[:, 0])
    assert np.isnan(rows).any(axis=0).all()
    assert np.isinf(rows).any()


def test_a_fault_that_only_the_users_rows_reach_is_found():
    detector, given = graphs.detector("linear"), np.full((1000, 5), 1, np.float32)
    given[123, 4] = 777

    def faulty(rows):
        return evaluate(detector.verdict_graph, np.where(rows == 777, -777, rows))

    assert verify(detector, faulty, given[:100]).given_rows == 100
    with pytest.raises(VedetteError, match="on 1 of 1,000 rows of your data"):
        verify(detector, faulty, given)


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("wrong", [lambda best: (best + 1) % 3, lambda best: best - 7])
def test_a_wrong_class_beside_right_probabilities_is_found(wrong, is_rounded):
    detector = graphs.detector("linear")

    def faulty(rows):
        probabilities, scores, best = evaluate(detector.verdict_graph, rows)
        return [probabilities, scores, wrong(best)]

    with pytest.raises(VedetteError, match="disagrees"):
        verify(detector, faulty, None, is_rounded)
