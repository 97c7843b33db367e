"""From flagged GPS samples to incidents. All timing is by the log's clock, sample by sample, so
the incidents do not depend on how the samples were batched."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from vedette.detect.explain import MAX_REASONS, Reason
from vedette.detect.incident import Incident, moment
from vedette.detect.watch import Watch
from vedette.errors import VedetteError
from vedette.graph import Array, Detector
from vedette.sources.uav.features import FEATURES, feature_graph
from vedette.sources.uav.running import PerFlight
from vedette.sources.uav.samples import INPUTS, INTERFERENCE, LONGEST_SILENCE_S, Flight, Samples

CALM_S = 4  # so long with no flagged sample ends an incident
_FIRST_UPDATE_S, _GROWTH_PER_UPDATE = 10, 3
_SHARE_TO_NAME_A_CLASS = 0.75
_QUIET, _NOTABLE = np.array([levels or (np.nan, np.nan) for levels in FEATURES.values()]).T


def judge(detector: Detector) -> PerFlight:
    """Gives the probabilities, scores and classes of samples."""
    if detector.inputs != INPUTS:
        raise VedetteError("the model does not take the signals of a flight; train it again")
    return PerFlight(detector.verdict_graph)


@dataclass
class _Attack:
    flight: Flight
    classes: tuple[str, ...]
    row: int
    start_s: float
    last_s: float
    evidence: Array  # the sum of each attack class's probability
    date_offset_s: float
    number: int
    count: int = 0
    score: float = 0
    # How far each feature has gone from quiet, where 1 is notable.
    extremes: Array = field(default_factory=lambda: np.zeros(len(FEATURES)))
    reports: int = 0
    next_report_s: float = 0  # since the start
    heard_at: float = 0  # on this machine's monotonic clock

    def add(self, times_s: Array, probabilities: Array, features: Array) -> None:
        self.count, self.last_s = self.count + len(times_s), float(times_s[-1])
        self.evidence = self.evidence + probabilities.sum(axis=0, dtype=np.float64)
        self.score = max(self.score, min(1, float(probabilities.sum(axis=1).max())))
        extremes = np.fmax.reduce((features - _QUIET) / (_NOTABLE - _QUIET))
        self.extremes = np.fmax(self.extremes, extremes)

    def class_name(self) -> str:
        is_clear = self.evidence.max() >= _SHARE_TO_NAME_A_CLASS * self.evidence.sum()
        return self.classes[self.evidence.argmax()] if is_clear else INTERFERENCE

    def reasons(self) -> Iterator[Reason]:
        ranked = np.argsort(-self.extremes, kind="stable")[:MAX_REASONS]
        for at in ranked[self.extremes[ranked] >= min(1, self.extremes.max() or 1)]:
            value = _QUIET[at] + self.extremes[at] * (_NOTABLE[at] - _QUIET[at])
            spelled = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
            yield Reason(list(FEATURES)[at], spelled, f"about {_QUIET[at]:g}")

    def report(self, now_s: float, *, ended: bool) -> Incident:
        first, last, due = (
            moment(round((time_s + self.date_offset_s) * 1e6))
            for time_s in (self.start_s, self.last_s, now_s)
        )
        details = {"log_time_s": [f"{self.start_s:.6f}"], "log_end_s": [f"{self.last_s:.6f}"]}
        if self.flight.vehicle:
            details["vehicle"] = [self.flight.vehicle]
        self.reports += 1
        return Incident(
            self.class_name(), self.score, self.count, self.flight.origin, self.row,
            tuple(self.reasons()), first, last,
            src_ip=None, src_port=None, dst_ip=None, dst_port=None, protocol=None,
            sources=0, destinations=0, number=self.number, update=self.reports - 1,
            ended=ended, alerted_at=due, details=details,
        )  # fmt: skip


class FlightSensor:
    """Takes samples, and gives the reports that they make due."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._detector = watch, watch.detector
        self._judge, self._features = judge(watch.detector), PerFlight(feature_graph())
        self._attacks: dict[str, _Attack] = {}  # by vehicle
        self._date_offsets_s = WeakKeyDictionary[Flight, float]()

    def feed(self, samples: Samples) -> Iterator[Incident]:
        if self._watch.detector is not self._detector:
            yield from self.finish()
            self._detector = self._watch.detector
            self._judge = judge(self._detector)
        detector, vehicle = self._detector, samples.flight.vehicle
        for attack in list(self._attacks.values()):
            is_other_input = attack.flight.origin != samples.flight.origin
            is_earlier_flight = attack.flight.vehicle == vehicle and attack.flight != samples.flight
            if is_other_input or is_earlier_flight:
                yield self._end(attack, attack.last_s)
        self._watch.counts["samples"] += len(samples)
        self._note_date(samples)
        (probabilities, _, classes), (features,) = self._judge(samples), self._features(samples)
        is_flagged = detector.is_attack[classes[:, 0]]
        if allow := self._watch.allow:
            is_flagged &= ~allow.covers(samples.places, classes[:, 0], detector.classes)
        yield from self._follow(samples, is_flagged, probabilities * detector.is_attack, features)
        if vehicle in self._attacks:
            self._attacks[vehicle].heard_at = time.monotonic()

    def expire(self) -> Iterator[Incident]:
        """On a live link: the incidents of vehicles that have fallen silent."""
        for attack in list(self._attacks.values()):
            if time.monotonic() - attack.heard_at > LONGEST_SILENCE_S:
                yield self._end(attack, attack.last_s)

    def finish(self) -> Iterator[Incident]:
        for attack in list(self._attacks.values()):
            yield self._end(attack, attack.last_s)

    def _note_date(self, samples: Samples) -> None:
        """By the first that is known, since a spoofer can set the later ones."""
        offsets_s = samples.utc_s - samples.time_s
        if samples.flight not in self._date_offsets_s and np.isfinite(offsets_s).any():
            self._date_offsets_s[samples.flight] = float(offsets_s[np.isfinite(offsets_s)][0])

    def _follow(
        self, samples: Samples, is_flagged: Array, probabilities: Array, features: Array
    ) -> Iterator[Incident]:
        """A run of flagged or of unflagged samples at a time, cut where a report falls due."""
        flight, times_s, at = samples.flight, samples.time_s, 0
        for stop in [*(np.flatnonzero(np.diff(is_flagged)) + 1).tolist(), len(samples)]:
            while at < stop:
                attack = self._attacks.get(flight.vehicle)
                if not is_flagged[at]:
                    calm_s = times_s[at:stop]
                    if attack and calm_s[-1] >= attack.last_s + CALM_S:
                        yield self._end(attack, calm_s[calm_s.searchsorted(attack.last_s + CALM_S)])
                    at = stop
                    continue
                if attack is None:
                    start_s, classes = float(times_s[at]), self._detector.classes
                    attack = self._attacks[flight.vehicle] = _Attack(
                        flight, classes, samples.first_row + at + 1, start_s, start_s,
                        np.zeros(len(classes)), self._date_offsets_s.get(flight, 0),
                        next(self._watch.numbers),
                    )  # fmt: skip
                due = at + int(times_s[at:stop].searchsorted(attack.start_s + attack.next_report_s))
                rows = slice(at, min(due + 1, stop))
                attack.add(times_s[rows], probabilities[rows], features[rows])
                if due < stop:
                    age_s = attack.last_s - attack.start_s
                    attack.next_report_s = max(_FIRST_UPDATE_S, _GROWTH_PER_UPDATE * age_s)
                    yield attack.report(attack.last_s, ended=False)
                at = rows.stop

    def _end(self, attack: _Attack, now_s: float) -> Incident:
        del self._attacks[attack.flight.vehicle]
        return attack.report(now_s, ended=True)
