import numpy as np
import pytest

from vedette.compiler import Kernel
from vedette.federate.network import Network
from vedette.learn.encoding import log_encoding


@pytest.fixture(params=[((), (7, 5)), ((3, 4), (6,))], ids=["dense", "convolutional"])
def case(request, whole):
    rows = whole.rows.rows(np.arange(0, 4_000, 100))
    network = Network(log_encoding(rows), *request.param, len(rows.classes))
    return network, np.random.default_rng(0).normal(0, 0.3, network.size), rows


def test_the_gradient_is_the_slope_of_the_loss(case):
    network, weights, rows = case
    inputs, offsets = network.inputs(rows.features), np.linspace(-1, 1, network.classes)

    def loss(weights):
        logits = network.logits(weights, inputs) + offsets
        return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(inputs)), rows.labels])

    slopes = [
        (loss(weights + step) - loss(weights - step)) / 2e-6 for step in np.eye(network.size) * 1e-6
    ]
    assert network.gradient(weights, inputs, rows.labels, offsets) == pytest.approx(
        slopes, abs=1e-5
    )


def test_the_compiled_graph_gives_what_was_trained(case):
    network, weights, rows = case
    odds = np.exp(network.logits(weights, network.inputs(rows.features)))
    compiled = Kernel(network.graph(weights), cached=False)(rows.features)[0]
    assert compiled == pytest.approx(odds / odds.sum(1, keepdims=True), abs=5e-3)
