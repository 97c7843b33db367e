"""One adaptation: match the classes, correct the model, judge it, and write its card."""

from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import log
from vedette.errors import VedetteError
from vedette.evaluate import measure
from vedette.graph import Detector, GraphBuilder, ops
from vedette.learn import assemble
from vedette.learn.adapt.corrections import FLOOR, with_corrections
from vedette.learn.options import TrainOptions
from vedette.learn.results import Training
from vedette.learn.split import split
from vedette.sources import Dataset
from vedette.sources.labels import benign_labels, class_key
from vedette.sources.thinning import thin
from vedette.units import format_seconds, format_size

_MAX_ROWS = 50_000
_ROWS_TO_VALIDATE = 50


def adapt(detector: Detector, data: Dataset, options: TrainOptions) -> Training:
    """`data` has the detector's inputs. Labels that the detector lacks become new classes."""
    if not detector.benign:
        raise VedetteError("the model has no benign class; convert it again with benign=...")
    data = thin(_in_model_classes(detector, data), _MAX_ROWS, options.seed)
    base = _widened(detector, data)
    train = validation = data
    if len(data.labels) >= _ROWS_TO_VALIDATE:
        train, validation = split(data, options.seed)
    adapted = with_corrections(base, train, options.seed)
    outcome = assemble.outcome_on(adapted, validation)
    before, after = measure(assemble.outcome_on(base, validation)), measure(outcome)
    rows = f"{before.rows:,} held-out rows" if train is not validation else "the rows given"
    log.info(
        "On %s: %.1f%% right before, %.1f%% after",
        rows,
        100 * before.accuracy,
        100 * after.accuracy,
    )

    if train is not data:
        adapted = with_corrections(base, data, options.seed)
    right = assemble.outcome_on(adapted, data).predicted == data.labels
    log.info(
        "The adapted model gets %s of the %s rows given right",
        f"{right.sum():,}",
        f"{len(right):,}",
    )
    # These were measured on rows that are not at hand, and may no longer hold.
    outdated = ["validation", "test"]
    # A correction towards a benign class only lowers scores, and so keeps the ceiling.
    missed = assemble.outcome_on(base, data).predicted != data.labels
    if "max_fpr" in base.card and data.is_attack[data.labels[missed]].any():
        log.info("It flags more than before, so its false-alarm ceiling is no longer promised")
        outdated.append("max_fpr")
    card = {key: value for key, value in adapted.card.items() if key not in outdated}
    card["adapted"] = {"rows": len(data.labels), "data_sha256": assemble.data_digest(data)}
    if train is not validation:
        card["adapted"]["validation"] = assemble.card_scores(after)
    adapted = replace(adapted, card=card | options.budget.card)
    size, is_timed = assemble.finished_size(adapted), options.budget.latency_s is not None
    latency = latency_s(adapted.graph, data.features) if is_timed else 0
    if not options.budget.admits(size, latency):
        needs = format_size(size) + (f" and {format_seconds(latency)}" if is_timed else "")
        raise VedetteError(
            f"the adapted model does not fit the budget: it needs {needs}. "
            "Allow that, or train afresh on the old and new rows"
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
    widen = ops.Dense(np.eye(len(detector.classes), count), np.full(count, FLOOR))
    graph = builder.build(builder.add(widen, detector.graph.outputs[0]))
    return replace(detector, graph=graph, classes=data.classes)
