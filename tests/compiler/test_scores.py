"""`Model.scores` with arrays of every kind, from threads, and as a process ends."""

import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

from tests import graphs
from vedette.compiler import Kernel
from vedette.graph import evaluate, ops, pipeline
from vedette.model import Model

DETECTOR = graphs.detector("linear")
ROWS = graphs.rows(np.random.default_rng(0), 200, 5)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: rows[0],
        lambda rows: rows[:0],
        lambda rows: rows[::-2],
        lambda rows: rows.tolist(),
        lambda rows: rows.astype(">f4"),
        lambda rows: rows.astype(np.float64),
        lambda rows: np.asfortranarray(np.tile(rows, (500, 1))),
        lambda rows: np.frombuffer(b"?" + rows.tobytes(), np.float32, offset=1).reshape(-1, 5),
    ],
    ids=["plain", "one", "none", "strided", "lists", "swapped", "double", "columns", "unaligned"],
)
def test_an_array_is_scored_however_it_lies_in_memory(change):
    rows = change(ROWS)
    expected = evaluate(DETECTOR.graph, np.reshape(rows, (-1, 5)))[0]
    expected = expected.reshape(*np.shape(rows)[:-1], 3)
    np.testing.assert_allclose(Model(DETECTOR).scores(rows), expected, atol=1e-5, strict=True)


def test_threads_that_share_a_model_from_its_first_use_get_their_own_answers():
    # Wide enough to need a workspace, which calls must not share.
    layers = [ops.Dense(np.eye(*shape), np.zeros(shape[1])) for shape in ((2, 5000), (5000, 2))]
    model = Model(graphs.around(pipeline(2, *layers)))
    batches = [np.full((1 + 200 * (n % 3), 2), n, np.float32) for n in range(90)]
    with ThreadPoolExecutor(6) as workers:
        for rows, result in zip(batches, workers.map(model.scores, batches), strict=True):
            np.testing.assert_array_equal(result, rows)


def test_code_lives_as_long_as_its_function_and_no_longer():
    function, result = Kernel(DETECTOR.graph).unchecked, np.empty((len(ROWS), 3), np.float32)
    owned = [item for item in function.__self__ if isinstance(item, llvm.ExecutionEngine)]
    engine = weakref.ref(owned.pop())
    gc.collect()
    for count in (1, len(ROWS)):
        function(count, ROWS, result)
    np.testing.assert_allclose(result, evaluate(DETECTOR.graph, ROWS)[0], atol=1e-5)
    del function
    gc.collect()
    assert engine() is None


def test_a_model_that_has_compiled_can_be_pickled():
    model = Model(DETECTOR)
    expected = model.scores(ROWS)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).scores(ROWS), expected)


ENDS_WHILE_SCORING = """
import os, sys, threading, numpy as np, vedette
model, started = vedette.load(sys.argv[1]), threading.Event()
model.itself, rows = model, np.zeros((100_000, 5), np.float32)
model.scores(rows)
if hasattr(os, "fork") and threading.active_count() == 1:
    if not os.fork():
        os._exit(int(model.scores(rows).shape != (100_000, 3)))
    assert os.wait()[1] == 0
def work():
    while True:
        model.scores(rows)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""


def test_a_process_may_fork_and_may_end_while_a_thread_is_scoring(tmp_path):
    Model(DETECTOR).save(tmp_path / "model.vdt")
    command = [sys.executable, "-Wignore", "-c", ENDS_WHILE_SCORING, tmp_path / "model.vdt"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
