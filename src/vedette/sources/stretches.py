"""Validation rows for records in time order, where neighbours are too alike to split by row."""

import numpy as np

from vedette.graph import Array

_SHARE, _LARGEST_SHARE = 0.2, 0.4


def hold_out_stretches(classes: Array, streams: Array) -> Array:
    """A mask: whole inputs where a class has several, and else the last fifth of it in each."""
    counts = np.zeros((streams.max() + 1, classes.max() + 1), np.int64)
    np.add.at(counts, (streams, classes), 1)
    totals, taken = counts.sum(axis=0), np.zeros(counts.shape[1], np.int64)
    is_whole = np.zeros(len(counts), bool)
    for stream in np.random.default_rng(0).permutation(len(counts)):
        is_needed = ((counts[stream] > 0) & (taken < _SHARE * totals)).any()
        if is_needed and (taken + counts[stream] <= _LARGEST_SHARE * totals).all():
            is_whole[stream], taken = True, taken + counts[stream]
    order = np.lexsort((streams, classes))
    group = (classes * len(counts) + streams)[order]
    position = np.empty(len(order), np.int64)
    position[order] = np.arange(len(order)) - np.searchsorted(group, group)
    is_late = position >= (1 - _SHARE) * counts[streams, classes]
    return is_whole[streams] | (is_late & (taken < _SHARE / 2 * totals)[classes])
