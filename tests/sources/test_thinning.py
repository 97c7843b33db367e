import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vedette.graph import Input
from vedette.sources import Dataset
from vedette.sources.thinning import cap_per_group, thin


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.integers(8, 300))
def test_the_cap_is_the_largest_that_fits(sizes, max_rows):
    fitting = [c for c in range(1, max(sizes) + 1) if sum(min(c, n) for n in sizes) <= max_rows]
    assert cap_per_group(np.array(sizes), max_rows) == max(fitting)


def test_thinning_keeps_every_rare_row_and_each_classs_weight():
    labels = np.repeat([0, 1, 2], [1000, 3, 200])
    rows = np.arange(1203, dtype=np.float32)[:, None]
    data = Dataset(rows, labels, labels, np.ones(1203), (Input("row"),), ("a", "b", "c"), ("a",))
    kept = thin(data, 103)
    assert np.bincount(kept.labels).tolist() == [50, 3, 50]
    assert kept.features[kept.labels == 1, 0].tolist() == [1000, 1001, 1002]
    assert np.bincount(kept.labels, kept.weights) == pytest.approx([1000, 3, 200])
