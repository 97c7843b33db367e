"""Vedette as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from vedette.api import train
from vedette.graph import Array
from vedette.model import Model, names
from vedette.sources.labels import choose_benign
from vedette.sources.tables import as_frame

_LABEL = "label"


class VedetteClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """For pipelines and cross-validation. It uses every column given; frames may hold text.

    `benign` names the harmless classes; where their names do not say, the commonest class is
    taken. The other parameters are those of `vedette.train`. `model_` is the fitted model.
    """

    def __init__(
        self,
        family: str = "auto",
        *,
        max_size: str | int | None = None,
        max_latency: str | float | None = None,
        max_fpr: str | float | None = None,
        benign: Any = None,
        effort: int = 1,
        epochs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.family = family
        self.max_size = max_size
        self.max_latency = max_latency
        self.max_fpr = max_fpr
        self.benign = benign
        self.effort = effort
        self.epochs = epochs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, data: Any, *, reset: bool) -> pl.DataFrame:
        """Under neutral names, so that none is taken for a label or for a known data set."""
        if hasattr(data, "columns"):
            frame = as_frame(validate_data(self, data, reset=reset, skip_check_array=True))
        else:
            rows = validate_data(self, data, reset=reset, dtype=np.float32, ensure_all_finite=False)
            frame = pl.DataFrame(rows, orient="row")
        return frame.rename({name: f"x{i}" for i, name in enumerate(frame.columns)})

    def fit(self, X: Any, y: Any) -> Self:
        frame, y = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2 or len(codes) != len(frame):
            raise ValueError("y needs one label for each row of X, and more than one class")
        classes = tuple(map(str, self.classes_))
        benign = choose_benign(classes, names(self.benign)) or (
            classes[np.bincount(codes).argmax()],
        )
        settings = self.get_params() | {"benign": [classes.index(name) for name in benign]}
        seed = settings.pop("random_state") or 0
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        labelled = frame.with_columns(pl.Series(_LABEL, codes))
        detector = train(
            labelled, label=_LABEL, features=frame.columns, seed=seed, **settings
        ).detector
        # With no ceiling, the likeliest class wins, as scikit-learn expects.
        threshold = None if self.max_fpr is None else detector.threshold
        self._model = Model(replace(detector, classes=classes, benign=benign, threshold=threshold))
        titles = getattr(self, "feature_names_in_", frame.columns)
        inputs = tuple(replace(i, name=str(titles[int(i.name[1:])])) for i in detector.inputs)
        self.model_ = Model(replace(self._model.detector, inputs=inputs))
        return self

    def _verdicts(self, data: Any) -> list[Array]:
        check_is_fitted(self)
        return self._model.verdicts(self._model.features(self._frame(data, reset=False)))

    def predict(self, X: Any) -> Array:
        indices = self._verdicts(X)[2][:, 0]
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> Array:
        probabilities = self._verdicts(X)[0].astype(np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)
