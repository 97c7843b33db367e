"""One training run, from captures or flow logs."""

from dataclasses import replace

from vedette.console import listing
from vedette.errors import UsageError, VedetteError
from vedette.graph import Detector
from vedette.learn.adapt import adapt
from vedette.learn.baselines import train_baselines
from vedette.learn.results import Training
from vedette.learn.split import benign_part
from vedette.learn.task import Task
from vedette.sources.labelling import labels_of
from vedette.sources.network.dataset import choose_inputs, read_dataset
from vedette.sources.reading import Reading


def learn_from_traffic(reading: Reading, task: Task, built_in: Detector) -> Training:
    columns, options = task.columns, task.options
    if columns.keep or columns.families is not None:
        raise UsageError(f"--{'keep' if columns.keep else 'families'} is for tables")
    labels = labels_of(reading, required=not columns.benign_only)
    if task.test:
        labels_of(task.test)  # so that a fault in them shows before the long work
    max_rows = columns.max_rows * options.effort
    if task.base:
        data = read_dataset(reading, labels, task.base.inputs, max_rows)
        return adapt(task.base, benign_part(data) if columns.benign_only else data, options)
    if columns.benign_only:
        if columns.features or columns.drop or columns.binary:
            raise UsageError("--benign-only has its own measures of traffic, and one kind of alert")
        return train_baselines(reading, labels, options, built_in)

    from vedette.learn.supervised import train_supervised

    options.load_families()
    data = read_dataset(reading, labels, choose_inputs(reading, columns), max_rows)
    if not data.benign:
        raise VedetteError(f"which of {listing(data.classes)} is benign? Say so with --benign")
    if data.held_out is None or not data.held_out.any():
        raise VedetteError(f"{reading.name}: has too few flows to train on")
    varies = (data.features != data.features[0]).any(axis=0)
    data = data.columns(varies.nonzero()[0]) if varies.any() else data
    if columns.binary and data.is_attack.any():
        data = data.binary()
    training = train_supervised(data, options)
    return replace(training, detector=replace(training.detector, source="network"))
