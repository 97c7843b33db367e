"""Adapts a model to new labelled rows without the rows it was trained on.

The model is kept whole. Around each cluster of rows that it gets wrong, a correction multiplies
the odds of the right class by just enough. Everywhere else the probabilities stay as they were,
so nothing is forgotten; and inside, a record that the model is much surer about keeps its class.
"""

from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import log
from vedette.errors import VedetteError
from vedette.evaluate import measure
from vedette.graph import Array, Detector, Graph, GraphBuilder, ops
from vedette.learn import assemble
from vedette.learn.clusters import find_clusters
from vedette.learn.encoding import Encoding, log_encoding
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import probabilities
from vedette.learn.results import Training
from vedette.learn.split import split
from vedette.sources import Dataset
from vedette.sources.labels import benign_labels, class_key
from vedette.sources.thinning import thin
from vedette.units import format_seconds, format_size

_MAX_CLUSTERS = 48
_MAX_ROWS = 50_000
_ROWS_PER_CLUSTER = 8
_ROWS_TO_VALIDATE = 50
_NARROWEST = 0.25  # in the encoding's units: doublings for counts, whole ranges for rates
_REACH = 2.0  # times the distance of a cluster's farthest member
_OVERSHOOT = 4.0
_FLOOR = 1e-12  # a probability of zero could not be multiplied
_OTHER_CATEGORY_DISTANCE = 1e4


def adapt(detector: Detector, data: Dataset, options: TrainOptions) -> Training:
    """`data` has the detector's inputs. Labels that the detector lacks become new classes."""
    if not detector.benign:
        raise VedetteError("the model has no benign class; convert it again with benign=...")
    data = thin(_in_model_classes(detector, data), _MAX_ROWS, options.seed)
    base = _widened(detector, data)
    train = validation = data
    if len(data.labels) >= _ROWS_TO_VALIDATE:
        train, validation = split(data, options.seed)
    outcome = assemble.outcome_on(_corrected(base, train, options.seed), validation)
    before, after = measure(assemble.outcome_on(base, validation)), measure(outcome)
    rows = f"{before.rows:,} held-out rows" if train is not validation else "the rows given"
    log.info(
        "On %s: %.1f%% right before, %.1f%% after",
        rows,
        100 * before.accuracy,
        100 * after.accuracy,
    )

    adapted = _corrected(base, data, options.seed)
    card = {key: value for key, value in adapted.card.items() if key not in ("validation", "test")}
    card["adapted"] = {"rows": len(data.labels), "data_sha256": assemble.data_digest(data)}
    if train is not validation:
        card["adapted"]["validation"] = assemble.card_scores(after)
    adapted = replace(adapted, card=card)
    size, latency = assemble.finished_size(adapted), latency_s(adapted.graph, data.features)
    if not options.budget.admits(size, latency):
        raise VedetteError(
            f"the adapted model does not fit the budget: it needs {format_size(size)} and "
            f"{format_seconds(latency)}. Allow that, or train afresh on the old and new rows"
        )
    return Training(adapted, options.budget, train, validation, outcome)


def _in_model_classes(detector: Detector, data: Dataset) -> Dataset:
    classes, benign = (
        list(detector.classes),
        set(map(class_key, [*data.benign, *benign_labels(detector)])),
    )
    keys, attacks = [class_key(name) for name in classes], np.flatnonzero(detector.is_attack)
    positions = []
    for name in data.classes:
        if class_key(name) in keys:
            positions.append(keys.index(class_key(name)))
        elif class_key(name) in benign:
            positions.append(classes.index(detector.benign[0]))
        elif len(attacks) == 1:
            positions.append(int(attacks[0]))
        else:
            log.info("New class: %s", name)
            positions.append(len(classes))
            classes.append(name)
    labels = np.array(positions)[data.labels]
    return replace(data, labels=labels, classes=tuple(classes), benign=detector.benign)


def _widened(detector: Detector, data: Dataset) -> Detector:
    """With a place for each new class, and no probability at zero."""
    builder, count = GraphBuilder.extending(detector.graph), len(data.classes)
    widen = ops.Dense(np.eye(len(detector.classes), count), np.full(count, _FLOOR))
    graph = builder.build(builder.add(widen, detector.graph.outputs[0]))
    return replace(detector, graph=graph, classes=data.classes)


