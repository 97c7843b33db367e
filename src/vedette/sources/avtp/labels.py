"""Labels that only AVTP has: by a capture of the replayed frames, and by windows."""

from collections import Counter
from threading import Event

import numpy as np

from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.sources.avtp import layout
from vedette.sources.avtp.frames import AvtpFrames, find_avtp, rows_by_stream
from vedette.sources.inputs import Stream
from vedette.sources.labelling import Labels
from vedette.sources.labels import BENIGN
from vedette.sources.packets import Frames, read_frames

_KEY = np.dtype((np.void, layout.HEADER_BYTES - layout.SUBTYPE))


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
            attacks = np.where(known >= self.benign_labels, places, -self.frames)
            last_attack = np.maximum.accumulate(attacks)
            deciding = np.where(places - last_attack < self.frames, last_attack, places)
            widened[rows[own]] = known[deciding[-len(own) :]]
        return widened
