"""Lines the labels of records up with a model's classes and verdicts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from vedette.console import counted, listing, log
from vedette.detect.verdicts import Verdicts
from vedette.errors import VedetteError
from vedette.evaluate.metrics import Metrics, Outcome, measure
from vedette.graph import Array, Detector, Input
from vedette.graph.detector import MAX_CLASSES
from vedette.sources import Dataset
from vedette.sources.labels import (
    ATTACK,
    benign_labels,
    class_key,
    guess_benign,
    may_be_benign,
    too_many_classes,
)
from vedette.sources.reading import Reading

SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Judged:
    outcome: Outcome
    # A random sample of the records, for the report: their positions, and their features.
    sample: Array
    features: Array

    @cached_property
    def metrics(self) -> Metrics:
        return measure(self.outcome)

    @property
    def is_correct(self) -> Array:
        return (self.outcome.truth == self.outcome.predicted)[self.sample]

    def sampled_rows(self, inputs: tuple[Input, ...]) -> Dataset:
        outcome = self.outcome
        labels = outcome.truth[self.sample].astype(np.int64)
        weights = outcome.row_weights[self.sample]
        benign = tuple(outcome.classes[label] for label in np.flatnonzero(~outcome.is_attack))
        return Dataset(self.features, labels, labels, weights, inputs, outcome.classes, benign)


def judge(detector: Detector, batches: Iterable[Verdicts], reading: Reading) -> Judged:
    known = {class_key(name) for name in detector.classes}
    random, names = np.random.default_rng(0), dict[str, int]()
    parts: list[tuple[Array, Array, Array]] = []
    sampled: list[tuple[Array, Array, Array]] = []
    rows = unlabelled = 0
    is_binary = len(detector.classes) - len(detector.benign) == 1
    harmless = [*reading.benign, *benign_labels(detector)]

    for records in batches:
        assert records.labels is not None
        codes = {}
        for name in records.labels.drop_nulls().unique().sort():
            family = records.family_of(name)
            by_family = class_key(name) not in known and class_key(family) in known
            label = family if by_family else name
            is_extra = is_binary and len(names) >= MAX_CLASSES and label not in names
            if is_extra and not may_be_benign(label, harmless):
                label = ATTACK
            codes[name] = names.setdefault(label, len(names))
        if len(names) > MAX_CLASSES and not is_binary:
            raise too_many_classes(records.origin, names)
        truth = records.labels.replace_strict(codes, default=-1, return_dtype=pl.Int16).to_numpy()
        kept = np.flatnonzero(truth >= 0)
        parts.append((truth[kept], records.classes[kept], records.scores[kept]))
        first, rows = rows, rows + len(kept)
        unlabelled += len(truth) - len(kept)
        # The chance of being sampled falls as rows come in, so this is narrowed again at the end.
        ranks = random.random(len(kept))
        chosen = np.flatnonzero(ranks * rows < SAMPLE_ROWS)
        sampled.append((ranks[chosen], first + chosen, records.features[kept[chosen]]))
    if not rows:
        cause = "the label is empty in every row" if unlabelled else "has no records"
        raise VedetteError(f"{reading.name}: {cause}")
    if unlabelled:
        log.info("skipped %s with no label", counted(unlabelled, "row"))
    ranks, positions, features = map(np.concatenate, zip(*sampled, strict=True))
    truth, predicted, scores = map(np.concatenate, zip(*parts, strict=True))
    outcome = _line_up(detector, reading, list(names), truth, predicted, scores)
    is_sampled = ranks * rows < SAMPLE_ROWS
    return Judged(outcome, positions[is_sampled], features[is_sampled])


def _benign_keys(detector: Detector, labels: list[str], reading: Reading) -> set[str]:
    keys, known = set(map(class_key, labels)), set(map(class_key, detector.classes))
    if unknown := [name for name in reading.benign if name and class_key(name) not in keys]:
        raise VedetteError(f"{reading.name}: has no class {unknown[0]!r}, only {listing(labels)}")
    # A label that the model knows keeps its meaning, whatever its name suggests.
    settled = known if detector.benign else ()
    guessed = [name for name in guess_benign(labels) if class_key(name) not in settled]
    benign = set(map(class_key, [*(reading.benign or guessed), *benign_labels(detector)]))
    if keys.isdisjoint(benign) and any(key.isdecimal() for key in keys - known):
        raise VedetteError(
            f"{reading.name}: which of {listing(labels)} is benign? Say so with --benign"
        )
    return benign


def _line_up(
    detector: Detector,
    reading: Reading,
    labels: list[str],
    truth: Array,
    predicted: Array,
    scores: Array,
) -> Outcome:
    """Where the data and the model name no attack alike, only attack against benign is judged."""
    keys, benign = [class_key(label) for label in labels], _benign_keys(detector, labels, reading)
    is_attack = np.array([key not in benign for key in keys])
    model_attacks = [name for name in detector.classes if name not in detector.benign]
    shares_attack = not is_attack.any() or any(class_key(name) in keys for name in model_attacks)
    if detector.benign and (len(model_attacks) == 1 or not shares_attack):
        if len(model_attacks) > 1:
            log.info(
                "%s: its attack classes are not the model's; judging attack against benign",
                reading.name,
            )
        pair = (detector.benign[0], model_attacks[0] if len(model_attacks) == 1 else ATTACK)
        truth, predicted = is_attack[truth].astype(int), detector.is_attack[predicted].astype(int)
        return Outcome(pair, np.array([False, True]), truth, predicted, scores)

    classes = list(detector.classes)
    index = {class_key(name): i for i, name in enumerate(classes)}
    for label, key in zip(labels, keys, strict=True):
        if key in index:
            continue
        if key in benign and detector.benign:
            index[key] = classes.index(detector.benign[0])
        else:
            index[key] = len(classes)
            classes.append(label)
    attack_classes = np.array([class_key(name) not in benign for name in classes])
    truth = np.array([index[key] for key in keys])[truth]
    return Outcome(tuple(classes), attack_classes, truth, predicted, scores)
