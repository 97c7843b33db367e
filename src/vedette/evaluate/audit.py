"""Flaws in labelled data that make a model's figures look better, or worse, than they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vedette.graph import Array, Input
from vedette.sources import Dataset
from vedette.sources.thinning import thin

# A column is a shortcut if, alone, it mends this share of the majority guess's mistakes.
SHORTCUT_GAIN = 0.9
_BLOCK_ROWS = 2048
_RULE_ROWS = 40_000
_FEWEST_RULE_ROWS = 40
_MOST_BINS = 256
_ROWS_PER_BIN = 10


@dataclass(frozen=True)
class Repeats:
    rows: int
    duplicates: int  # rows with the inputs and the label of an earlier row
    conflicting: int  # rows whose inputs also occur under another label
    accuracy_ceiling: float  # of any model that sees only these inputs, on these rows


@dataclass(frozen=True)
class Overlap:
    rows: int
    shared: int
    # None where there is no such row.
    accuracy_on_shared: float | None
    accuracy_on_rest: float | None


@dataclass(frozen=True)
class ColumnRule:
    """How well one column alone predicts the class, and attack against benign."""

    name: str
    accuracy: float
    binary_accuracy: float
    gain: float  # the larger share of the majority guess's mistakes mended, in either task


@dataclass(frozen=True)
class SingleColumns:
    majority_accuracy: float
    majority_binary_accuracy: float
    rules: tuple[ColumnRule, ...]  # by falling gain

    @property
    def shortcuts(self) -> tuple[ColumnRule, ...]:
        return tuple(rule for rule in self.rules if rule.gain >= SHORTCUT_GAIN)


def row_hashes(features: Array) -> Array:
    """64 bits for each row. Among a million rows, a collision has odds of 1 in 30 million."""
    shape = 2, features.shape[1]
    first, second = np.random.default_rng(0).integers(0, 2**64, shape, np.uint64) | np.uint64(1)
    hashes = np.empty(len(features), np.uint64)
    for start in range(0, len(features), _BLOCK_ROWS):
        values = features[start : start + _BLOCK_ROWS]
        # NaN and zero each have more than one bit pattern.
        values = np.where(np.isnan(values), np.nan, values + 0).astype(np.float32)
        mixed = values.view(np.uint32) * first
        mixed ^= mixed >> np.uint64(32)
        hashes[start : start + _BLOCK_ROWS] = mixed @ second
    return hashes


def find_repeats(*parts: Dataset) -> Repeats:
    """Over the rows of all the parts, which have the same inputs and classes."""
    classes = len(parts[0].classes)
    hashes = np.concatenate([row_hashes(part.features) for part in parts])
    groups = np.unique(hashes, return_inverse=True)[1]
    labels = np.concatenate([part.labels for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    pairs, pair_of_row = np.unique(groups * classes + labels, return_inverse=True)
    labels_in_group = np.bincount(pairs // classes)
    commonest = np.zeros(len(labels_in_group))
    np.maximum.at(commonest, pairs // classes, np.bincount(pair_of_row, weights))
    return Repeats(
        rows=len(labels),
        duplicates=len(labels) - len(pairs),
        conflicting=int((labels_in_group[groups] > 1).sum()),
        accuracy_ceiling=min(1.0, float(commonest.sum() / weights.sum())),
    )


def find_overlap(learnt: Sequence[Dataset], judged: Dataset, is_correct: Array) -> Overlap:
    """Which judged rows equal, in every input that they have, a row that the model learnt from."""
    seen = np.sort(
        np.concatenate([row_hashes(part.features_for(judged.inputs)) for part in learnt])
    )
    sought = row_hashes(judged.features)
    is_shared = seen[np.searchsorted(seen, sought).clip(max=len(seen) - 1)] == sought

    def accuracy(rows: Array) -> float | None:
        if not rows.any():
            return None
        return float(np.average(is_correct[rows], weights=judged.weights[rows]))

    return Overlap(len(sought), int(is_shared.sum()), accuracy(is_shared), accuracy(~is_shared))


def judge_single_columns(data: Dataset) -> SingleColumns | None:
    """Holte's one-rule classifier for each column, fitted on half of the rows and judged on the
    rest. None if there are too few rows, or only one class."""
    data = thin(data, _RULE_ROWS)
    rows = len(data.labels)
    if rows < _FEWEST_RULE_ROWS or (data.labels == data.labels[0]).all():
        return None
    fit, held = np.array_split(np.random.default_rng(0).permutation(rows), 2)
    tasks = data.labels, data.row_is_attack.astype(int)

    def accuracies(bins: Array) -> Array:
        return np.array([_rule_accuracy(bins, task, data.weights, fit, held) for task in tasks])

    majority, rules = accuracies(np.zeros(rows, int)), []
    for entry, values in zip(data.inputs, data.features.T, strict=True):
        reached = accuracies(_bins(entry, values, fit))
        gains = np.divide(reached - majority, 1 - majority, out=np.zeros(2), where=majority < 1)
        rules.append(ColumnRule(entry.name, *map(float, (*reached, gains.max()))))
    rules.sort(key=lambda rule: -rule.gain)
    return SingleColumns(float(majority[0]), float(majority[1]), tuple(rules))


def _bins(entry: Input, values: Array, fit: Array) -> Array:
    """Quantile ranges. Each edge is a bin too, so a common value or a category has its own."""
    ordered = np.sort(values[fit])
    step = 1 if entry.vocabulary is not None else max(_ROWS_PER_BIN, len(fit) // _MOST_BINS)
    edges = np.unique(np.append(ordered[::step], ordered[-1]))
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def _rule_accuracy(bins: Array, labels: Array, weights: Array, fit: Array, held: Array) -> float:
    classes = int(labels.max()) + 1
    cells = (bins.max() + 1) * classes
    votes = np.bincount(bins[fit] * classes + labels[fit], weights[fit], cells).reshape(-1, classes)
    guesses = np.where(votes.any(axis=1), votes.argmax(axis=1), votes.sum(axis=0).argmax())
    return float(np.average(guesses[bins[held]] == labels[held], weights=weights[held]))
