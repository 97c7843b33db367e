"""Samples with their labels, which are ranges of the log's own clock or of dates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vedette.graph import Array
from vedette.sources.labelling import Labels, labels_of
from vedette.sources.reading import Reading
from vedette.sources.uav.flights import find_logs, read_logs
from vedette.sources.uav.samples import EARLIEST_DATE_S, Samples


def read_labelled(
    reading: Reading, *, required: bool = True
) -> Iterator[tuple[Samples, Labels, Array]]:
    """With the index of each sample's label."""
    logs = find_logs(reading.streams)
    streams = [entry.stream for entry in logs]
    found = labels_of(replace(reading, streams=streams), required=required)
    labels = dict(zip(logs, found, strict=True))
    counts = dict.fromkeys(logs, 0)
    for entry, samples in read_logs(logs):
        counts[entry] += len(samples)
        yield samples, labels[entry], _indices(labels[entry], samples)
    for entry, count in counts.items():
        labels[entry].finish(count)


def _indices(labels: Labels, samples: Samples) -> Array:
    """A rule of dates wins over one of the log's clock.

    A rule of the clock with no end covers every date too, but then also the earliest date.
    """
    numbers = samples.first_row + np.arange(len(samples))
    border_s = np.full(len(samples), EARLIEST_DATE_S)
    dates_s = np.fmax(samples.utc_s, border_s)
    by_clock, at_border, by_date = (
        labels.of(replace(samples, time_s=time_s).places, numbers)
        for time_s in (samples.time_s, border_s, dates_s)
    )
    return np.where(by_date == at_border, by_clock, by_date)
