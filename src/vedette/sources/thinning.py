"""Fewer rows of the common classes, and every row of the rare ones."""

from dataclasses import replace

import numpy as np

from vedette.graph import Array
from vedette.sources.records import Dataset


def cap_per_group(sizes: Array, max_rows: int) -> int:
    """The largest cap under which the groups add up to at most `max_rows`."""
    ascending = np.sort(sizes)
    caps = (max_rows - np.cumsum(ascending) + ascending) // np.arange(len(sizes), 0, -1)
    binding = np.flatnonzero(caps < ascending)
    return max(1, int(caps[binding[0]] if len(binding) else ascending[-1]))


def lowest_ranked(groups: Array, ranks: Array, cap: int) -> Array:
    """The positions, in order, of each group's `cap` rows of lowest rank."""
    order = np.lexsort((ranks, groups))
    place_in_group = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.sort(order[place_in_group < cap])


def thin(data: Dataset, max_rows: int, seed: int = 0) -> Dataset:
    """The weights grow so that each kind of row still counts for as much."""
    if len(data.labels) <= max_rows:
        return data
    cap = cap_per_group(np.bincount(data.kinds), max_rows)
    kept = data.rows(
        lowest_ranked(data.kinds, np.random.default_rng(seed).random(len(data.kinds)), cap)
    )
    before, after = np.bincount(data.kinds, data.weights), np.bincount(kept.kinds, kept.weights)
    return replace(kept, weights=kept.weights * before[kept.kinds] / after[kept.kinds])
