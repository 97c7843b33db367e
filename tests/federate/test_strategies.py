import numpy as np
import pytest

from vedette.federate.settings import AGGREGATORS
from vedette.federate.strategies import STRATEGIES, geometric_median


def test_the_geometric_median_of_a_triangle_is_its_fermat_point():
    corners = np.array([[0.0, 0], [1, 0], [0, 1]])
    assert geometric_median(corners) == pytest.approx([(3 - 3**0.5) / 6] * 2, abs=2e-3)


def test_it_is_the_crossing_of_the_diagonals_of_a_convex_quadrilateral():
    corners = np.array([[0.0, 0], [4, 0], [9, 9], [0, 4]])
    assert geometric_median(corners) == pytest.approx([2, 2], abs=1e-2)


def test_a_majority_at_one_point_holds_it_however_far_the_others_are():
    points = np.array([[1.0, 2]] * 3 + [[3e38, -3e38]] * 2)
    assert geometric_median(points) == pytest.approx([1, 2])


def test_two_far_points_of_five_move_it_no_further_than_the_others_spread():
    points = np.array([[0.0, 0], [1, 0], [0, 1], [1e30, 1e30], [1e30, 1e30]])
    assert np.abs(geometric_median(points)).max() < 2


def test_every_aggregator_has_a_strategy():
    assert tuple(STRATEGIES) == AGGREGATORS
