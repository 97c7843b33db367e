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
from vedette.learn.results import Budget, Training
from vedette.learn.split import split
from vedette.sources import Dataset
from vedette.sources.labels import benign_labels, class_key, require_benign_class
from vedette.sources.thinning import thin
from vedette.units import format_seconds, format_size

_MAX_ROWS = 50_000
_ROWS_TO_VALIDATE = 50


def adapt(detector: Detector, data: Dataset, options: TrainOptions) -> Training:
    """`data` has the detector's inputs. Labels that the detector lacks become new classes."""
    require_benign_class(detector)
    data = thin(_in_model_classes(detector, data), _MAX_ROWS, options.seed)
    base = _widened(detector, data)
    holds_out = len(data.labels) >= _ROWS_TO_VALIDATE
    train, validation = split(data, options.seed) if holds_out else (data, data)
    adapted = with_corrections(base, train, options.seed)
    outcome = assemble.outcome_on(adapted, validation)
    before, after = measure(assemble.outcome_on(base, validation)), measure(outcome)
    rows = f"{before.rows:,} held-out rows" if holds_out else "the rows given"
    log.info(f"On {rows}: {before.accuracy:.1%} right before, {after.accuracy:.1%} after")

    if holds_out:
        adapted = with_corrections(base, data, options.seed)
    right = assemble.outcome_on(adapted, data).predicted == data.labels
    log.info(f"The adapted model gets {right.sum():,} of the {len(right):,} rows given right")
    outdated = _outdated_entries(base, data)
    card = {key: value for key, value in adapted.card.items() if key not in outdated}
    card["adapted"] = {"rows": len(data.labels), "data_sha256": assemble.data_digest(data)}
    if holds_out:
        card["adapted"]["validation"] = assemble.card_scores(after)
    adapted = replace(adapted, card=card | options.budget.card)
    _require_fit(adapted, data, options.budget)
    return Training(adapted, options.budget, train, validation, outcome)


def _outdated_entries(base: Detector, data: Dataset) -> list[str]:
    """Of the card: they were measured on rows that are not at hand, and may no longer hold."""
    outdated = ["validation", "test"]
    # A correction towards a benign class only lowers scores, and so keeps the ceiling.
    missed = assemble.outcome_on(base, data).predicted != data.labels
    if "max_fpr" in base.card and data.row_is_attack[missed].any():
        log.info("It flags more than before, so its false-alarm ceiling is no longer promised")
        outdated.append("max_fpr")
    return outdated


def _require_fit(adapted: Detector, data: Dataset, budget: Budget) -> None:
    size, is_timed = assemble.finished_size(adapted), budget.latency_s is not None
    latency = latency_s(adapted.graph, data.features) if is_timed else 0
    if not budget.admits(size, latency):
        needs = format_size(size) + (f" and {format_seconds(latency)}" if is_timed else "")
        raise VedetteError(
            f"the adapted model does not fit the budget: it needs {needs}. "
            "Allow that, or train afresh on the old and new rows"
        )


def _in_model_classes(detector: Detector, data: Dataset) -> Dataset:
    classes = list(detector.classes)
    benign = set(map(class_key, [*data.benign, *benign_labels(detector)]))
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
