"""The flagged frames of a stream, and what there is to say about them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vedette.detect.avtp.evidence import ENOUGH
from vedette.detect.avtp.slots import run_starts
from vedette.detect.explain import Reason
from vedette.graph import Array
from vedette.sources.avtp import layout
from vedette.sources.avtp.counters import TICK_S

# So many of its stream's frames with none flagged end a suspicion, and an incident.
CALM_FRAMES, FRAMES_REMEMBERED = 256, 20_000
CALM_US = 30_000_000
_MOST_RANGES = 100
_FOREIGN = Reason("source_address", "a second one", "one for each stream")

# A judged frame. `number` counts packets from 1, `row` is in its batch, and `verdict` is a class.
SEEN = np.dtype(
    [(name, "i8") for name in ("number", "time_us", "row", "verdict")]
    + [("score", "f4"), ("steps", "f4", 2), ("evidence", "u1")]
    + [("is_flagged", "?"), ("is_foreign", "?")]
)


@dataclass
class Suspicion:
    """The flagged frames of one stream. It is an incident once it has a `number`."""

    header: bytes
    class_name: str
    first: np.void
    last: np.void
    score: float = 0
    count: int = 0
    evidence: int = 0
    calm_frames: int = 0
    reasons: tuple[Reason, ...] = ()
    ranges: list[list[int]] = field(default_factory=list)  # of packet numbers, from 1
    number: int = 0
    reports: int = 0
    reported_count: int = 0

    def is_over(self, seen: np.void, calm_frames: int) -> bool:
        """Before this frame. A long replay may pass for a restart until the stream returns."""
        is_lasting = self.number or seen["evidence"] >= ENOUGH
        calm_us = int(seen["time_us"]) - int(self.last["time_us"])
        return calm_frames > (FRAMES_REMEMBERED if is_lasting else CALM_FRAMES) or calm_us > CALM_US

    def add(self, seen: Array) -> None:
        """Flagged frames, those that come right after one, and returns."""
        breaks, flagged = np.flatnonzero(seen["evidence"]), seen.compress(seen["is_flagged"])
        self.evidence += int(seen["evidence"].sum())
        if len(breaks) and not self.reasons:
            self.reasons = tuple(_reasons(*seen["steps"][breaks[0]]))
        if seen["is_foreign"].any() and _FOREIGN not in self.reasons:
            self.reasons = (_FOREIGN, *self.reasons)
        if not len(flagged):
            return
        self.count, self.last = self.count + len(flagged), flagged[-1].copy()
        self.score = max(self.score, float(flagged["score"].max()))
        if len(self.ranges) > _MOST_RANGES:
            return
        numbers = flagged["number"]
        starts = run_starts(numbers - np.arange(len(numbers)))
        ends = np.append(starts[1:], len(numbers)) - 1
        for low, high in np.c_[numbers[starts], numbers[ends]][: _MOST_RANGES + 1].tolist():
            if self.ranges and self.ranges[-1][1] == low - 1:
                low = self.ranges.pop()[0]
            self.ranges.append([low, high])

    def details(self) -> dict[str, list[str]]:
        ranges = self.ranges[:_MOST_RANGES]
        details = {
            "stream_id": ["0x" + self.header[layout.STREAM_ID].hex()],
            "src_mac": [self.header[layout.SOURCE].hex(":")],
            "dest_mac": [self.header[layout.DESTINATION].hex(":")],
            "frames": [f"{low}-{high}" if high > low else str(low) for low, high in ranges],
        }
        if rest := self.count - sum(high - low + 1 for low, high in ranges):
            details["frames_not_listed"] = [str(rest)]
        return details


def _reasons(sequence_step: float, clock_step: float) -> Iterator[Reason]:
    if sequence_step != 1:
        yield Reason("sequence_step", f"{sequence_step:+.0f}", "+1")
    if abs(clock_step) > 0:
        yield Reason("timestamp_step", f"{clock_step * TICK_S * 1000:+.0f} ms", "0 to one picture")
