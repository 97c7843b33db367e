"""Whole inputs as batches of AVTP frames, with their labels if asked."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from threading import Event

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.avtp import layout
from vedette.sources.avtp.frames import FRAMES_AT_ONCE, AvtpFrames, find_avtp, rows_by_stream
from vedette.sources.avtp.labels import Replayed
from vedette.sources.inputs import Stream, open_streams
from vedette.sources.labelling import Labels, labels_of
from vedette.sources.packets import MAGIC_BYTES, Frames, is_capture, read_frames
from vedette.sources.reading import Reading


@dataclass(frozen=True)
class Batch:
    frames: AvtpFrames
    labels: Array  # indices into the names of the input's `Labels`, or zeros


@dataclass(frozen=True)
class Recorded:
    """Frames held in memory."""

    headers: Array
    injected: Array

    @classmethod
    def of(cls, frames: Array, labels: Array) -> Recorded:
        """From whole frames with one VLAN tag, and labels of which 0 is benign."""
        return cls(frames[:, : layout.HEADER_BYTES].copy(), labels > 0)

    def __len__(self) -> int:
        return len(self.headers)

    def __getitem__(self, rows: slice | Array) -> Recorded:
        return Recorded(self.headers[rows], self.injected[rows])


def labelled_inputs(reading: Reading, *, required: bool = True) -> list[tuple[Stream, Labels]]:
    """A capture of replayed frames is no input, even if it lies in the folder of inputs."""
    if reading.labels and reading.labels.is_file():
        capture = next(open_streams([reading.labels]))
        if is_capture(capture.head(MAGIC_BYTES)):
            inputs = [
                s for s in reading.streams if not (s.file and s.file.samefile(reading.labels))
            ]
            replayed = Replayed(capture)
            return [(stream, replayed) for stream in inputs or reading.streams]
    return list(zip(reading.streams, labels_of(reading, required=required), strict=True))


def read_batches(stream: Stream, labels: Labels | None = None) -> Iterator[Batch]:
    counts, total = Counter[str](), 0
    parts, marks = list[AvtpFrames](), list[Array]()
    for frames in read_frames(stream, Event(), counts):
        if not (found := find_avtp(frames, counts)):
            continue
        total += len(found)
        parts.append(found)
        marks.append(_marks(labels, frames, found))
        if sum(map(len, marks)) >= FRAMES_AT_ONCE:
            yield Batch(AvtpFrames.joined(parts), np.concatenate(marks))
            parts, marks = [], []
    if not total:
        raise VedetteError(f"{stream.name}: has no AVTP frames among {counts['packets']:,} packets")
    if parts:
        yield Batch(AvtpFrames.joined(parts), np.concatenate(marks))
    if labels:
        labels.finish(counts["packets"])


def _marks(labels: Labels | None, frames: Frames, found: AvtpFrames) -> Array:
    if isinstance(labels, Replayed):
        return labels.marks(frames, found)
    places = found.time_us.view([("time_us", "i8")])
    return labels.of(places, found.numbers) if labels else np.zeros_like(found.numbers)


def read_whole(stream: Stream, labels: Labels) -> Recorded:
    """The frames of all its streams together, in the order of the capture."""
    headers, injected = [], []
    for batch in read_batches(stream, labels):
        kept = batch.frames.is_stream
        headers.append(batch.frames.headers[kept])
        injected.append(batch.labels[kept] >= len(labels.benign))
    return Recorded(np.concatenate(headers), np.concatenate(injected))


def by_stream(frames: Recorded) -> list[Recorded]:
    return [frames[rows] for _, rows in rows_by_stream(frames.headers)]
