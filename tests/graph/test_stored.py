"""Files that earlier versions wrote keep their verdicts. Never regenerate one; add another.

Beside each NAME.vdt, NAME.json has rows and their probabilities, scores and classes. Those came
from ONNX Runtime, and for state.vdt from a hand calculation.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from vedette.compiler import Kernel
from vedette.graph import evaluate, file, ops

STORED = sorted(Path(__file__).with_name("stored").glob("*.vdt"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_keeps_its_verdicts(path):
    graph, stored = file.load(path).verdict_graph, json.loads(path.with_suffix(".json").read_text())
    rows = np.float32(stored["rows"])
    for probabilities, scores, classes in (evaluate(graph, rows), Kernel(graph)(rows)):
        np.testing.assert_allclose(probabilities, stored["probabilities"], atol=1e-5)
        np.testing.assert_allclose(scores.ravel(), stored["scores"], atol=1e-5)
        assert classes.ravel().tolist() == stored["classes"]


def test_every_operation_and_state_are_in_a_stored_model():
    graphs = [file.load(path).graph for path in STORED]
    assert {node.op.name for graph in graphs for node in graph.nodes} == set(ops.BY_NAME)
    assert any(graph.states for graph in graphs)
