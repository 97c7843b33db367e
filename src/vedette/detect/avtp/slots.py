"""A place in a table of fixed size for each stream's state."""

from collections import Counter

import numpy as np

from vedette.graph import Array

MOST_STREAMS = 1024
# A stream with this many frames outlasts a flood of new ids, until it has been idle for long.
_ESTABLISHED_FRAMES, _ESTABLISHED_LEAD = 16, 1 << 20


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.diff(values, prepend=~values[:1]))


class Slots:
    """Gives each stream id a place. When none is free, the least established stream loses its."""

    def __init__(self, size: int, counts: Counter[str]) -> None:
        self.size, self.counts = size, counts
        self._frames_seen = 0
        self.of_id: dict[int, int] = {}
        # For each slot: its stream, that stream's frames, and how strongly it holds the slot.
        self._ids = [0] * size
        self._frames, self._claims = np.zeros(size, np.int64), np.zeros(size, np.int64)

    def assign(self, ids: Array) -> Array:
        """A slot for each frame, or ~slot for one that begins a stream."""
        starts = run_starts(ids)
        distinct, first_runs, runs = np.unique(ids[starts], return_index=True, return_inverse=True)
        newcomers = sum(stream not in self.of_id for stream in distinct.tolist())
        if len(self.of_id) + newcomers > self.size:
            # A slot may change hands within the batch.
            return np.array([self._assign(stream, 1) for stream in ids.tolist()], np.int32)
        groups = np.repeat(runs, np.diff(starts, append=len(ids)))
        given = np.array(
            [*map(self._assign, distinct.tolist(), np.bincount(groups).tolist(), strict=True)],
            np.int32,
        )
        slots = np.maximum(given, ~given)[groups]
        slots[starts[first_runs]] = given
        return slots

    def is_established(self, stream: int) -> bool:
        return stream in self.of_id and self._frames[self.of_id[stream]] >= _ESTABLISHED_FRAMES

    def _assign(self, stream: int, frames: int) -> int:
        is_new = stream not in self.of_id
        slot = self._take_weakest(stream) if is_new else self.of_id[stream]
        self._frames_seen += frames
        self._frames[slot] += frames
        lead = _ESTABLISHED_LEAD if self._frames[slot] >= _ESTABLISHED_FRAMES else 0
        self._claims[slot] = self._frames_seen + lead
        return ~slot if is_new else slot

    def _take_weakest(self, stream: int) -> int:
        slot = int(self._claims.argmin())
        if len(self.of_id) == self.size:
            del self.of_id[self._ids[slot]]
            self.counts["avtp_streams_evicted"] += 1
        self.of_id[stream], self._ids[slot], self._frames[slot] = slot, stream, 0
        self.counts["avtp_streams"] += 1
        return slot
