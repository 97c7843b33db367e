"""Reads XGBoost's JSON model. A split goes left if the value is below its condition."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from vedette.graph import Array
from vedette.graph.ops.trees import LinkedTree
from vedette.learn.convert import links
from vedette.learn.convert.classifier import (
    NOT_A_CLASSIFIER,
    NOT_FITTED,
    SEVERAL_TARGETS,
    Classifier,
    name_inputs,
    refuse,
)
from vedette.learn.convert.ensemble import (
    NO_CHILD,
    Ensemble,
    Span,
    SpanSplit,
    class_of,
    code_spans,
    just_below,
    per_class,
    splits_with_missing_span,
)

_LOGISTIC = ("binary:logistic", "reg:logistic")
_OBJECTIVES = (*_LOGISTIC, "multi:softprob", "multi:softmax")


def read(fitted: Any) -> Classifier:
    kind = type(fitted).__name__
    if kind not in ("XGBClassifier", "XGBRFClassifier", "Booster"):
        refuse(fitted, NOT_A_CLASSIFIER)
    if kind == "Booster":
        return _read_booster(fitted, rounds=None, missing=np.nan)
    if not fitted.__sklearn_is_fitted__():
        refuse(fitted, NOT_FITTED)
    # After early stopping the classifier predicts with its best round, and a Booster with all.
    best = getattr(fitted, "best_iteration", None)
    missing = np.nan if fitted.missing is None else float(np.float32(fitted.missing))
    return _read_booster(fitted.get_booster(), None if best is None else best + 1, missing)


def _read_booster(booster: Any, rounds: int | None, missing: float) -> Classifier:
    try:
        learner = json.loads(booster.save_raw("json"))["learner"]
    except ValueError:
        refuse(booster, NOT_FITTED)
    objective, shape = learner["objective"]["name"], learner["learner_model_param"]
    boosting = learner["gradient_booster"]
    if objective not in _OBJECTIVES:
        refuse(booster, f"its objective is {objective}, not one of {', '.join(_OBJECTIVES)}")
    if boosting["name"] == "gblinear":
        refuse(booster, "its booster is gblinear, not gbtree or dart")
    if int(shape.get("num_target", 1)) > 1:
        refuse(booster, SEVERAL_TARGETS)
    model = boosting.get("gbtree", boosting)["model"]
    entries = model["trees"][: None if rounds is None else model["iteration_indptr"][rounds]]
    if not entries:
        refuse(booster, NOT_FITTED)
    if any(int(entry["tree_param"]["size_leaf_vector"]) > 1 for entry in entries):
        refuse(booster, "it has vector leaves (multi_strategy='multi_output_tree')")

    outputs = max(int(shape["num_class"]), 1)
    weights = boosting.get("weight_drop") or model.get("weight_drop") or [1.0] * len(entries)
    trees = [
        _tree(entry, weight, class_of(output, outputs))
        for entry, weight, output in zip(entries, weights, model["tree_info"], strict=False)
    ]
    span_splits = {}
    if not np.isnan(missing):
        everywhere = [tree.left != NO_CHILD for tree in trees]
        span_splits = splits_with_missing_span(trees, (missing, missing), everywhere)
    for position, entry in enumerate(entries):
        for node, split in _category_splits(entry, missing).items():
            span_splits[position, node] = split

    base = np.broadcast_to(json.loads(shape["base_score"]), outputs).astype(np.float32)
    bias = per_class(_logit(base) if objective in _LOGISTIC else base)
    names = learner.get("feature_names") or None
    inputs = name_inputs(int(shape["num_feature"]), names, _categories(booster, model))
    ensemble = Ensemble(trees, bias, links.softmax, span_splits)
    return Classifier(ensemble, inputs, np.arange(len(bias)))


def _logit(probability: Array) -> Array:
    return np.log(probability / (1 - probability.astype(np.float64)))


def _tree(entry: dict[str, Any], weight: float, target: int) -> LinkedTree:
    conditions = np.array(entry["split_conditions"], np.float32)  # for a leaf, its value
    return LinkedTree(
        left=np.array(entry["left_children"]),
        right=np.array(entry["right_children"]),
        columns=np.array(entry["split_indices"]),
        thresholds=just_below(conditions),
        missing_left=np.array(entry["default_left"], bool),
        values=conditions[:, np.newaxis] * weight,
        target=target,
    )


def _category_splits(entry: dict[str, Any], missing: float) -> dict[int, SpanSplit]:
    """The listed codes go right. All other numbers, negative ones too, go left."""
    splits = {}
    keys = ("categories_nodes", "categories_segments", "categories_sizes")
    for node, start, size in zip(*(entry[key] for key in keys), strict=True):
        spans = code_spans(entry["categories"][start : start + size])
        missing_left = bool(entry["default_left"][node])
        if not np.isnan(missing):
            spans = _without(spans, missing) if missing_left else (*spans, (missing, missing))
        splits[node] = SpanSplit(entry["split_indices"][node], spans, False, missing_left)
    return splits


def _without(spans: tuple[Span, ...], value: float) -> tuple[Span, ...]:
    below, above = float(just_below(value)), -float(just_below(-value))
    parts = [(low, min(high, below)) for low, high in spans if low < value]
    return (*parts, *((max(low, above), high) for low, high in spans if high > value))


def _categories(booster: Any, model: dict[str, Any]) -> dict[int, list[Any]]:
    """The categories of each data frame column, which XGBoost keeps from version 3.1 on."""
    categories = {}
    for column, encoding in enumerate(model.get("cats", {}).get("enc", [])):
        values = encoding.get("utf8_bytes", encoding.get("values"))
        if values and "offsets" in encoding:
            # Before 3.5, XGBoost counted characters but stored bytes, and so garbled other text.
            if "values" in encoding and not all(0 <= byte < 0x80 for byte in values):
                refuse(booster, f"column {column} has non-ASCII categories; fit with XGBoost 3.5")
            text = bytes(values)
            values = [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]
        if values:
            categories[column] = values
    return categories
