"""From flagged frames to incidents. They are held back until the `evidence` rules out a restart."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from vedette.compiler import Streams
from vedette.detect.avtp.evidence import ENOUGH, evidence_graph
from vedette.detect.avtp.judge import MOST_STREAMS, Judge
from vedette.detect.explain import Reason
from vedette.detect.incident import Incident, moment
from vedette.detect.watch import Watch
from vedette.graph import Array
from vedette.sources.avtp import AvtpFrames, find_avtp, layout
from vedette.sources.avtp.counters import TICK_S
from vedette.sources.avtp.frames import stream_ids
from vedette.sources.packets import Frames
from vedette.sources.places import PLACE

_FRAMES_TO_CONFIRM = 8192  # however little the evidence
# So many of its stream's frames with none flagged end a suspicion, and an incident.
_CALM_FRAMES, _FRAMES_REMEMBERED = 256, 20_000
_CALM_US = 30_000_000
_GROWTH_PER_UPDATE = 10
_MOST_RANGES = 100
# A full batch from a file is followed at once by another, and larger ones cost less a frame.
_HURRIED_FRAMES, _MOST_HELD_FRAMES = 500, 8192
_NUMBERS = itertools.count(1)

_SEEN = np.dtype(
    [(name, "i8") for name in ("number", "time_us", "row", "verdict")]
    + [("score", "f4"), ("steps", "f4", 2), ("is_flagged", "?"), ("evidence", "u1")]
)


@dataclass
class _Suspicion:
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
        return (
            calm_frames > (_FRAMES_REMEMBERED if is_lasting else _CALM_FRAMES) or calm_us > _CALM_US
        )

    def add(self, seen: Array) -> None:
        """Flagged frames, those that come right after one, and returns."""
        breaks, flagged = np.flatnonzero(seen["evidence"]), seen[seen["is_flagged"]]
        self.evidence += int(seen["evidence"].sum())
        if len(breaks) and not self.reasons:
            self.reasons = tuple(_reasons(*seen["steps"][breaks[0]]))
        if not len(flagged):
            return
        self.count, self.last = self.count + len(flagged), flagged[-1].copy()
        self.score = max(self.score, float(flagged["score"].max()))
        for number in flagged["number"].tolist() if len(self.ranges) <= _MOST_RANGES else ():
            if self.ranges and self.ranges[-1][1] == number - 1:
                self.ranges[-1][1] = number
            elif len(self.ranges) <= _MOST_RANGES:
                self.ranges.append([number, number])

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


class AvtpSensor:
    """Takes one input's batches, of any traffic, and gives the reports that each makes due."""

    def __init__(self, watch: Watch, origin: str) -> None:
        self.watch, self.origin, self.now_us = watch, origin, 0
        self._judge: Judge | None = None
        self._evidence = Streams(evidence_graph(), MOST_STREAMS)
        self._held: list[AvtpFrames] = []
        self._suspicions: dict[int, _Suspicion] = {}

    def feed(self, frames: Frames) -> list[Incident]:
        if len(frames.index):
            self.now_us = int(frames.index["time_us"][-1])
        self.now_us = frames.now_us or self.now_us
        self._held.append(found := find_avtp(frames, self.watch.counts))
        is_hurried = frames.now_us is None and len(found) >= _HURRIED_FRAMES
        if is_hurried and sum(map(len, self._held)) < _MOST_HELD_FRAMES:
            return []
        reports = self._judge_held()
        for stream, suspicion in list(self._suspicions.items()):
            is_evicted = self._judge and stream not in self._judge.slots.of_id
            if is_evicted or self.now_us - int(suspicion.last["time_us"]) > _CALM_US:
                reports += self._end(stream)
        return reports

    def finish(self) -> list[Incident]:
        reports = self._judge_held()
        return reports + [each for stream in list(self._suspicions) for each in self._end(stream)]

    def _judge_held(self) -> list[Incident]:
        found, self._held = AvtpFrames.of_streams(self._held), []
        return list(self._follow(found)) if len(found) else []

    def _follow(self, found: AvtpFrames) -> Iterator[Incident]:
        detector = self.watch.detector
        if self._judge is None or self._judge.detector is not detector:
            self._judge = Judge(detector, self.watch.counts)
        headers, rows = found.headers, np.arange(len(found))
        self.watch.counts["avtp_frames"] += len(rows)
        scores, classes, slots = self._judge(headers)
        is_flagged = detector.is_attack[classes]
        steps, evidence = self._evidence(np.column_stack([headers, is_flagged]), slots)
        if not (self._suspicions or is_flagged.any()):
            return
        if allow := self.watch.allow:
            places = np.zeros(len(rows), PLACE)
            places["time_us"] = found.time_us
            is_flagged &= ~allow.covers(places, classes, detector.classes)
        columns = found.numbers + 1, found.time_us, rows, classes
        seen = np.rec.fromarrays([*columns, scores, steps, is_flagged, evidence[:, 0]], _SEEN)
        ids = stream_ids(headers)
        for stream in sorted({*self._suspicions, *ids[is_flagged].tolist()}):
            if len(own := np.flatnonzero(ids == stream)):
                yield from self._follow_stream(stream, np.asarray(seen), own, found)

    def _follow_stream(
        self, stream: int, seen: Array, own: Array, found: AvtpFrames
    ) -> Iterator[Incident]:
        """`last` is the place of the latest flagged frame, among the stream's in this batch."""
        suspicion, is_flagged = self._suspicions.get(stream), seen["is_flagged"][own]
        last = -1 - suspicion.calm_frames if suspicion else -_FRAMES_REMEMBERED
        is_return = seen["evidence"][own] >= ENOUGH
        near = np.flatnonzero(is_flagged | np.append(last == -1, is_flagged[:-1]) | is_return)
        is_apart = (np.diff(near) > _CALM_FRAMES) | (np.diff(seen["time_us"][own[near]]) > _CALM_US)
        for group in filter(len, np.split(near, np.flatnonzero(is_apart) + 1)):
            if suspicion and suspicion.is_over(seen[own[group[0]]], group[0] - last):
                yield from self._end(stream)
            if stream not in self._suspicions:
                if not len(group := group[np.logical_or.accumulate(is_flagged[group])]):
                    suspicion = None
                    continue
                first = seen[own[group[0]]].copy()
                name = self.watch.detector.classes[first["verdict"]]
                self._suspicions[stream] = _Suspicion(
                    bytes(found.headers[first["row"]]), name, first, first
                )
            suspicion, part = self._suspicions[stream], seen[own[group]]
            suspicion.add(part)
            last = int(group[is_flagged[group]].max(initial=last))
            yield from self._if_due(suspicion, int(part["time_us"][-1]))
        if suspicion:
            suspicion.calm_frames = len(own) - 1 - last
            if suspicion.calm_frames > _FRAMES_REMEMBERED:
                yield from self._end(stream)

    def _if_due(self, suspicion: _Suspicion, time_us: int) -> Iterator[Incident]:
        is_sure = suspicion.evidence >= ENOUGH or suspicion.count >= _FRAMES_TO_CONFIRM
        if is_sure and suspicion.count >= _GROWTH_PER_UPDATE * suspicion.reported_count:
            suspicion.number = suspicion.number or next(_NUMBERS)
            yield self._report(suspicion, time_us, ended=False)

    def _end(self, stream: int) -> Iterator[Incident]:
        suspicion = self._suspicions.pop(stream)
        if suspicion.number:
            time_us = min(self.now_us, int(suspicion.last["time_us"]) + _CALM_US)
            yield self._report(suspicion, time_us, ended=True)
        elif suspicion.evidence:
            self.watch.counts["avtp_restarts"] += 1

    def _report(self, suspicion: _Suspicion, time_us: int, *, ended: bool) -> Incident:
        first_us, last_us = int(suspicion.first["time_us"]), int(suspicion.last["time_us"])
        suspicion.reports, suspicion.reported_count = suspicion.reports + 1, suspicion.count
        # Some captures have no times, and give every frame the time zero.
        first, last, due = (moment(us) if last_us else None for us in (first_us, last_us, time_us))
        return Incident(
            suspicion.class_name, suspicion.score, suspicion.count, self.origin,
            int(suspicion.first["number"]), suspicion.reasons, first, last,
            src_ip=None, src_port=None, dst_ip=None, dst_port=None, protocol="avtp",
            sources=0, destinations=0, number=suspicion.number, update=suspicion.reports - 1,
            ended=ended, alerted_at=due, details=suspicion.details(),
        )  # fmt: skip
