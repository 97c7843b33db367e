"""Samples with their labels, which are ranges of the log's own clock or of dates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vedette.graph import Array
from vedette.sources.labelling import Labels, labels_of
from vedette.sources.reading import Reading
from vedette.sources.uav.flights import find_logs, read_logs
from vedette.sources.uav.samples import Samples


def read_labelled(
    reading: Reading, *, required: bool = True
) -> Iterator[tuple[Samples, Labels, Array]]:
    """With the index of each sample's label."""
    logs = find_logs(reading.streams)
    streams = [entry.stream for entry in logs]
    labels = dict(
        zip(logs, labels_of(replace(reading, streams=streams), required=required), strict=True)
    )
    counts = dict.fromkeys(logs, 0)
    for entry, samples in read_logs(logs):
        own, numbers = labels[entry], samples.first_row + np.arange(len(samples))
        by_date = replace(
            samples, time_s=np.where(np.isnan(samples.utc_s), samples.time_s, samples.utc_s)
        )
        indices = np.maximum(own.of(samples.places, numbers), own.of(by_date.places, numbers))
        counts[entry] += len(samples)
        yield samples, own, indices
    for entry, count in counts.items():
        labels[entry].finish(count)
