"""Logistic regression, a linear SVM and naive Bayes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from vedette.graph import GraphBuilder, ops
from vedette.learn.encoding import log_encoding
from vedette.learn.neural.layers import Layer, float_graph, int8_graph, to_half
from vedette.learn.recipe import Fitted, Job, Recipe, training_rows
from vedette.sources.thinning import thin

# A few hundred weights are settled long before this.
_MAX_ROWS = 40_000
_ABSENT_CLASS_LOGIT = -30.0
# In standardized units. Without it, a feature that is constant in a class outvotes all others.
_VARIANCE_FLOOR = 0.01


def _fit_linear(job: Job, recipe: Recipe, model: Any) -> Fitted:
    encoding, data = log_encoding(job.train), thin(training_rows(job, recipe), _MAX_ROWS)
    rows = encoding.with_one_hot(data.features)
    model.fit(rows, data.labels, data.weights / data.weights.mean())
    weights, bias = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:
        weights, bias = weights * [0, 1], bias * [0, 1]
    classes = len(data.classes)
    layer = Layer(np.zeros((len(weights), classes)), np.full(classes, _ABSENT_CLASS_LOGIT))
    layer.weights[:, model.classes_], layer.bias[model.classes_] = weights, bias
    if recipe.int8:
        return Fitted(recipe, "", int8_graph(encoding, [layer], data.features))
    return Fitted(recipe, "", float_graph(encoding, [layer]))


def fit_logistic(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    yield _fit_linear(job, recipe, LogisticRegression(C=10, max_iter=100))


def fit_svm(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    """Its probabilities are a softmax of its margins: ordered, but not calibrated."""
    yield _fit_linear(job, recipe, LinearSVC(dual=False, max_iter=50, tol=1e-3))


def fit_bayes(job: Job, recipe: Recipe) -> Iterator[Fitted]:
    """Gaussian for numbers, and counts with one added for categories."""
    encoding, data = log_encoding(job.train), training_rows(job, recipe)
    values, hot = encoding.values(data.features), encoding.hot_columns(data.features)
    classes = len(data.classes)
    centres, scales = np.ones((2, encoding.numeric_width, classes))
    table, bias = np.zeros((encoding.one_hot_width, classes)), np.full(classes, -1e30)
    for label in np.unique(data.labels):
        rows = data.labels == label
        weights = data.weights[rows] / data.weights[rows].mean()
        centres[:, label] = np.average(values[rows], 0, weights)
        variance = np.average(np.square(values[rows] - centres[:, label]), 0, weights)
        scales[:, label] = (variance + _VARIANCE_FLOOR * encoding.deviation**2) ** -0.5
        counts = np.bincount(hot[rows].ravel(), weights.repeat(hot.shape[1]), len(table)) + 1
        sizes = encoding.categories.sizes if encoding.categories else np.zeros(0)
        table[:, label] = np.log(counts)
        totals = np.log(weights.sum() + sizes).sum()
        bias[label] = np.log(data.weights[rows].sum()) + np.log(scales[:, label]).sum() - totals
    builder = GraphBuilder(encoding.width)
    logits = builder.add(
        ops.Dense(-np.eye(classes) / 2, bias),
        builder.add(ops.Distance(to_half(centres), to_half(scales)), encoding.add_values(builder)),
        *encoding.add_lookup(builder, to_half(table)),
    )
    yield Fitted(recipe, "", builder.build(builder.add(ops.Softmax(), logits)))
