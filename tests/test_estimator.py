import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vedette import VedetteClassifier

X, Y = make_classification(600, 6, n_informative=4, n_classes=3, class_sep=2, random_state=0)


def test_it_works_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), VedetteClassifier("boosted", epochs=10))
    assert cross_val_score(pipeline, X, Y, cv=3).min() > 0.85


def test_a_grid_search_can_set_its_parameters():
    rings = (np.square(X[:, :2] - X[:, :2].mean(axis=0)).sum(axis=1) > 6).astype(int)
    search = GridSearchCV(VedetteClassifier(), {"family": ["logistic", "tree"]}, cv=2)
    assert search.fit(X, rings).best_params_ == {"family": "tree"}


@pytest.mark.parametrize("names", [[9, 2, 50], ["a", "A", " a"], [2.0, 1.0, -1.0]])
def test_labels_come_back_as_they_were_given(names):
    labels = np.array(names)[Y]
    fitted = pickle.loads(pickle.dumps(VedetteClassifier("tree").fit(X, labels)))
    assert (fitted.predict(X) == labels).mean() > 0.95
    likeliest = fitted.classes_[fitted.predict_proba(X).argmax(axis=1)]
    np.testing.assert_array_equal(likeliest, fitted.predict(X))


def test_a_frame_may_hold_text_and_keeps_every_column():
    frame = pd.DataFrame({"id": np.array(["u", "v", "w"])[Y], "label": X[:, 0]})
    fitted = VedetteClassifier("tree").fit(frame, Y)
    assert fitted.score(frame, Y) == 1
    assert fitted.model_.predict(frame).tolist() == list(map(str, Y))


@pytest.mark.parametrize("seed", [np.int64(3), np.random.RandomState(0), None])
def test_one_column_and_any_kind_of_seed_will_do(seed):
    fitted = VedetteClassifier("tree", random_state=seed).fit(X[:, :1], X[:, 0] > 0)
    assert fitted.predict([[-5], [5]]).tolist() == [False, True]
