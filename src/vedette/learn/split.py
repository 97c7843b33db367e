"""Splits that keep identical rows on one side."""

from dataclasses import replace

import numpy as np

from vedette.errors import VedetteError
from vedette.evaluate.audit import row_hashes
from vedette.graph import Array, Input
from vedette.sources import Dataset

VALIDATION_SHARE = 0.2
MAX_CATEGORIES = 255
# A row repeated this often within its kind is too much of that kind to keep from training.
_DOMINANT_SHARE = 0.02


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
        modest = leaders[sizes[leaders] <= max(1, _DOMINANT_SHARE * sizes[leaders].sum())]
        count = min(round(share * len(leaders)), len(leaders) - 1)
        if count > 0:
            pool = modest if len(modest) >= count else leaders
            chosen[random.choice(pool, count, replace=False)] = True
    return chosen[groups]


def split(data: Dataset, seed: int, share: float = VALIDATION_SHARE) -> tuple[Dataset, Dataset]:
    mask = held_out(data.kinds, duplicate_groups(data.features), share, seed)
    if not mask.any():
        raise VedetteError(
            f"{len(data.labels)} rows are too few to train on: a class needs three that differ"
        )
    return data.rows(~mask), data.rows(mask)


def trim_vocabularies(data: Dataset, min_rows: int = 2) -> Dataset:
    """Very rare categories become unseen, which gives a model something to learn that from.

    The rest run from rare to common, so a tree also takes an unseen one (-1) as the rarest.
    """
    inputs = list(data.inputs)
    for column, entry in enumerate(inputs):
        if entry.vocabulary is not None:
            codes = data.features[:, column]
            counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(entry.vocabulary))
            ranked = sorted(zip(counts.tolist(), entry.vocabulary, strict=True))
            kept = [text for count, text in ranked if count >= min_rows][-MAX_CATEGORIES:]
            inputs[column] = Input(entry.name, tuple(kept))
    return replace(data, features=data.features_for(inputs), inputs=tuple(inputs))
