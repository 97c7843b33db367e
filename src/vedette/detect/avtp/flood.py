"""Notices a flood under ever new stream ids, in which no one stream has anything wrong with it."""

import numpy as np

from vedette.detect.avtp.slots import MOST_STREAMS, Slots
from vedette.detect.avtp.suspicion import CALM_US, SEEN
from vedette.graph import Array

# A large network's streams are all new at first, but they do not stay short.
_MOST_LEFT_SHORT = 256


class Flood:
    """Holds the first frame of each stream that is not yet established."""

    def __init__(self) -> None:
        self._first_frames: dict[int, tuple[bytes, bytes]] = {}
        self._latest_us = 0

    def note(self, ids: Array, headers: Array, seen: Array) -> None:
        """Frames that begin a stream."""
        for stream, header, row in zip(ids.tolist(), headers, seen, strict=True):
            self._first_frames.setdefault(stream, (header.tobytes(), row.tobytes()))
        self._latest_us = int(seen["time_us"][-1])

    def take(self, slots: Slots, now_us: int | None, is_known: bool) -> tuple[bytes, Array] | None:
        """A header and the frames, if they are a flood. `now_us` is None when the input ends."""
        held = self._first_frames
        for stream in [*filter(slots.is_established, held)]:
            del held[stream]
        is_over = now_us is None or now_us - self._latest_us > CALM_US
        most_harmless = _MOST_LEFT_SHORT if is_over else MOST_STREAMS
        is_flood = len(held) > (0 if is_known else most_harmless)
        if is_over or is_flood:
            self._first_frames = {}
        if not is_flood:
            return None
        headers, rows = zip(*held.values(), strict=True)
        return headers[0], np.frombuffer(b"".join(rows), SEEN)
