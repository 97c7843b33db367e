import math

import numpy as np
import pytest
import torch

from vedette.learn.encoding import min_max_encoding
from vedette.learn.neural.network import (
    Examples,
    Schedule,
    distillation_loss,
    fit_network,
    initial_layers,
    polynomial_sparsity,
)
from vedette.sources.options import TableOptions
from vedette.sources.tables import open_tables
from vedette.sources.tables.dataset import load_dataset


def test_distillation_is_kl_from_the_teacher_times_the_temperature_squared():
    # At temperature 3, odds of 8 to 1 become 2 to 1.
    loss = distillation_loss(torch.zeros(1, 2), torch.tensor([[8 / 9, 1 / 9]]))
    expected = 9 * (2 / 3 * math.log(4 / 3) + 1 / 3 * math.log(2 / 3))
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("done", "sparsity"), [(0, 0), (0.5, 0.7), (1, 0.8), (2, 0.8)])
def test_sparsity_follows_the_cubic_schedule(done, sparsity):
    assert polynomial_sparsity(0.8, done) == pytest.approx(sparsity)


def test_training_stops_early_with_the_best_weights(flows):
    """Validation has the opposite labels, so the first epoch is the best there is."""
    data = load_dataset(open_tables(flows), TableOptions(binary=True))
    encoding = min_max_encoding(data)
    start = initial_layers([encoding.numeric_width + encoding.one_hot_width, 4, 2], seed=0)
    sides = [Examples(data.features, y, data.weights) for y in (data.labels, 1 - data.labels)]

    def weights(epochs):
        schedule = Schedule(epochs, 64, 1e-2, patience=2, anneal=False)
        return fit_network("", encoding, start, *sides, schedule, seed=0)[0][0].weights

    np.testing.assert_array_equal(weights(epochs=10**9), weights(epochs=1))