def _gain_needed(detector: Detector, odds: Array, label: int) -> Array:
    """What each row's probability of `label` must be multiplied by, for that to be its verdict."""
    own, others = odds[:, label], np.delete(odds, label, axis=1)
    same_side = np.delete(detector.is_attack == detector.is_attack[label], label)
    threshold = np.clip(detector.threshold or 0.5, _FLOOR, 1 - 1e-6)
    side_odds = (threshold / (1 - threshold)) ** (1 if detector.is_attack[label] else -1)
    across = others[:, ~same_side].sum(axis=1) * side_odds
    return np.maximum(others.max(axis=1), across) / own


def _corrected(base: Detector, data: Dataset, seed: int) -> Detector:
    predicted = assemble.outcome_on(base, data).predicted
    wrong = predicted != data.labels
    if not wrong.any():
        return base
    # The model's usual ranges stand in for its training rows, to give each column a scale.
    rows = data.features if base.usual is None else np.vstack([data.features, base.usual])
    encoding = log_encoding(replace(data, features=rows), open_ended=True)
    values, hot = encoding.values(data.features), encoding.hot_columns(data.features)
    odds = probabilities(base.graph, data.features).astype(np.float64)
    unit = np.minimum(encoding.deviation, 1)
    centres, scales, tables, reaches, gains, smallest = [], [], [], [], [], len(values)
    for label in np.unique(data.labels[wrong]):
        chosen = np.flatnonzero(wrong & (data.labels == label))
        allowed = max(1, _MAX_CLUSTERS * len(chosen) // wrong.sum())
        count = min(allowed, len(chosen) // _ROWS_PER_CLUSTER + 1)
        found = find_clusters(values[chosen], unit, count, _NARROWEST, seed)
        needed = _gain_needed(base, odds, label)
        for cluster, distances in enumerate(found.distance.evaluate(values).T):
            members = chosen[found.members == cluster]
            table = np.full(encoding.one_hot_width, _OTHER_CATEGORY_DISTANCE)
            table[hot[members]] = 0
            distances = distances + table[hot].sum(axis=1)
            gain = _OVERSHOOT * needed[members].max()
            harmed = ~wrong & (data.labels != label) & (needed < gain)
            if reach := _best_reach(distances[members], distances[harmed]):
                centres.append(found.distance.centres[:, cluster])
                scales.append(found.distance.scales[:, cluster])
                tables.append(table)
                reaches.append(reach)
                gains.append(np.eye(len(data.classes))[label] * min(gain, 1e30))
                smallest = min(smallest, len(members))
    if not reaches:
        return base
    distance = ops.Distance(np.transpose(centres), np.transpose(scales))
    graph = _graph(
        base.graph, encoding, distance, np.transpose(tables), np.array(reaches), np.array(gains)
    )
    # The centre of a cluster of one is that row.
    return replace(
        base, graph=graph, card=base.card | ({"holds_training_rows": True} if smallest < 3 else {})
    )


def _best_reach(helped: Array, harmed: Array) -> float:
    """As far as wanted, unless a shorter reach puts more rows right than wrong. 0 if none does."""
    wanted = _REACH * helped.max() + 1
    harmed = np.sort(harmed[harmed < wanted])
    reaches = np.append(harmed, wanted)
    profit = np.searchsorted(np.sort(helped), reaches) - np.arange(len(reaches))
    return float(reaches[profit.argmax()]) if profit.max() > 0 else 0


def _graph(
    base: Graph,
    encoding: Encoding,
    distance: ops.Distance,
    table: Array,
    reaches: Array,
    gains: Array,
) -> Graph:
    builder, count = GraphBuilder.extending(base), len(reaches)
    zeros, ones = np.zeros(count), np.ones(count)
    depth = builder.add(
        ops.Dense(-np.eye(count), reaches),
        builder.add(distance, encoding.add_values(builder)),
        *encoding.add_lookup(builder, -table),
    )
    factors = builder.chain(
        depth, ops.Clamp(zeros, zeros, ones), ops.Dense(gains, np.ones(gains.shape[1]))
    )
    product = builder.add(ops.Multiply(), base.outputs[0], factors)
    return builder.build(builder.add(ops.Normalize(), product))
