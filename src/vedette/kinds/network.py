"""Network traffic: captures, live interfaces, and Zeek's and Suricata's flow logs."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from vedette.detect import Incident
from vedette.detect.network import watch_network
from vedette.detect.network.judge import Judge
from vedette.detect.network.other_frames import OtherFrames
from vedette.detect.verdicts import Verdicts
from vedette.detect.watch import Watch
from vedette.graph import Array, Detector
from vedette.kinds import AVTP, NETWORK, built_in
from vedette.sources.labelling import Labels, joined, labels_of
from vedette.sources.network.by_flow import by_flow
from vedette.sources.network.layout import Looks
from vedette.sources.network.traffic import are_captures, described_looks
from vedette.sources.reading import Reading

if TYPE_CHECKING:
    import polars as pl

    from vedette.learn.results import Training
    from vedette.learn.task import Task


def _class_names(labels: Sequence[Labels]) -> pl.Series:
    """What the flows' marks index."""
    import polars as pl

    return pl.Series("label", joined(labels).names)


def features(reading: Reading) -> Iterator[pl.DataFrame]:
    """A flow's row is the last look at it."""
    from vedette.sources.network.columns import context_columns, feature_columns

    labels = labels_of(reading) if reading.labelled else []
    names, described = _class_names(labels), described_looks(reading, labels)
    for found in by_flow((at, np.zeros(len(rows)), rows) for at, rows in described):
        frame = context_columns(reading, found)
        frame = frame.hstack(feature_columns(found.flows, found.values))
        yield frame.with_columns(names.gather(found.flows["mark"])) if labels else frame


def verdicts(reading: Reading, detector: Detector) -> Iterator[Verdicts]:
    """A flow's verdict is that on the look at it that scored highest."""
    from vedette.sources.network.columns import context_columns

    labels = labels_of(reading) if reading.labelled else []
    names, judge = _class_names(labels), Judge(detector, of_logs=not are_captures(reading))

    def judged(looks: Looks, rows: Array) -> tuple[Looks, Array, Array]:
        scores, classes = judge.verdicts(looks.flows, rows)
        return looks, scores, np.c_[rows[:, judge.inputs.columns], classes.astype(np.float32)]

    for found in by_flow(judged(*each) for each in described_looks(reading, labels)):
        yield Verdicts(
            reading.name,
            features=found.values[:, :-1],
            scores=found.ranks,
            classes=found.values[:, -1].astype(np.int32),
            labels=names.gather(found.flows["mark"]) if labels else None,
            context=None if labels else context_columns(reading, found),
        )


def incidents(reading: Reading, watch: Watch) -> Iterator[Incident]:
    automotive = OtherFrames(watch, cache(partial(built_in, AVTP)), f"builtin:{AVTP}")
    return watch_network(reading, watch, automotive if watch.is_built_in else None)


def check(reading: Reading, detector: Detector) -> None:
    """Before a running sensor takes another model."""
    Judge(detector, of_logs=not are_captures(reading))


def train(reading: Reading, task: Task) -> Training:
    from vedette.learn.traffic import learn_from_traffic

    return learn_from_traffic(reading, task, built_in(NETWORK))
