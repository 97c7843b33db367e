"""Automotive Ethernet: AVTP streams, in captures or live."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from vedette.console import log
from vedette.detect import Incident
from vedette.detect.avtp import AvtpSensor, Judge
from vedette.detect.verdicts import Verdicts
from vedette.detect.watch import Watch
from vedette.graph import Detector
from vedette.sources.avtp import INPUTS, AvtpFrames
from vedette.sources.avtp.frames import stream_ids
from vedette.sources.avtp.labels import WindowLabels
from vedette.sources.avtp.layout import WINDOW_FRAMES
from vedette.sources.avtp.recordings import labelled_inputs, read_batches
from vedette.sources.inputs import Stream
from vedette.sources.labelling import Labels
from vedette.sources.packets import Interface, read_frames
from vedette.sources.reading import Reading

if TYPE_CHECKING:
    import polars as pl

    from vedette.learn.results import Training
    from vedette.learn.task import Task

_LONGEST_WINDOW = 4096


def _batches(
    stream: Stream, labels: Labels | None, window: object = None
) -> Iterator[tuple[AvtpFrames, pl.Series | None]]:
    import polars as pl

    widen = None
    if labels and isinstance(window, int) and 1 < window <= _LONGEST_WINDOW:
        log.info("%s: a frame counts as an attack if any of the last %d was", stream.name, window)
        widen = WindowLabels(window, len(labels.benign))
    for batch in read_batches(stream, labels):
        marks = widen(batch.frames, batch.labels) if widen else batch.labels
        yield batch.frames, pl.Series("label", labels.names).gather(marks) if labels else None


def _inputs(reading: Reading) -> list[tuple[Stream, Labels | None]]:
    if reading.labelled:
        return [*labelled_inputs(reading)]
    return [(stream, None) for stream in reading.streams]


def _context(found: AvtpFrames) -> pl.DataFrame:
    import polars as pl

    ids, places = np.unique(stream_ids(found.headers), return_inverse=True)
    names = pl.Series([f"0x{stream:016x}" for stream in ids.tolist()]).gather(places)
    return pl.DataFrame({"frame": found.numbers + 1, "stream_id": names})


def features(reading: Reading) -> Iterator[pl.DataFrame]:
    """The bytes that a model reads. All that it works out from them is in its graph."""
    import polars as pl

    names = [entry.name for entry in INPUTS]
    for stream, own_labels in _inputs(reading):
        for found, labels in _batches(stream, own_labels):
            frame = _context(found).with_columns(time_us=found.time_us)
            frame = frame.hstack(pl.from_numpy(found.headers, names, orient="row"))
            yield frame if labels is None else frame.with_columns(labels)


def verdicts(reading: Reading, detector: Detector) -> Iterator[Verdicts]:
    """A control frame belongs to no stream, and is benign with a score of 0."""
    judge, benign = Judge(detector, Counter()), int(detector.is_attack.argmin())
    for stream, own_labels in _inputs(reading):
        judge.restart()
        for found, labels in _batches(stream, own_labels, detector.card.get(WINDOW_FRAMES)):
            scores = np.zeros(len(found), np.float32)
            classes = np.full(len(found), benign, np.int32)
            rows = found.is_stream
            scores[rows], classes[rows] = judge(found.headers[rows])
            context = None if own_labels else _context(found)
            yield Verdicts(
                stream.name, found.headers.astype(np.float32), scores, classes, labels, context
            )


def incidents(reading: Reading, watch: Watch) -> Iterator[Incident]:
    live = [Interface(reading.interface, reading.bpf)] if reading.interface else []
    for source in live or reading.streams:
        sensor = AvtpSensor(watch, source.name)
        for frames in read_frames(source, watch.stop, watch.counts):
            yield from sensor.feed(frames)
        yield from sensor.finish()


def check(reading: Reading, detector: Detector) -> None:
    """Before a running sensor takes another model."""
    Judge(detector, Counter())


def train(reading: Reading, task: Task) -> Training:
    from vedette.learn.avtp.run import train

    return train(reading, task)
