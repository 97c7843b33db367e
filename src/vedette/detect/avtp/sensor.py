"""From flagged frames to incidents. They are held back until the `evidence` rules out a restart."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from vedette.compiler import Streams
from vedette.detect.avtp.evidence import ENOUGH, evidence_graph
from vedette.detect.avtp.flood import Flood
from vedette.detect.avtp.judge import Judge
from vedette.detect.avtp.screen import screen_graph
from vedette.detect.avtp.slots import MOST_STREAMS, run_starts
from vedette.detect.avtp.suspicion import CALM_FRAMES, CALM_US, FRAMES_REMEMBERED, SEEN, Suspicion
from vedette.detect.explain import Reason
from vedette.detect.incident import Incident, moment
from vedette.detect.watch import Watch
from vedette.graph import Array
from vedette.sources.avtp import AvtpFrames, find_avtp
from vedette.sources.avtp.frames import FRAMES_AT_ONCE, stream_ids
from vedette.sources.packets import Frames
from vedette.sources.places import PLACE

_FRAMES_TO_CONFIRM = 8192  # however little the evidence
_GROWTH_PER_UPDATE = 10
_FULL_BATCH_FRAMES = 500  # a file's batch of so many is followed at once by another
_FLOOD = -1  # in place of a stream id
_NEW_IDS = Reason("new_stream_ids", "hundreds", "a few")


class AvtpSensor:
    """Takes one input's batches, of any traffic, and gives the reports that each makes due."""

    def __init__(self, watch: Watch, origin: str) -> None:
        self.watch, self.origin, self.now_us = watch, origin, 0
        self._judge: Judge | None = None
        self._evidence = Streams(evidence_graph(), MOST_STREAMS)
        self._screen, self._flood = Streams(screen_graph(), MOST_STREAMS), Flood()
        self._worker, self._read_us = ThreadPoolExecutor(1), 0
        self._running: Future[list[Incident]] | None = None
        self._held: list[AvtpFrames] = []
        self._suspicions: dict[int, Suspicion] = {}

    def feed(self, frames: Frames) -> list[Incident]:
        if len(frames.index):
            self._read_us = int(frames.index["time_us"][-1])
        self._read_us = frames.now_us or self._read_us
        self._held.append(found := find_avtp(frames, self.watch.counts))
        expects_more = frames.now_us is None and len(found) >= _FULL_BATCH_FRAMES
        if expects_more and sum(map(len, self._held)) < FRAMES_AT_ONCE:
            return []
        return self._judge_held(in_background=expects_more)

    def finish(self) -> list[Incident]:
        reports = [*self._judge_held(in_background=False), *self._follow_flood(None)]
        self._worker.shutdown()
        return reports + [each for stream in list(self._suspicions) for each in self._end(stream)]

    def _judge_held(self, *, in_background: bool) -> list[Incident]:
        """Frames are judged on the second core while the next are read, one lot at a time."""
        found, self._held = AvtpFrames.joined(self._held).of_streams(), []
        reports, self._running = self._running.result() if self._running else [], None
        self.now_us = self._read_us
        if in_background:
            self._running = self._worker.submit(self._advance, found)
            return reports
        return reports + self._advance(found)

    def _advance(self, found: AvtpFrames) -> list[Incident]:
        reports = list(self._follow(found)) if len(found) else []
        reports += self._follow_flood(self.now_us)
        for stream, suspicion in list(self._suspicions.items()):
            is_evicted = self._judge and stream != _FLOOD and stream not in self._judge.slots.of_id
            if is_evicted or self.now_us - int(suspicion.last["time_us"]) > CALM_US:
                reports += self._end(stream)
        return reports

    def _follow(self, found: AvtpFrames) -> Iterator[Incident]:
        detector = self.watch.detector
        if self._judge is None or self._judge.detector is not detector:
            self._judge = Judge(detector, self.watch.counts)
        self.watch.counts["avtp_frames"] += len(found)
        ids = stream_ids(found.headers)
        slots = self._judge.slots.assign(ids)
        counters, is_straggler, is_foreign = self._screen(found.headers, slots)
        rows = np.flatnonzero(is_straggler[:, 0] == 0)
        headers, is_foreign = found.headers, is_foreign[rows, 0] > 0
        if len(rows) < len(found):
            ids, slots, counters, headers = (
                each.take(rows, axis=0) for each in (ids, slots, counters, headers)
            )
        scores, classes = self._judge.in_slots(headers, slots)
        steps, stands, evidence = self._evidence(
            np.column_stack([counters, detector.is_attack[classes]]), slots
        )
        is_flagged, is_new = (stands[:, 0] > 0) | is_foreign, slots < 0
        if not (self._suspicions or is_flagged.any() or is_new.any()):
            return
        by_rule = is_foreign | is_new  # a new stream's first frame counts only in a flood
        scores[by_rule], classes[by_rule] = 1, detector.is_attack.argmax()
        evidence[is_foreign] = ENOUGH
        columns = found.numbers[rows] + 1, found.time_us[rows], rows, classes, scores, steps
        seen = np.asarray(
            np.rec.fromarrays([*columns, evidence[:, 0], is_flagged, is_foreign], SEEN)
        )
        if allow := self.watch.allow:
            places = np.zeros(len(rows), PLACE)
            places["time_us"] = seen["time_us"]
            is_watched = ~allow.covers(places, classes, detector.classes)
            seen["is_flagged"] &= is_watched
            is_new &= is_watched
        if len(new := np.flatnonzero(is_new)):
            first_frames = seen[new]
            first_frames["is_flagged"] = True
            self._flood.note(ids[new], headers[new], first_frames)
        suspects = ids[is_flagged]
        suspects = suspects[run_starts(suspects)]
        for stream in sorted({*self._suspicions, *suspects.tolist()} - {_FLOOD}):
            if len(own := np.flatnonzero(ids == stream)):
                yield from self._follow_stream(stream, seen, own, found)

    def _follow_flood(self, now_us: int | None) -> Iterator[Incident]:
        is_known = _FLOOD in self._suspicions
        if self._judge and (taken := self._flood.take(self._judge.slots, now_us, is_known)):
            header, seen = taken
            name, first = self._judge.detector.classes[seen[0]["verdict"]], seen[0].copy()
            suspicion = self._suspicions.setdefault(
                _FLOOD, Suspicion(header, name, first, first, evidence=ENOUGH, reasons=(_NEW_IDS,))
            )
            suspicion.add(seen)
            yield from self._if_due(suspicion, self.now_us)

    def _follow_stream(
        self, stream: int, seen: Array, own: Array, found: AvtpFrames
    ) -> Iterator[Incident]:
        """`own` are the stream's rows of `seen`."""
        suspicion, is_flagged = self._suspicions.get(stream), seen["is_flagged"][own]
        # The place in `own` of the latest flagged frame; negative if it was in an earlier batch.
        last = -1 - suspicion.calm_frames if suspicion else -FRAMES_REMEMBERED
        is_return = seen["evidence"][own] >= ENOUGH
        follows_flagged = np.append(last == -1, is_flagged[:-1])
        near = np.flatnonzero(is_flagged | follows_flagged | is_return)
        is_apart = (np.diff(near) > CALM_FRAMES) | (np.diff(seen["time_us"][own[near]]) > CALM_US)
        for group in filter(len, np.split(near, np.flatnonzero(is_apart) + 1)):
            if suspicion and suspicion.is_over(seen[own[group[0]]], group[0] - last):
                yield from self._end(stream)
            if stream not in self._suspicions:
                group = group[np.logical_or.accumulate(is_flagged[group])]  # from the first flagged
                if not len(group):
                    suspicion = None
                    continue
                first = seen[own[group[0]]].copy()
                name = self.watch.detector.classes[first["verdict"]]
                self._suspicions[stream] = Suspicion(
                    bytes(found.headers[first["row"]]), name, first, first
                )
            suspicion, part = self._suspicions[stream], seen.take(own[group])
            suspicion.add(part)
            last = int(group[is_flagged[group]].max(initial=last))
            yield from self._if_due(suspicion, int(part["time_us"][-1]))
        if suspicion:
            suspicion.calm_frames = len(own) - 1 - last
            if suspicion.calm_frames > FRAMES_REMEMBERED:
                yield from self._end(stream)

    def _if_due(self, suspicion: Suspicion, time_us: int) -> Iterator[Incident]:
        is_sure = suspicion.evidence >= ENOUGH or suspicion.count >= _FRAMES_TO_CONFIRM
        if is_sure and suspicion.count >= _GROWTH_PER_UPDATE * suspicion.reported_count:
            suspicion.number = suspicion.number or next(self.watch.numbers)
            yield self._report(suspicion, time_us, ended=False)

    def _end(self, stream: int) -> Iterator[Incident]:
        suspicion = self._suspicions.pop(stream)
        if suspicion.number:
            time_us = min(self.now_us, int(suspicion.last["time_us"]) + CALM_US)
            yield self._report(suspicion, time_us, ended=True)
        elif suspicion.evidence:
            self.watch.counts["avtp_restarts"] += 1

    def _report(self, suspicion: Suspicion, time_us: int, *, ended: bool) -> Incident:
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
