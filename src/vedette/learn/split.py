"""Splits that keep identical rows on one side, and the rows that thresholds are set on."""

import numpy as np

from vedette.errors import VedetteError
from vedette.evaluate.audit import row_hashes
from vedette.graph import Array
from vedette.sources import Dataset

VALIDATION_SHARE = 0.2
# A row this common in its kind is sure to come again. Neither side would be typical without it.
_DOMINANT_SHARE, _DOMINANT_ROWS = 0.02, 20
_COPIES_THAT_RECUR = 5


def duplicate_groups(features: Array) -> Array:
    """For each row, the position of the first row equal to it."""
    _, first, group = np.unique(row_hashes(features), return_index=True, return_inverse=True)
    return first[group]


def held_out(kinds: Array, groups: Array, share: float, seed: int) -> Array:
    """A mask of `share` of each kind's groups. Every kind keeps a group for training."""
    random, sizes = np.random.default_rng(seed), np.bincount(groups, minlength=len(groups))
    chosen = np.zeros(len(groups), bool)
    for kind in np.unique(kinds):
        leaders = np.flatnonzero((kinds == kind) & (sizes > 0))
        count = min(round(share * len(leaders)), len(leaders) - 1)
        chosen[random.choice(leaders, max(0, count), replace=False)] = True
    return chosen[groups]


def _copies(groups: Array) -> Array:
    """For each row, the size of its group."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[group]


def split(data: Dataset, seed: int, share: float = VALIDATION_SHARE) -> tuple[Dataset, Dataset]:
    """Training and validation rows. Only a row that dominates its kind has copies on both sides."""
    if data.held_out is not None:
        return data.rows(~data.held_out), data.rows(data.held_out)
    groups = duplicate_groups(data.features)
    least = np.maximum(_DOMINANT_ROWS, _DOMINANT_SHARE * np.bincount(data.kinds)[data.kinds])
    dominant = groups[_copies(groups * (data.kinds.max() + 1) + data.kinds) > least]
    groups = np.where(np.isin(groups, dominant), np.arange(len(groups)), groups)
    mask = held_out(data.kinds, groups, share, seed)
    if not mask.any():
        raise VedetteError(
            f"{len(data.labels)} rows are too few to train on: a class needs three that differ"
        )
    return data.rows(~mask), data.rows(mask)


def evenly(weights: Array) -> Array:
    """The positions of a sample in which every row stands for as many records."""
    heaviest = weights.max(initial=0)
    return np.flatnonzero(np.random.default_rng(0).random(len(weights)) * heaviest < weights)


def benign_part(data: Dataset) -> Dataset:
    return data.rows(~data.row_is_attack)


def benign_sample(data: Dataset) -> Dataset:
    benign = benign_part(data)
    return benign.rows(evenly(benign.weights))


def with_recurring(train: Dataset, validation: Dataset) -> Array:
    """A second sample of the benign records to come, on which a ceiling must hold too.

    In it, rows with many copies come again, whichever side they fell on: a single such row can be
    worth the whole ceiling.
    """
    learnt = benign_part(train)
    both = learnt.joined(benign_part(validation))
    recurs = _copies(duplicate_groups(both.features)) >= _COPIES_THAT_RECUR
    is_new = np.arange(len(recurs)) >= len(learnt.labels)
    rare = ~recurs
    share = is_new[rare].mean() if is_new[rare].any() else VALIDATION_SHARE
    return both.features[evenly(both.weights * np.where(recurs, share, is_new))]
