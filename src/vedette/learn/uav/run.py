"""One training run, from flights."""

import math
from dataclasses import replace

import numpy as np

from vedette.compiler import Kernel
from vedette.compiler.timing import latency_s
from vedette.console import counted, listing, log
from vedette.errors import UsageError, VedetteError
from vedette.evaluate import Outcome, measure
from vedette.graph import Detector
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.novelty.benign_only import (
    ANOMALY,
    DEFAULT_FALSE_POSITIVE_RATE,
    train_benign_only,
)
from vedette.learn.results import Budget, Training
from vedette.learn.supervised import train_supervised
from vedette.learn.task import Task
from vedette.learn.uav.dataset import Flights, load_flights
from vedette.learn.uav.whole import on_raw_samples
from vedette.sources import Dataset
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading
from vedette.sources.uav.features import FEATURES
from vedette.units import format_seconds, format_size


def train(reading: Reading, task: Task) -> Training:
    if task.base:
        raise UsageError(
            "--from does not go with flights; train on the old and new flights together"
        )
    columns, budget = _chosen_features(task.columns), task.options.limits
    flights = load_flights(reading, task.columns, task.options.seed)
    data = flights.data.columns(columns)
    log.info(
        "Read %s in %s: %s",
        counted(len(data.labels), "GPS sample"),
        counted(len(flights.starts), "flight"),
        listing(data.classes),
    )
    if task.columns.benign_only and budget.false_positive_rate is None:
        budget = replace(budget, false_positive_rate=_default_ceiling(data))
    options = replace(task.options, budget=_left_for_classifier(budget, flights, data))
    training = (train_benign_only if task.columns.benign_only else train_supervised)(data, options)

    outcome = _outcome(on_raw_samples(training.validated or training.detector), flights)
    detector = on_raw_samples(training.detector)
    card = detector.card | {"flights": len(flights.starts)}
    card["validation"] = assemble.card_scores(measure(outcome))
    return replace(
        training,
        detector=replace(detector, card=card),
        budget=replace(training.budget, size_bytes=budget.size_bytes, latency_s=budget.latency_s),
        validated=training.validated or training.detector,
        outcome=outcome,
    )


def _chosen_features(columns: TableOptions) -> list[int]:
    if unknown := set(columns.features + columns.keep + columns.drop) - set(FEATURES):
        raise UsageError(f"flights have no feature {min(unknown)!r}; see `vedette features`")
    # Without attacks to learn from, a flight would be strange for having more satellites.
    usable = [name for name, levels in FEATURES.items() if levels or not columns.benign_only]
    if columns.benign_only:  # zero in most flights, so that the least of it would be strange
        usable.remove("lasting_satellite_drop")
    wanted = {*(columns.features or usable), *columns.keep} - set(columns.drop)
    if not wanted:
        raise UsageError("no feature is left to learn from")
    return [column for column, name in enumerate(FEATURES) if name in wanted]


def _default_ceiling(data: Dataset) -> float:
    """A flight of a few minutes has too few samples to vouch for the usual ceiling."""
    assert data.held_out is not None
    ceiling = max(DEFAULT_FALSE_POSITIVE_RATE, math.ceil(100 / (data.held_out.sum() + 1)) / 100)
    if ceiling > DEFAULT_FALSE_POSITIVE_RATE:
        log.info("So few samples can hold false alarms only to %.0f%%", 100 * ceiling)
    return ceiling


def _left_for_classifier(budget: Budget, flights: Flights, data: Dataset) -> Budget:
    """The features take their share of the budget first."""
    data.require_benign()
    if len(data.classes) == 1:
        data = replace(data, classes=(*data.classes, ANOMALY))
    bare = replace(assemble.blank_detector(data, 0, budget), threshold=EVEN_ODDS)
    whole = on_raw_samples(bare)
    if budget.size_bytes is not None:
        size = assemble.finished_size(whole)
        if size >= budget.size_bytes:
            raise VedetteError(f"the features alone take {format_size(size)}; raise --max-size")
        budget = replace(budget, size_bytes=budget.size_bytes - size + assemble.finished_size(bare))
    if budget.latency_s is not None:
        latency = latency_s(whole.graph, flights.signals)
        if latency >= budget.latency_s:
            raise VedetteError(
                f"the features alone take {format_seconds(latency)}; raise --max-latency"
            )
        budget = replace(budget, latency_s=budget.latency_s - latency)
    budget.require_device_room(whole, "the features alone")
    need, counted_twice = map(budget.footprint, (whole, assemble.without_unused_inputs(bare)))
    if need and counted_twice:
        flash, ram = budget.flash_bytes, budget.ram_bytes
        budget = replace(
            budget,
            flash_bytes=flash and flash - need.flash_bytes + counted_twice.flash_bytes,
            ram_bytes=ram and ram - need.ram_bytes + counted_twice.ram_bytes,
        )
    return budget


def _outcome(detector: Detector, flights: Flights) -> Outcome:
    """On the validation samples, each flight run from its start."""
    kernel, data = Kernel(detector.verdict_graph, cached=False), flights.data
    results = [kernel(signals) for signals in np.split(flights.signals, flights.starts[1:])]
    _, scores, classes = (np.concatenate(x)[data.held_out] for x in zip(*results, strict=True))
    labels = data.labels[data.held_out]
    return Outcome(detector.classes, detector.is_attack, labels, classes[:, 0], scores[:, 0])
