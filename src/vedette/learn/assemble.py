"""From a trained graph to a detector: only the inputs it reads, their usual ranges, its card."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from vedette.evaluate import Metrics, Outcome
from vedette.graph import INPUT, Array, Detector, Graph, ops, pipeline
from vedette.graph.file import to_bytes
from vedette.graph.graph import Node
from vedette.graph.ops.base import vector
from vedette.learn.recipe import compiled
from vedette.learn.results import Budget
from vedette.sources import Dataset

_USUAL_QUANTILES = (0.05, 0.5, 0.95)
_USUAL_ROWS = 50_000
_MAX_NAME_LENGTH = 100
_BYTES_FOR_CARD = 520
_PICKS_COLUMNS = (ops.Take, ops.Lookup, ops.Trees)


def usual_ranges(data: Dataset) -> Array:
    """Of benign rows. For a category, the commonest one three times over."""
    benign = data.features[~data.row_is_attack]
    usual = np.zeros((len(_USUAL_QUANTILES), len(data.inputs)), np.float32)
    for column, entry in enumerate(data.inputs):
        values = benign[:: len(benign) // _USUAL_ROWS + 1, column]
        if not len(values := values[np.isfinite(values)]):
            continue
        if entry.vocabulary is None:
            usual[:, column] = np.quantile(values, _USUAL_QUANTILES, method="nearest")
        else:
            usual[:, column] = np.bincount(values.astype(int) + 1).argmax() - 1
    return usual


def data_digest(data: Dataset) -> str:
    """Of the records as read, so the same rows give the same digest however they were saved."""
    digest = hashlib.sha256(np.nan_to_num(data.features + np.float32(0), nan=-1e38).tobytes())
    digest.update(data.labels.astype(np.int32).tobytes())
    return digest.hexdigest()[:32]


def card_scores(metrics: Metrics) -> dict[str, Any]:
    figures = {
        "accuracy": metrics.accuracy,
        "macro_f1": metrics.macro.f1,
        "false_positive_rate": metrics.false_positive_rate,
        "detection_rate": metrics.detection_rate,
    }
    return {"rows": metrics.rows} | {k: v if v is None else round(v, 4) for k, v in figures.items()}


def blank_detector(data: Dataset, seed: int, budget: Budget) -> Detector:
    """All that comes from the data alone, around a graph that says every class is as likely."""
    card = {
        "seed": seed,
        "rows": round(data.weights.sum()),
        "data_sha256": data_digest(data),
        "label": data.label_column,
        "benign_labels": list(data.benign_labels) if data.benign_labels != data.benign else None,
        "families": data.families,
        "max_fpr": budget.false_positive_rate,
        **budget.card,
    }
    return Detector(
        pipeline(len(data.inputs), ops.Take(np.zeros(len(data.classes))), ops.Softmax()),
        data.inputs,
        data.classes,
        data.benign,
        usual=usual_ranges(data),
        profile=data.profile,
        card={key: value for key, value in card.items() if value is not None},
    )


def with_card(detector: Detector, name: str, validation: Metrics) -> Detector:
    card = {
        "model": name[:_MAX_NAME_LENGTH],
        **detector.card,
        "validation": card_scores(validation),
    }
    return replace(detector, card=card)


def finished_size(detector: Detector) -> int:
    """At least the file's size once its name, threshold and scores are filled in."""
    return len(to_bytes(detector)) + _BYTES_FOR_CARD


def without_unused_inputs(detector: Detector) -> Detector:
    """So that the file is smaller, and a table need not have columns that change nothing."""
    graph = detector.graph
    readers = [node.op for node in graph.nodes if INPUT in node.inputs]
    pickers = [op for op in readers if isinstance(op, _PICKS_COLUMNS)]
    if len(pickers) < len(readers):
        return detector
    used = np.unique(np.concatenate([op.columns for op in pickers]))
    used = used if len(used) else np.array([0])

    def renumbered(node: Node) -> Node:
        if INPUT not in node.inputs or not isinstance(node.op, _PICKS_COLUMNS):
            return node
        return Node(replace(node.op, columns=np.searchsorted(used, node.op.columns)), node.inputs)

    return replace(
        detector,
        graph=Graph(vector(len(used)), tuple(map(renumbered, graph.nodes)), graph.outputs),
        inputs=tuple(detector.inputs[column] for column in used),
        usual=None if detector.usual is None else detector.usual[:, used],
    )


def outcome_on(detector: Detector, data: Dataset) -> Outcome:
    """`data` must have the detector's classes."""
    _, scores, predicted = compiled(detector.verdict_graph)(data.features_for(detector.inputs))
    return Outcome(
        data.classes, data.is_attack, data.labels, predicted[:, 0], scores[:, 0], data.weights
    )


def gated_outcome(data: Dataset, probabilities: Array, scores: Array, flagged: Array) -> Outcome:
    """A flagged row takes its likeliest attack class, and any other its likeliest benign one."""
    on_its_side = np.where(flagged[:, np.newaxis] == data.is_attack, probabilities, -1)
    predicted = on_its_side.argmax(axis=1)
    return Outcome(data.classes, data.is_attack, data.labels, predicted, scores, data.weights)
