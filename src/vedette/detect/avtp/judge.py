"""Runs a model over AVTP frames, with a state for each stream."""

from collections import Counter

from vedette.compiler import Streams
from vedette.detect.avtp.slots import MOST_STREAMS, Slots
from vedette.errors import VedetteError
from vedette.graph import Array, Detector
from vedette.sources.avtp import INPUTS
from vedette.sources.avtp.frames import stream_ids

_MOST_STATE_BYTES = 64 << 20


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
