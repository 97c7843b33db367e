"""Runs a model over AVTP frames, with a state for each stream in a table of fixed size."""

from collections import Counter

import numpy as np

from vedette.compiler import Streams
from vedette.errors import VedetteError
from vedette.graph import Array, Detector
from vedette.sources.avtp import INPUTS
from vedette.sources.avtp.frames import stream_ids

MOST_STREAMS = 1024
_MOST_STATE_BYTES = 64 << 20
# A stream with this many frames outlasts a flood of new ids, until it has been idle for long.
_ESTABLISHED_FRAMES, _ESTABLISHED_LEAD = 16, 1 << 20


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.diff(values, prepend=~values[:1]))


class Slots:
    """Gives each stream id a place. When none is free, the least established stream loses its."""

    def __init__(self, size: int, counts: Counter[str]) -> None:
        self.size, self.counts, self.clock = size, counts, 0
        self.of_id: dict[int, int] = {}
        self.ids = [0] * size
        self.frames, self.claim = np.zeros(size, np.int64), np.zeros(size, np.int64)

    def assign(self, ids: Array) -> Array:
        """A slot for each frame, or ~slot for one that begins a stream."""
        starts = run_starts(ids)
        distinct, first_runs, runs = np.unique(ids[starts], return_index=True, return_inverse=True)
        if len([s for s in distinct.tolist() if s not in self.of_id]) > self.size - len(self.of_id):
            # A slot may change hands within the batch.
            return np.array([self._assign(stream, 1) for stream in ids.tolist()], np.int32)
        groups = np.repeat(runs, np.diff(starts, append=len(ids)))
        given = np.array(
            [*map(self._assign, distinct.tolist(), np.bincount(groups).tolist())], np.int32
        )
        slots = np.maximum(given, ~given)[groups]
        slots[starts[first_runs]] = given
        return slots

    def is_established(self, stream: int) -> bool:
        return stream in self.of_id and self.frames[self.of_id[stream]] >= _ESTABLISHED_FRAMES

    def _assign(self, stream: int, frames: int) -> int:
        slot = self.of_id.get(stream)
        if is_new := slot is None:
            slot = int(self.claim.argmin())
            if len(self.of_id) == self.size:
                del self.of_id[self.ids[slot]]
                self.counts["avtp_streams_evicted"] += 1
            self.of_id[stream], self.ids[slot], self.frames[slot] = slot, stream, 0
            self.counts["avtp_streams"] += 1
        assert slot is not None
        self.clock += frames
        self.frames[slot] = seen = self.frames[slot] + frames
        self.claim[slot] = self.clock + (_ESTABLISHED_LEAD if seen >= _ESTABLISHED_FRAMES else 0)
        return ~slot if is_new else slot


class Judge:
    def __init__(self, detector: Detector, counts: Counter[str]) -> None:
        if detector.inputs != INPUTS:
            raise VedetteError(f"the model does not read the first {len(INPUTS)} bytes of a frame")
        self.detector = detector
        size = min(MOST_STREAMS, max(16, _MOST_STATE_BYTES // _state_bytes(detector)))
        self.slots, self._streams = Slots(size, counts), Streams(detector.verdict_graph, size)

    def restart(self) -> None:
        """Forget every stream."""
        self.slots = Slots(self.slots.size, self.slots.counts)

    def __call__(self, headers: Array) -> tuple[Array, Array]:
        """The score and the class of each frame, which must belong to a stream."""
        return self.in_slots(headers, self.slots.assign(stream_ids(headers)))

    def in_slots(self, headers: Array, slots: Array) -> tuple[Array, Array]:
        _, scores, classes = self._streams(headers, slots)
        return scores[:, 0], classes[:, 0]


def _state_bytes(detector: Detector) -> int:
    """An estimate from above: a compiled step keeps its rows of each layer, once for each phase."""
    return 4 * 4 * sum(type_.size for type_ in detector.graph.types)
