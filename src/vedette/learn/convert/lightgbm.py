"""Reads LightGBM's text model. Splits follow `NumericalDecision` and `CategoricalDecision`."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vedette.graph import Array
from vedette.graph.ops.trees import LinkedTree
from vedette.learn.convert import links
from vedette.learn.convert.classifier import (
    NOT_A_CLASSIFIER,
    NOT_FITTED,
    Classifier,
    name_inputs,
    refuse,
)
from vedette.learn.convert.ensemble import (
    NO_CHILD,
    Ensemble,
    SpanSplit,
    class_of,
    code_spans,
    just_below,
    splits_with_missing_span,
)

# LightGBM reads any value of at most this size as 0.
_ZERO = float(np.float32(1e-35))
_BELOW_ZERO = float(just_below(-_ZERO))
# The fields of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_TYPE = 0b0001, 0b0010, 0b1100
_MISSING_NONE, _MISSING_ZERO = 0b0000, 0b0100
_LINKS = {
    "binary": links.softmax,
    "cross_entropy": links.softmax,
    "multiclass": links.softmax,
    "multiclassova": links.one_versus_rest,
}


@dataclass(frozen=True)
class _Model:
    header: dict[str, str]
    trees: list[LinkedTree]
    span_splits: dict[tuple[int, int], SpanSplit]
    footer: str


def lightgbm_trees(booster: Any) -> list[LinkedTree]:
    """The trees up to the best iteration. With two classes, every tree's target is class 1."""
    model = _parse(booster)
    if model.span_splits:
        refuse(booster, "it has splits that a threshold cannot express")
    return model.trees


def read(fitted: Any) -> Classifier:
    kind = type(fitted).__name__
    if kind not in ("LGBMClassifier", "Booster"):
        refuse(fitted, NOT_A_CLASSIFIER)
    if kind != "Booster" and not fitted.__sklearn_is_fitted__():
        refuse(fitted, NOT_FITTED)
    if kind != "Booster" and fitted.get_params().get("pred_early_stop"):
        refuse(fitted, "with pred_early_stop it skips trees for some rows")
    booster = fitted if kind == "Booster" else fitted.booster_
    model = _parse(booster)
    if not model.trees:
        refuse(fitted, NOT_FITTED)
    objective, *settings = model.header.get("objective", "custom").split()
    if objective not in _LINKS:
        refuse(fitted, f"its objective is {objective}, not one of {', '.join(_LINKS)}")

    outputs = int(model.header["num_tree_per_iteration"])
    scale = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    if "average_output" in model.header:
        scale /= len(model.trees) // outputs
    trees = [replace(tree, values=tree.values * scale) for tree in model.trees]
    classes = max(outputs, 2)
    labels = np.arange(classes) if kind == "Booster" else fitted.classes_
    if len(labels) > 1 and len(labels) != classes:
        refuse(fitted, f"it has {len(labels)} classes, but its objective gives {classes}")

    names = booster.feature_name()
    unnamed = names == [f"Column_{column}" for column in range(len(names))]
    inputs = name_inputs(len(names), None if unnamed else names, _categories(booster, model))
    ensemble = Ensemble(trees, np.zeros(classes), _LINKS[objective], model.span_splits)
    return Classifier(ensemble, inputs, labels)


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.split("\n"))


def _parse(booster: Any) -> _Model:
    body, _, footer = booster.model_to_string().partition("\nend of trees")
    header, *entries = map(_fields, body.split("\nTree="))
    outputs = int(header["num_tree_per_iteration"])
    trees, zero_is_missing, span_splits = [], [], {}
    for position, entry in enumerate(entries):
        if entry.get("is_linear") == "1":
            refuse(booster, "it has linear trees")
        tree, decisions = _tree(entry, class_of(position % outputs, outputs))
        trees.append(tree)
        zero_is_missing.append(decisions & (_MISSING_TYPE | _CATEGORICAL) == _MISSING_ZERO)
        for node in np.flatnonzero(decisions & _CATEGORICAL).tolist():
            span_splits[position, node] = _category_split(entry, node)
    if any(flags.any() for flags in zero_is_missing):
        span_splits |= splits_with_missing_span(trees, (-_ZERO, _ZERO), zero_is_missing)
    return _Model(header, trees, span_splits, footer)


def _tree(entry: dict[str, str], target: int) -> tuple[LinkedTree, Array]:
    """The splits, then the leaves; and each node's decision type."""
    leaves = int(entry["num_leaves"])

    def per_split(key: str, dtype: type, of_leaves: int = 0) -> Array:
        return np.array([*map(dtype, entry[key].split()), *[of_leaves] * leaves], dtype)

    def children(key: str) -> Array:
        child = per_split(key, int)
        child = np.where(child < 0, leaves - 1 + ~child, child)
        child[leaves - 1 :] = NO_CHILD
        return child

    decisions, thresholds = per_split("decision_type", int), per_split("threshold", float)
    near_zero = np.where(thresholds < 0, _BELOW_ZERO, _ZERO)
    nan_is_zero = decisions & _MISSING_TYPE == _MISSING_NONE
    values = [0.0] * (leaves - 1) + [*map(float, entry["leaf_value"].split())]
    tree = LinkedTree(
        left=children("left_child"),
        right=children("right_child"),
        columns=per_split("split_feature", int),
        thresholds=np.where(np.abs(thresholds) <= _ZERO, near_zero, thresholds),
        missing_left=np.where(nan_is_zero, thresholds >= 0, decisions & _DEFAULT_LEFT != 0),
        values=np.array(values)[:, np.newaxis],
        target=target,
    )
    return tree, decisions


def _category_split(entry: dict[str, str], node: int) -> SpanSplit:
    """The codes in a bit set go left. NaN and all other codes go right."""
    bit_set = int(float(entry["threshold"].split()[node]))
    start, stop = map(int, entry["cat_boundaries"].split()[bit_set : bit_set + 2])
    words = np.array(entry["cat_threshold"].split()[start:stop], "<u4")
    codes = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()
    # A value is cut towards zero, so code 0 also takes in everything above -1.
    spans = code_spans(codes) + ((-float(just_below(1)), 0.0),) * (0 in codes)
    column = int(entry["split_feature"].split()[node])
    return SpanSplit(column, spans, inside_left=True, missing_left=False)


def _categories(booster: Any, model: _Model) -> dict[int, list[object]]:
    """LightGBM keeps the categories of pandas columns, but not which columns those were."""
    if not (categories := booster.pandas_categorical):
        return {}
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]$", model.footer, re.MULTILINE)
    columns = sorted(map(int, listed[1].split(","))) if listed else []
    by_column = dict(zip(columns, categories, strict=False))
    seen = model.header["feature_infos"].split()
    if len(columns) != len(categories) or any(
        int(code) >= len(values)
        for column, values in by_column.items()
        for code in re.findall(r"-?\d+", seen[column])
    ):
        refuse(
            booster,
            "it does not record which columns were pandas categoricals; fit it with every "
            "categorical feature, and no other column, as an unordered pandas categorical",
        )
    return by_column
