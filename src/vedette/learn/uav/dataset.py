"""Flights as a training set. Neighbouring samples are alike, so validation takes whole flights."""

from dataclasses import dataclass, replace

import numpy as np

from vedette.console import log
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.learn.split import VALIDATION_SHARE, held_out
from vedette.sources import Dataset
from vedette.sources.labelling import Labels
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading
from vedette.sources.uav.features import FEATURES, feature_graph
from vedette.sources.uav.labelled import read_labelled
from vedette.sources.uav.running import PerFlight
from vedette.sources.uav.samples import Flight

_FEWEST_SAMPLES = 20


@dataclass(frozen=True)
class Flights:
    data: Dataset  # of FEATURES, flight after flight
    signals: Array  # the raw samples of the same rows
    starts: Array  # each flight's first row


def load_flights(reading: Reading, options: TableOptions, seed: int) -> Flights:
    features_of, numbers = PerFlight(feature_graph()), dict[Flight, int]()
    parts, labelled = [], []
    for samples, own, indices in read_labelled(reading, required=not options.benign_only):
        number = numbers.setdefault(samples.flight, len(numbers))
        parts.append((np.full(len(samples), number), features_of(samples)[0], samples.signals))
        labelled.append((own, indices))
    flights, features, signals = (np.concatenate(column) for column in zip(*parts, strict=True))
    if len(flights) < _FEWEST_SAMPLES:
        raise VedetteError(f"{reading.name}: {len(flights)} GPS samples are too few to train on")
    used = (own.names[index] for own, indices in labelled for index in np.unique(indices))
    merged = Labels(used, [name for own, _ in labelled for name in own.benign], reading.name)
    labels = np.concatenate([_renumbered(own, indices, merged) for own, indices in labelled])

    order = np.argsort(flights, kind="stable")  # the vehicles of one log take turns
    flights, labels, inputs = flights[order], labels[order], tuple(map(Input, FEATURES))
    rows = features[order], labels, labels, np.ones(len(labels))
    data = Dataset(*rows, inputs, merged.names, merged.benign, "label").with_one_benign_class()
    if options.binary and 0 < len(data.benign) < len(data.classes):
        data = data.binary()
    starts = np.flatnonzero(np.diff(flights, prepend=-1))
    is_used = ~data.row_is_attack | (not options.benign_only)
    data = replace(data, held_out=_validation_rows(data, flights, starts, seed) & is_used)
    return Flights(data, signals[order], starts)


def _renumbered(own: Labels, indices: Array, merged: Labels) -> Array:
    present, positions = np.unique(indices, return_inverse=True)
    return np.array([merged.index(own.names[index]) for index in present])[positions]


def _validation_rows(data: Dataset, flights: Array, starts: Array, seed: int) -> Array:
    """A share of the flights with each attack. Every class keeps a flight to learn from."""
    has = np.zeros((len(starts), len(data.classes)), bool)
    has[flights, data.labels] = True

    def can_spare(chosen: Array) -> bool:
        return bool(chosen.any() and has[~chosen].any(axis=0).all())

    kinds = np.unique(has, axis=0, return_inverse=True)[1].ravel()
    shares = VALIDATION_SHARE, 0.4  # of two flights, the first rounds to none
    choices = [held_out(kinds, np.arange(len(starts)), share, seed) for share in shares]
    chosen = next((c for c in choices if can_spare(c) and has[c].any(axis=0).all()), choices[-1])
    if can_spare(chosen) and (has[chosen] & data.is_attack).any() == data.is_attack.any():
        return chosen[flights]
    log.warning(
        "Too few flights to hold any out, so validation takes the end of each stretch of flight, "
        "and its figures flatter the model. Two flights of each kind are enough"
    )
    stretches = np.flatnonzero(np.diff(flights * len(data.classes) + data.labels, prepend=-1))
    lengths = np.diff(stretches, append=len(flights))
    position = np.arange(len(flights)) - np.repeat(stretches, lengths)
    return position >= np.repeat(lengths * (1 - VALIDATION_SHARE), lengths)
