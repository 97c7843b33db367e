"""Splits that keep identical rows on one side."""

from dataclasses import replace

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.sources import Dataset

VALIDATION_SHARE = 0.2
MAX_CATEGORIES = 255
# A row repeated this often within its kind is too much of that kind to keep from training.
_DOMINANT_SHARE = 0.02


def duplicate_groups(features: Array) -> Array:
    """For each row, the position of the first row equal to it."""
    hashes = np.zeros(len(features), np.uint64)
    for column in features.T:
        bits = np.where(np.isnan(column), np.float32(np.nan), column + np.float32(0)).view(
            np.uint32
        )
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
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
