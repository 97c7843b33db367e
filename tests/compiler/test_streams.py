"""One batch of records that belong to several streams."""

import numpy as np
import pytest

from tests import graphs
from vedette.compiler import Kernel, Streams
from vedette.errors import VedetteError
from vedette.graph import evaluate
from vedette.graph import signals as s


def totals():
    total = s.Memory(100)
    return s.trace(total.becomes(total + s.record(1)))


def test_each_slot_carries_on_until_it_is_begun_again():
    streams, ones = Streams(totals(), 3), np.ones((5, 1), np.uint8)
    assert streams(ones, np.array([0, 2, 0, ~0, 0]))[0].ravel().tolist() == [
        101,
        101,
        102,
        101,
        102,
    ]
    assert streams(ones[:2] / 2)[0].ravel().tolist() == [102.5, 103]
    streams.restart(0)
    assert streams(ones[:3], np.uint8([0, 1, 2]))[0].ravel().tolist() == [101, 101, 102]


@pytest.mark.parametrize("in_integers", [False, True])
def test_mixed_streams_of_frames_score_as_they_do_apart(in_integers):
    random, graph = np.random.default_rng(0), graphs.frame_detector(in_integers).graph
    frames, slots = random.integers(0, 256, (150, 80), np.uint8)[:, :58], random.integers(0, 3, 150)
    streams = Streams(graph, 3)
    parts = [streams(frames[part], slots[part])[0] for part in np.split(np.arange(150), [0, 1, 70])]
    for slot in range(3):
        (alone,) = evaluate(graph, frames[slots == slot])
        np.testing.assert_allclose(np.concatenate(parts)[slots == slot], alone, atol=1e-5)


def test_a_graph_without_state_runs_too():
    graph, rows = graphs.detector("linear").graph, graphs.rows(np.random.default_rng(0), 9, 5)
    np.testing.assert_allclose(Streams(graph)(rows), evaluate(graph, rows), atol=1e-5)


@pytest.mark.parametrize("slots", [[0, 3], [0, ~3], [0, 2**32], [0], [0.0, 1.0]])
def test_a_bad_slot_is_refused(slots):
    with pytest.raises(VedetteError, match="slot"):
        Streams(totals(), 3)(np.ones((2, 1)), np.array(slots))


@pytest.mark.parametrize("position", [np.nan, -5, 1e30, 2.5])
def test_a_damaged_state_writes_nothing_outside_itself(position):
    kernel = Kernel(s.trace(s.window(s.record(1), 3)))
    memory = np.zeros(100, np.float32)
    state = memory[48 : 48 + len(kernel.new_state())]
    state[:] = position
    assert kernel(np.float32([[1], [2], [3]]), state)[0][-1].tolist() == [1, 2, 3]
    assert not memory[:48].any()
    assert not memory[48 + len(state) :].any()
