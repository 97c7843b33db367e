"""Any graph that is valid either runs, on a small stack too, or is refused with the cause."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from tests import graphs
from vedette.compiler import Kernel
from vedette.errors import VedetteError
from vedette.graph import INPUT, GraphBuilder, evaluate, ops, pipeline
from vedette.graph.graph import MAX_NODES, MAX_VALUES_PER_RECORD

SMALL_STACK_BYTES = 512 << 10
WIDEST = 4096


def layers(*widths):
    random, shapes = np.random.default_rng(0), pairwise(widths)
    dense = [ops.Dense(graphs.weights(random, *s), np.zeros(s[1]), relu=True) for s in shapes]
    return pipeline(widths[0], *dense)


def side_by_side(op, count):
    builder = GraphBuilder(WIDEST)
    return builder.build(builder.add(ops.Concat(), *(builder.add(op, INPUT) for _ in range(count))))


def look_up_of_every_column():
    return ops.Lookup(range(WIDEST), [1] * WIDEST, np.ones((3 * WIDEST, 1)))


LARGE = {
    "wide input": lambda: layers(WIDEST, 40, 3),
    "wide layer": lambda: layers(40, WIDEST, 3),
    "most values": lambda: layers(1, MAX_VALUES_PER_RECORD - 2, 1),
    "long chain": lambda: pipeline(2, *[ops.Take([1, 0])] * 1001),
    "many loops": lambda: pipeline(2, *[ops.Softmax()] * 200),
    "much scratch": lambda: side_by_side(look_up_of_every_column(), 40),
}


@pytest.mark.parametrize("build", LARGE.values(), ids=LARGE)
def test_a_large_graph_runs_on_a_thread_with_a_small_stack(build):
    graph = build()
    kernel = Kernel(graph, cached=False)
    rows = np.random.default_rng(0).normal(size=(65, graph.input.size))
    usual = threading.stack_size(SMALL_STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as worker:
            batch, single = worker.map(kernel, (rows, rows[-1:]))
    finally:
        threading.stack_size(usual)
    np.testing.assert_allclose(single, evaluate(graph, rows[-1:]), rtol=1e-3, atol=1e-4)
    np.testing.assert_array_equal(batch[0][-1:], single[0])


def test_a_graph_that_needs_too_much_code_is_refused():
    with pytest.raises(VedetteError, match=r"too large to compile.*statements"):
        Kernel(pipeline(2, *[ops.Softmax()] * MAX_NODES), cached=False)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_WORKING_BYTES", "working memory"), ("MAX_CONSTANT_BYTES", "constants")],
)
def test_a_graph_that_needs_too_much_memory_is_refused(monkeypatch, limit, cause):
    monkeypatch.setattr(f"vedette.compiler.writer.{limit}", 1 << 20)
    with pytest.raises(VedetteError, match=f"too large to compile.*1 MB of {cause}"):
        Kernel(side_by_side(look_up_of_every_column(), 100), cached=False)
