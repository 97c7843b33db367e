"""The scikit-learn steps in front of a classifier: scalers, imputers and feature selectors."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from vedette.graph import Array, ops
from vedette.graph.ops.trees import LinkedTree
from vedette.learn.convert.classifier import library_of, refuse
from vedette.learn.convert.ensemble import NEVER_LEFT, NO_CHILD
from vedette.learn.convert.sklearn import FLOAT32_MAX, inputs_of, require_fitted

_INFINITY_BITS = int(np.float32(np.inf).view(np.int32))


def unwrap(fitted: Any) -> list[Any]:
    """The transformers that a row passes through, then the classifier."""
    if library_of(fitted) != "sklearn":
        return [fitted]
    if isinstance(fitted, BaseSearchCV):
        if not fitted.refit:
            refuse(fitted, "with refit=False it keeps no fitted model")
        require_fitted(fitted)
        return unwrap(fitted.best_estimator_)
    if isinstance(fitted, RFE):
        require_fitted(fitted)
        return [fitted, *unwrap(fitted.estimator_)]
    if isinstance(fitted, Pipeline) and (steps := _flatten(fitted)):
        return [*steps[:-1], *unwrap(steps[-1])]
    return [fitted]


def _flatten(step: Any) -> list[Any]:
    if type(step) is Pipeline:
        return [inner for _, outer in step.steps for inner in _flatten(outer)]
    return [] if step is None or step == "passthrough" else [step]


class Steps:
    """Fitted transformers, each output of which is a rising function of one input column."""

    def __init__(self, transformers: Sequence[Any]) -> None:
        self._transformers = transformers
        self.ops = [op for step in transformers for op in _ops_of(step)]
        self.inputs = inputs_of(transformers[0])
        self.sources = np.arange(len(self.inputs))  # the input column behind each output
        for op in self.ops:
            if isinstance(op, ops.Take):
                self.sources = self.sources[op.columns]

    def on_raw_columns(self, trees: Sequence[LinkedTree]) -> list[LinkedTree]:
        """The same trees, testing the inputs: `ops` round differently, and could flip a tie."""
        is_split = np.concatenate([tree.left != NO_CHILD for tree in trees])
        columns = np.concatenate([tree.columns for tree in trees]) * is_split
        thresholds = np.concatenate([tree.thresholds for tree in trees], dtype=np.float64)
        missing_left = np.concatenate([tree.missing_left for tree in trees])

        filled = self._transform(np.full((1, len(self.sources)), np.nan, np.float32))[0, columns]
        missing_left = np.where(np.isnan(filled), missing_left, filled <= thresholds)
        thresholds[is_split] = self._raw_thresholds(columns[is_split], thresholds[is_split])

        ends = np.cumsum([len(tree.left) for tree in trees])[:-1]
        parts = (np.split(part, ends) for part in (self.sources[columns], thresholds, missing_left))
        return [
            replace(tree, columns=raw_columns, thresholds=raw_thresholds, missing_left=left)
            for tree, raw_columns, raw_thresholds, left in zip(trees, *parts, strict=True)
        ]

    def _raw_thresholds(self, columns: Array, thresholds: Array) -> Array:
        """The largest float32 input that passes each test, by bisection on all tests at once."""
        rows = np.zeros(len(columns), np.int64)
        for column in np.unique(columns):
            chosen = columns == column
            rows[chosen] = np.unique(thresholds[chosen], return_inverse=True)[1]
        limits = np.zeros((rows.max(initial=0) + 1, len(self.sources)))
        limits[rows, columns] = thresholds

        passing = np.full(limits.shape, -_INFINITY_BITS - 1)
        failing = np.full(limits.shape, _INFINITY_BITS + 1)
        for _ in range((2 * _INFINITY_BITS).bit_length()):
            middle = ((passing + failing) // 2).clip(min=-_INFINITY_BITS)
            passes = self._transform(_float32_at(middle)) <= limits
            passing, failing = np.where(passes, middle, passing), np.where(passes, failing, middle)
        found = passing[rows, columns]
        raw = _float32_at(found.clip(min=-_INFINITY_BITS))
        return np.where(found < -_INFINITY_BITS, NEVER_LEFT, raw)

    def _transform(self, sources: Array) -> Array:
        """The real steps' outputs, given the value of the input behind each."""
        values = np.zeros((len(sources), len(self.inputs)), np.float32)
        values[:, self.sources] = sources
        # The steps would refuse infinity, and warn of overflow and of missing column names.
        with config_context(assume_finite=True), warnings.catch_warnings(action="ignore"):
            for step in self._transformers:
                values = np.array(step.transform(values), np.float32)
        return values


def _float32_at(ranks: Array) -> Array:
    """The float32 that lies so many steps from zero."""
    return np.copysign(np.abs(ranks).astype(np.int32).view(np.float32), ranks, dtype=np.float32)


def _ops_of(step: Any) -> list[ops.Op]:
    convert = _selector if isinstance(step, SelectorMixin) else _STEPS.get(type(step).__name__)
    if convert is None or library_of(step) != "sklearn":
        refuse(step, f"a pipeline step must be a feature selector or one of {', '.join(_STEPS)}")
    require_fitted(step)
    return convert(step)


def _scaled(step: Any, centre: Array | None, spread: Array | None) -> ops.Affine:
    """A column that was empty in training has NaN for both, and so no effect."""
    ones = np.ones(step.n_features_in_)
    return ops.Affine(
        0 * ones if centre is None else np.nan_to_num(centre),
        ones if spread is None else np.nan_to_num(1 / spread.astype(np.float64)),
    )


def _clipped(step: Any, low: float, high: float) -> list[ops.Op]:
    ones = np.ones(step.n_features_in_)
    return [ops.Clamp(0 * ones, low * ones, high * ones)] if getattr(step, "clip", False) else []


def _standard(step: Any) -> list[ops.Op]:
    return [_scaled(step, step.mean_ if step.with_mean else None, step.scale_)]


def _robust(step: Any) -> list[ops.Op]:
    return [_scaled(step, step.center_, step.scale_)]


def _min_max(step: Any) -> list[ops.Op]:
    spread = 1 / step.scale_.astype(np.float64)
    return [_scaled(step, -step.min_ * spread, spread), *_clipped(step, *step.feature_range)]


def _max_abs(step: Any) -> list[ops.Op]:
    return [_scaled(step, None, step.scale_), *_clipped(step, -1, 1)]


def _imputer(step: Any) -> list[ops.Op]:
    if not (isinstance(step.missing_values, float) and np.isnan(step.missing_values)):
        refuse(step, f"its missing_values is {step.missing_values!r}, not NaN")
    if step.add_indicator:
        refuse(step, "it adds indicator columns")
    if step._fit_dtype.kind not in "biuf":
        refuse(step, "it was fitted on columns that are not numbers")
    fill = step.statistics_.astype(np.float64)
    kept = np.flatnonzero(~np.isnan(fill) | step.keep_empty_features)
    # The imputer casts its values to the type it was fitted on, which may be an integer.
    fill = fill[kept].astype(getattr(step, "_fill_dtype", np.float64))
    limit = np.full(len(kept), FLOAT32_MAX)
    return [ops.Take(kept), ops.Clamp(fill, -limit, limit)]


def _selector(step: Any) -> list[ops.Op]:
    return [ops.Take(step.get_support(indices=True))]


_STEPS: dict[str, Callable[[Any], list[ops.Op]]] = {
    "StandardScaler": _standard,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "RobustScaler": _robust,
    "SimpleImputer": _imputer,
}
