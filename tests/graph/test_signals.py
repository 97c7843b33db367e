"""Graphs written with operators, against hand calculations."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy import nan

from tests import graphs
from vedette.graph import GraphError, evaluate, file, join, ops, pipeline
from vedette.graph import signals as s


def results(signal, rows):
    return evaluate(s.trace(signal), np.float32(rows))[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda x: 10 - x, [13, 6]),
        (lambda x: np.array([6, 2]) / x, [-2, 0.5]),
        (lambda x: -x % 3 + 7 % x, [0 - 2, 2 + 3]),
        (lambda x: x // 2 * x[1], [-8, 8]),
        (lambda x: s.concat(x > 4, x >= 4, x < -3, x <= -3), [0, 0, 0, 1, 0, 0, 1, 0]),
        (lambda x: s.concat((x == 4) | (x < 0), (x != 4) & (x < 9), ~(x > 0)), [1, 1, 1, 0, 1, 0]),
        (lambda x: s.clip(x, -1, [0, 2]), [-1, 2]),
        (lambda x: s.fill(s.sqrt(x), 9), [9, 2]),
        (lambda x: s.where(x[-1], abs(x), nan).sum(), [7]),
        (lambda x: x[[1, 0, 1]][1:], [-3, 4]),
    ],
)
def test_operators_mean_what_they_do_in_python(formula, expected):
    assert results(formula(s.record(2)), [[-3, 4]]).tolist() == [expected]


def test_a_running_mean_skips_what_is_missing():
    x, mean = s.record(1), s.Memory(nan)
    moved = mean.becomes(s.fill(mean + (x - mean) / 2, s.fill(x, mean)))
    np.testing.assert_array_equal(results(moved, [[nan], [4], [nan], [8]]).ravel(), [nan, 4, 4, 6])


def test_a_window_holds_the_last_rows_oldest_first():
    x = s.record(1)
    rows = results(s.window(s.concat(x, s.previous(x, 7)), 2), [[1], [2], [3]])
    assert rows.tolist() == [[0, 0, 1, 7], [1, 7, 2, 1], [2, 1, 3, 2]]


def test_a_classifier_joins_features_that_have_state():
    x = s.record(1)
    features, classifier = s.trace(x - s.previous(x, 0)), pipeline(1, ops.Dense([[2, 3]], [0, 1]))
    for graph in (join(features, classifier), s.trace((x - s.previous(x, 0)).then(classifier))):
        assert evaluate(graph, [[1], [5]])[0].tolist() == [[2, 4], [8, 13]]
    with pytest.raises(GraphError, match="do not fit"):
        join(features, pipeline(2, ops.Softmax()))


def test_the_manual_s_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "compiler.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    assert capsys.readouterr().out == "[0 0 1]\n"


def test_equal_steps_are_kept_once_and_a_long_formula_stays_small():
    x = total = s.record(2)
    for _ in range(100):
        total = total + (x * 2 - 1)
    graph = s.trace(total)
    assert len(graph.nodes) == 100 + 4
    assert len(file.to_bytes(graphs.around(graph))) < 4_500


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: x + s.Memory(0), "no update"),
        (lambda x: s.Memory(0).becomes(x), "differ in length"),
        (lambda x: s.previous(x).becomes(x), "one update"),
        (lambda x: x + s.record(2), "one record"),
        (lambda x: x + np.ones(3), "differ in length"),
        (lambda x: 0 < x < 1, "neither true nor false"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(GraphError, match=cause):
        s.trace(mistake(s.record(2)))
