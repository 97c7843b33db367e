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
from vedette.sources.inputs import Stream, open_streams
from vedette.sources.labelling import Labels, labels_of
from vedette.sources.labels import BENIGN
from vedette.sources.packets import MAGIC_BYTES, Frames, is_capture, read_frames
from vedette.sources.reading import Reading

_KEY = np.dtype((np.void, layout.HEADER_BYTES - layout.SUBTYPE))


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
    def of(cls, frames: Array, labels: Array) -> "Recorded":
        """From whole frames with one VLAN tag, and labels of which 0 is benign."""
        return cls(frames[:, : layout.HEADER_BYTES].copy(), labels > 0)

    def __len__(self) -> int:
        return len(self.headers)

    def __getitem__(self, rows: slice | Array) -> "Recorded":
        return Recorded(self.headers[rows], self.injected[rows])


class Replayed(Labels):
    """The public data set's rule: a frame is injected if it equals one in a capture of those that
    were replayed. Addresses, tags and checksums are left out, as captures differ in them."""

    def __init__(self, capture: Stream) -> None:
        super().__init__([BENIGN, layout.INJECTED], (), capture.name)
        self.bodies: dict[bytes, set[bytes]] = {}
        for frames in read_frames(capture, Event(), Counter()):
            found = find_avtp(frames, Counter())
            for key, start, end in zip(_keys(found), found.starts, found.ends, strict=True):
                self.bodies.setdefault(bytes(key), set()).add(frames.data[start:end].tobytes())
        if not self.bodies:
            raise VedetteError(f"{capture.name}: has no AVTP frames to label by")
        self.keys = np.array(list(self.bodies), _KEY)

    def marks(self, frames: Frames, found: AvtpFrames) -> Array:
        keys, marks = _keys(found), np.zeros(len(found), np.int64)
        for row in np.flatnonzero(np.isin(keys, self.keys)):
            body = frames.data[found.starts[row] : found.ends[row]].tobytes()
            # The shorter lacks the checksum, or was cut by a snap length.
            others = self.bodies[bytes(keys[row])]
            marks[row] = any(body.startswith(other) or other.startswith(body) for other in others)
        return marks


def _keys(found: AvtpFrames) -> Array:
    return found.headers[:, layout.SUBTYPE :].view(_KEY)[:, 0]


class WindowLabels:
    """For a model that judges windows: an attack's label stays on until it has left the window."""

    def __init__(self, frames: int, benign_labels: int) -> None:
        self.frames, self.benign_labels = frames, benign_labels
        self.recent: dict[int, Array] = {}

    def __call__(self, found: AvtpFrames, labels: Array) -> Array:
        rows, widened = np.flatnonzero(found.is_stream), labels.copy()
        for stream, own in rows_by_stream(found.headers[rows]):
            known = np.append(self.recent.get(stream, labels[:0]), labels[rows[own]])
            self.recent[stream], places = known[-self.frames :], np.arange(len(known))
            last = np.maximum.accumulate(
                np.where(known >= self.benign_labels, places, -self.frames)
            )
            widened[rows[own]] = known[np.where(places - last < self.frames, last, places)][
                -len(own) :
            ]
        return widened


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
