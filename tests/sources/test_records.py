import numpy as np
import pytest

from tests.sources.reading import dataset
from vedette.errors import VedetteError
from vedette.graph import Input

TABLE = "size,service,label\n1,web,normal\n2,web,dos\n3,dns,scan\n4,,normal\n"


def test_binary_merges_the_attacks_and_keeps_a_lone_classs_name(save):
    data = dataset(save(TABLE)).binary()
    assert data.classes == ("normal", "attack")
    assert data.labels.tolist() == [0, 1, 1, 0]


def test_features_follow_another_models_order_and_vocabulary(save):
    features = dataset(save(TABLE)).features_for([Input("service", ("ssh", "web")), Input("size")])
    np.testing.assert_array_equal(features, [[1, 1], [1, 2], [-1, 3], [np.nan, 4]])


@pytest.mark.parametrize(
    ("name", "message"), [("rate", "reads rate"), ("service", "a number for one model")]
)
def test_an_input_that_cannot_be_supplied_is_named(save, name, message):
    with pytest.raises(VedetteError, match=message):
        dataset(save(TABLE)).features_for([Input(name)])
