"""Reads scikit-learn's classifiers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from vedette.graph import INPUT, Array, Graph, GraphBuilder, Input, ops, pipeline
from vedette.graph.ops.distance import MAX_NEIGHBOURS
from vedette.graph.ops.trees import LinkedTree, float32_at_most
from vedette.learn.convert import links
from vedette.learn.convert.classifier import (
    NOT_A_CLASSIFIER,
    NOT_FITTED,
    SEVERAL_TARGETS,
    Classifier,
    name_inputs,
    refuse,
)
from vedette.learn.convert.ensemble import NO_CHILD, Ensemble, SpanSplit, class_of, per_class

FLOAT32_MAX = float(np.finfo(np.float32).max)
# Inputs are limited so that one term of a sum, or of a sum of squares, stays below these.
_MAX_TERM, _MAX_GAP = 1e25, 1e14
_MAX_COORDINATE = 1e17
# Float32 cancels an intercept of this size only to about 0.001.
_MAX_INTERCEPT = 1e4
_HASHED_SPLIT = 2
_SGD_LINKS = {"log_loss": links.one_versus_rest, "modified_huber": links.modified_huber}


def read(fitted: Any) -> Classifier:
    kind = type(fitted).__name__
    if kind in ("SVC", "NuSVC"):
        refuse(fitted, "kernel SVMs are not supported; LinearSVC is")
    if kind not in _MODELS:
        known = hasattr(fitted, "__sklearn_tags__") and is_classifier(fitted)
        refuse(fitted, f"it is not one of {', '.join(_MODELS)}" if known else NOT_A_CLASSIFIER)
    require_fitted(fitted)
    binarizer = getattr(fitted, "_label_binarizer", None)
    if isinstance(fitted.classes_, list) or "multilabel" in getattr(binarizer, "y_type_", ""):
        refuse(fitted, SEVERAL_TARGETS)
    if len(fitted.classes_) < 2:
        refuse(fitted, "it was fitted on one class")
    return Classifier(_MODELS[kind](fitted), inputs_of(fitted), fitted.classes_)


def require_fitted(fitted: Any) -> None:
    try:
        check_is_fitted(fitted)
    except NotFittedError:
        refuse(fitted, NOT_FITTED)


def inputs_of(fitted: Any) -> tuple[Input, ...]:
    names = getattr(fitted, "feature_names_in_", None)
    return name_inputs(fitted.n_features_in_, names, _vocabularies(fitted))


def linked_tree(tree: Any, values: Array, target: int = 0) -> LinkedTree:
    return LinkedTree(
        left=tree.children_left,
        right=tree.children_right,
        columns=tree.feature,
        thresholds=tree.threshold,
        missing_left=tree.missing_go_to_left.astype(bool),
        values=values,
        target=target,
    )


def _forest(fitted: Any) -> Ensemble:
    members = [member.tree_ for member in getattr(fitted, "estimators_", [fitted])]
    trees = [linked_tree(tree, tree.value[:, 0]) for tree in members]
    categories, span_splits = _category_inputs(fitted), {}
    for position, (member, tree) in enumerate(zip(members, trees, strict=True)):
        for node in np.flatnonzero(np.isin(tree.columns, list(categories))).tolist():
            words, values = member._left_cat_bitset[node], categories[tree.columns[node]]
            sides = _hashed_sides if member.split_kind[node] == _HASHED_SPLIT else _listed_sides
            span_splits[position, node] = _category_split(tree, node, sides(words, values), values)
    return Ensemble(trees, np.zeros(len(fitted.classes_)), links.vote_shares, span_splits)


def _gradient_boosting(fitted: Any) -> Ensemble:
    if fitted.init not in (None, "zero"):
        refuse(fitted, "it starts from another model (init)")
    scale = 2 if fitted.loss == "exponential" else 1
    start = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_), np.float32))[0]
    step = fitted.learning_rate * scale
    trees = [
        linked_tree(member.tree_, member.tree_.value[:, 0] * step, class_of(output, len(start)))
        for stage in fitted.estimators_
        for output, member in enumerate(stage)
    ]
    return Ensemble(trees, per_class(start * scale), links.softmax)


def _categories(fitted: Any) -> dict[int, Array]:
    """The values of each categorical column, in the order of its codes."""
    if getattr(fitted, "is_categorical_", None) is None:
        return {}
    steps = fitted._preprocessor.named_transformers_
    encoder = steps["encoder" if "encoder" in steps else "categorical"]
    columns = np.flatnonzero(fitted.is_categorical_).tolist()
    # NaN, the only value that differs from itself, is listed last but has no code.
    return {
        c: values[values == values] for c, values in zip(columns, encoder.categories_, strict=True)
    }


def _vocabularies(fitted: Any) -> dict[int, Array]:
    """A column of numbers that was only declared categorical stays a column of numbers."""
    from_dtype = isinstance(getattr(fitted, "categorical_features", None), str)
    return {
        column: values
        for column, values in _categories(fitted).items()
        if from_dtype or values.dtype.kind not in "iuf"
    }


def _category_inputs(fitted: Any) -> dict[int, Array]:
    """What the graph is given for each category: its number, or its place in the vocabulary."""
    places = {column: np.arange(len(values)) for column, values in _vocabularies(fitted).items()}
    return _categories(fitted) | places


def _histogram_boosting(fitted: Any) -> Ensemble:
    categories = _category_inputs(fitted)
    # Its trees number the categorical columns first.
    others = [column for column in range(fitted.n_features_in_) if column not in categories]
    sources, start = np.array([*categories, *others]), fitted._baseline_prediction[0]
    trees: list[LinkedTree] = []
    span_splits = {}
    for stage in fitted._predictors:
        for output, predictor in enumerate(stage):
            nodes = predictor.nodes
            tree = LinkedTree(
                left=np.where(nodes["is_leaf"], NO_CHILD, nodes["left"].astype(int)),
                right=np.where(nodes["is_leaf"], NO_CHILD, nodes["right"].astype(int)),
                columns=sources[nodes["feature_idx"]],
                thresholds=nodes["num_threshold"],
                missing_left=nodes["missing_go_to_left"].astype(bool),
                values=nodes["value"][:, np.newaxis],
                target=class_of(output, len(start)),
            )
            for node in np.flatnonzero(nodes["is_categorical"]).tolist():
                words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
                values = categories[tree.columns[node]]
                sides = _listed_sides(words, values)
                span_splits[len(trees), node] = _category_split(tree, node, sides, values)
            trees.append(tree)
    return Ensemble(trees, per_class(start), links.softmax, span_splits)


def _listed_sides(words: Array, values: Array) -> Array:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")[: len(values)]


def _hashed_sides(words: Array, values: Array) -> Array:
    """An extra tree keeps a seed, and sends each category where its hash says."""
    from sklearn.tree._utils import _py_mix_uint32

    return np.array([_py_mix_uint32(int(words[0]) ^ code) & 1 for code in range(len(values))])


def _category_split(tree: LinkedTree, node: int, goes_left: Array, values: Array) -> SpanSplit:
    """A value that is not exactly one of the categories goes the way of NaN."""
    missing_left = bool(tree.missing_left[node])
    named = values[(goes_left != missing_left) & (float32_at_most(values) == values)]
    spans = tuple((float(value), float(value)) for value in named)
    return SpanSplit(int(tree.columns[node]), spans, not missing_left, missing_left)


def _dense_array(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)


def _finite(gains: Array, most: float) -> ops.Clamp:
    """NaN becomes 0, and no input times one of its row of gains is above `most`."""
    limit = most / np.maximum(np.abs(gains).max(axis=1).astype(np.float64), most / FLOAT32_MAX)
    limit = np.minimum(limit, FLOAT32_MAX)
    return ops.Clamp(np.zeros(len(limit)), -limit, limit)


def _coefficients(fitted: Any) -> tuple[Array, Array]:
    weights = np.atleast_2d(_dense_array(fitted.coef_)).T
    return weights, np.broadcast_to(fitted.intercept_, weights.shape[1]).astype(np.float64)


def _margins(weights: Array, bias: Array, link: links.Link, *before: ops.Op) -> Graph:
    dense = ops.Dense(per_class(weights), per_class(bias))
    builder = GraphBuilder(len(weights))
    margins = builder.chain(INPUT, *before, _finite(weights, _MAX_TERM), dense)
    return builder.build(builder.inline(link(len(dense.bias)), margins))


def _linear(fitted: Any) -> Graph:
    weights, bias = _coefficients(fitted)
    if np.abs(bias).max() > _MAX_INTERCEPT:
        refuse(fitted, "float32 cannot cancel its huge intercept; fit it behind a StandardScaler")
    # Before 1.8, logistic regression could also fit each class against the rest.
    scheme = getattr(fitted, "multi_class", "auto")
    if hasattr(fitted, "predict_proba") and scheme not in ("auto", "deprecated"):
        refuse(fitted, "it was fitted with the multi_class option")
    against_rest = getattr(fitted, "solver", None) == "liblinear" and len(bias) > 1
    return _margins(weights, bias, links.one_versus_rest if against_rest else links.softmax)


def _stochastic(fitted: Any) -> Graph:
    weights, bias = _coefficients(fitted)
    link = _SGD_LINKS.get(fitted.loss, links.softmax)
    if len(bias) == 1 and link is links.modified_huber:
        return _margins(weights * [-1, 1], bias * [-1, 1], link)
    return _margins(weights, bias, link if len(bias) > 1 else links.softmax)


def _discriminant(fitted: Any) -> Graph:
    """Centred first: far from zero, the products would cancel against the intercept."""
    weights, bias = _coefficients(fitted)
    centring = ops.Affine(fitted.priors_ @ fitted.means_, np.ones(len(weights)))
    bias = bias + centring.centre @ weights
    if len(bias) > 1:
        # Softmax ignores what all classes share, which may be most of each margin.
        weights, bias = weights - weights.mean(axis=1, keepdims=True), bias - bias.mean()
    return _margins(weights, bias, links.softmax, centring)


def _bayes(fitted: Any) -> Graph:
    means, variances = fitted.theta_.T.astype(np.float64), fitted.var_.T.astype(np.float64)
    if not (variances > 0).all():
        refuse(fitted, "a variance is zero; raise var_smoothing")
    width, classes = means.shape
    # The narrowest class needs the most digits, so it is the one that is moved to zero.
    centring = ops.Affine(means[np.arange(width), variances.argmin(axis=1)], np.ones(width))
    # A column that is alike in all classes adds the same to each, and could drown the others.
    telling = (np.ptp(means, axis=1) > 0) | (np.ptp(variances, axis=1) > 0)
    scales = telling[:, np.newaxis] / np.sqrt(2 * variances)
    with np.errstate(divide="ignore"):
        peaks = np.log(fitted.class_prior_) - np.log(variances).sum(axis=0) / 2
    return pipeline(
        width,
        centring,
        _finite(scales, _MAX_GAP),
        ops.Distance(means - centring.centre[:, np.newaxis], scales),
        ops.Affine(np.maximum(peaks - peaks.max(), -FLOAT32_MAX), -np.ones(classes)),
        ops.Softmax(),
    )


def _neighbours(fitted: Any) -> Graph:
    if fitted.weights not in ("uniform", None):
        refuse(fitted, "its weights are not uniform")
    if fitted.effective_metric_ not in ("euclidean", "l2", "sqeuclidean"):
        refuse(fitted, f"its metric is {fitted.effective_metric_}, not Euclidean")
    points = _dense_array(fitted._fit_X)
    if fitted.n_neighbors > (most := min(len(points), MAX_NEIGHBOURS)):
        refuse(fitted, f"n_neighbors is over {most}")
    if np.abs(points).max() > _MAX_COORDINATE:
        refuse(fitted, "its squared distances overflow float32; fit it behind a scaler")
    limit = np.full(points.shape[1], _MAX_COORDINATE)
    return pipeline(
        len(limit),
        ops.Clamp(points.mean(axis=0), -limit, limit),
        ops.Neighbours(points, fitted._y, int(fitted.n_neighbors), len(fitted.classes_)),
        ops.Normalize(),
    )


def _network(fitted: Any) -> Graph:
    weights, biases, activation = fitted.coefs_, fitted.intercepts_, fitted.activation
    layers: list[ops.Op] = [_finite(weights[0], _MAX_TERM)]
    for matrix, bias in zip(weights[:-1], biases[:-1], strict=True):
        if activation == "tanh":  # which is 2 * sigmoid(2 * x) - 1
            half = np.full(len(bias), 0.5)
            layers += [ops.Dense(2 * matrix, 2 * bias), ops.Sigmoid(), ops.Affine(half, 1 / half)]
        else:
            layers.append(ops.Dense(matrix, bias, relu=activation == "relu"))
            layers += [ops.Sigmoid()] * (activation == "logistic")
    last = ops.Dense(per_class(weights[-1]), per_class(biases[-1]))
    return pipeline(fitted.n_features_in_, *layers, last, ops.Softmax())


_MODELS: dict[str, Callable[[Any], Ensemble | Graph]] = {
    "DecisionTreeClassifier": _forest,
    "ExtraTreeClassifier": _forest,
    "RandomForestClassifier": _forest,
    "ExtraTreesClassifier": _forest,
    "GradientBoostingClassifier": _gradient_boosting,
    "HistGradientBoostingClassifier": _histogram_boosting,
    "LogisticRegression": _linear,
    "LogisticRegressionCV": _linear,
    "LinearSVC": _linear,
    "RidgeClassifier": _linear,
    "RidgeClassifierCV": _linear,
    "SGDClassifier": _stochastic,
    "Perceptron": _stochastic,
    "LinearDiscriminantAnalysis": _discriminant,
    "GaussianNB": _bayes,
    "KNeighborsClassifier": _neighbours,
    "MLPClassifier": _network,
}
