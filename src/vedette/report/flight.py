"""The report of a detection in flights: each flight's track and signals, with incidents marked."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from vedette.console import listing
from vedette.detect import Incident
from vedette.graph import Array
from vedette.report.plot import Axis, Line, Mark, Plot
from vedette.report.render import template
from vedette.sources.uav.samples import INTERFERENCE, JAMMING, SIGNALS, SPOOFING, Flight, Samples

_MOST_FLIGHTS = 20
_MOST_POINTS = 600
_MOST_TICKS = 5
_SMALLEST_TRACK_M = 5
_IN_KILOMETRES_FROM_M = 5_000
# A title, a unit, and the signals with their legends.
_SIGNAL_PLOTS = (
    ("Satellites in use", "satellites", {"satellites": "satellites"}),
    ("Receiver noise", "level", {"noise": "noise", "jamming_indicator": "jamming indicator"}),
    (
        "Accuracy that the receiver reports",
        "lower is better",
        {
            "horizontal_accuracy_m": "position (m)",
            "speed_accuracy_m_s": "speed (m/s)",
            "hdop": "HDOP",
        },
    ),
    ("Height above the start", "m", {"altitude_m": "GPS", "baro_altitude_m": "barometer"}),
    ("Ground speed", "m/s", {"gps_speed": "GPS", "estimator_speed": "estimator"}),
)
_STYLES = ("first", "second", "third")
_MEANINGS = {
    JAMMING: "The receiver lost its satellites and its fix.",
    SPOOFING: "The position left what its own velocity says. Do not trust the track here.",
    INTERFERENCE: "The signals were overpowered, by a jammer or a spoofer that did not take hold.",
}
# Each feature that can be a reason, in a pilot's words.
_WORDS = {
    "satellites_ratio": "satellites fell to {:.0%} of the usual",
    "hdop_ratio": "HDOP was {:.1f} times the usual",
    "horizontal_accuracy_ratio": "position was {:.1f} times less accurate",
    "vertical_accuracy_ratio": "height was {:.1f} times less accurate",
    "speed_accuracy_ratio": "speed was {:.1f} times less accurate",
    "noise_ratio": "receiver noise was {:.1f} times the usual",
    "jamming_indicator_ratio": "the jamming indicator was {:.1f} times the usual",
    "satellite_drop": "{:.0%} of the satellites went within seconds",
    "lasting_satellite_drop": "recovery from losing {:.0%} of the satellites was slow",
    "without_fix_s": "there was no fix for at least {:.0f} s",
    "position_offset_m": "the position jumped by {:,.0f} m",
    "recent_jumps": "the position made jumps, about {:.0f} within seconds",
    "position_slip_m_s": "the position slipped by {:.1f} m/s over 2 s",
    "position_drift_m_s": "the position drifted by {:.1f} m/s over 10 s",
    "position_creep_m_s": "the position crept by {:.1f} m/s over 40 s",
    "altitude_gap_m": "GPS height left the barometer's by {:,.0f} m",
    "unexplained_acceleration_m_s2": "GPS sped up by {:.1f} m/s² more than the tilt allows",
    "estimator_velocity_gap_m_s": "GPS velocity was {:.1f} m/s from the estimator's",
    "worst_test_ratio": "the estimator's check of GPS reached {:.1f}, where 1 rejects it",
}


@dataclass(frozen=True)
class _Section:
    flight: Flight
    time_s: Array
    signals: dict[str, Array]
    incidents: Sequence[Incident]

    @property
    def spans_s(self) -> list[tuple[float, float]]:
        return [_span_s(incident) for incident in self.incidents]

    @property
    def share_before_fix(self) -> float:
        return float(np.logical_and.accumulate(np.isnan(self.signals["north_m"])).mean())

    def plots(self) -> Iterator[Plot]:
        if self.share_before_fix < 1:
            yield self._track()
        time = _axis("Log time (s)", self.time_s[0], self.time_s[-1], is_tight=True)
        for title, unit, legends in _SIGNAL_PLOTS:
            lines = [
                Line(style, legend, points)
                for style, (name, legend) in zip(_STYLES, legends.items(), strict=False)
                if (points := _outline(self.time_s, self.signals[name]))
            ]
            if values := [value for line in lines for _, value in line.points]:
                y = _axis(unit, min(0, *values), max(values))
                bands = [
                    Line("band", "incident", [(a, y.low), (a, y.high), (b, y.high), (b, y.low)])
                    for a, b in self.spans_s
                ]
                yield Plot(title, time, y, [*bands, *lines])

    def _track(self) -> Plot:
        """At one scale in both directions."""
        places = np.stack([self.signals["east_m"], self.signals["north_m"]], axis=1)
        has_fix = ~np.isnan(places[:, 0])
        places, time_s = places[has_fix].astype(float), self.time_s[has_fix]
        unit, size = ("km", 1000) if np.ptp(places) > _IN_KILOMETRES_FROM_M else ("m", 1)
        canvas = np.array([Plot.right - Plot.left, Plot.bottom - Plot.top])
        extent = np.maximum(np.ptp(places, axis=0), _SMALLEST_TRACK_M) / size
        reach = 0.55 * canvas * (extent / canvas).max()  # from the middle, with a margin
        places = places / size
        middle = (places.min(axis=0) + places.max(axis=0)) / 2
        x, y = (
            _axis(f"{name} of the start ({unit})", at - half, at + half, is_tight=True)
            for name, at, half in zip(("East", "North"), middle, reach, strict=True)
        )
        lines = [Line("first", "as GPS reported it", _thinned(places))]
        marks = [Mark("fits", "start", places[0, 0], places[0, 1], f"Start, at {time_s[0]:.1f} s")]
        for incident, (start_s, end_s) in zip(self.incidents, self.spans_s, strict=True):
            first = max(0, int(time_s.searchsorted(start_s)) - 1)
            during = places[first : max(first + 1, time_s.searchsorted(end_s, "right"))]
            lines.append(Line("alarm", "during an incident", _thinned(during)))
            tooltip = f"{incident.class_name}, from {start_s:.1f} s"
            marks.append(Mark("teacher", "incident begins", during[0, 0], during[0, 1], tooltip))
        return Plot("Track", x, y, lines, marks)


def flight_page(samples: Iterable[Samples], incidents: Sequence[Incident], title: str) -> str:
    by_flight = defaultdict(list)
    for part in samples:
        by_flight[part.flight].append(part)
    incidents = sorted(incidents, key=lambda incident: incident.number)
    sections = [_section(parts, incidents) for parts in by_flight.values()]
    shown = sorted(sections, key=lambda section: not section.incidents)[:_MOST_FLIGHTS]
    origins = dict.fromkeys(flight.origin for flight in by_flight)
    return template("flight.html.jinja").render(
        title=listing((PurePath(origin).name for origin in origins), 3) or title,
        has_several_logs=len(origins) > 1,
        incidents=[(each, *_span_s(each), _in_words(each)) for each in incidents],
        sections=shown,
        flights=len(sections),
        samples=sum(len(section.time_s) for section in sections),
    )


def _section(parts: Sequence[Samples], incidents: Sequence[Incident]) -> _Section:
    signals = dict(zip(SIGNALS, np.concatenate([part.signals for part in parts]).T, strict=True))
    for name, prefix in ("gps_speed", "velocity"), ("estimator_speed", "estimator"):
        signals[name] = np.hypot(signals[f"{prefix}_north_m_s"], signals[f"{prefix}_east_m_s"])
    own = [
        incident
        for incident in incidents
        if incident.origin == parts[0].flight.origin
        and any(0 < incident.row - part.first_row <= len(part) for part in parts)
    ]
    return _Section(parts[0].flight, np.concatenate([part.time_s for part in parts]), signals, own)


def _in_words(incident: Incident) -> str:
    reasons = (_WORDS[reason.feature].format(float(reason.value)) for reason in incident.reasons)
    signs = f"Signs: {'; '.join(reasons)}." if incident.reasons else ""
    return f"{_MEANINGS.get(incident.class_name, '')} {signs}".strip()


def _span_s(incident: Incident) -> tuple[float, float]:
    return float(incident.details["log_time_s"][0]), float(incident.details["log_end_s"][0])


def _axis(title: str, low: float, high: float, *, is_tight: bool = False) -> Axis:
    """With ticks at round numbers. Unless it `is_tight`, it also ends at them."""
    high = max(high, low + 1)
    power = 10 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(d * power for d in (1, 2, 5, 10) if d * power * _MOST_TICKS >= high - low)
    if not is_tight:
        low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    numbers = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(title, low, high, tuple((n * step, f"{n * step:,.10g}") for n in numbers))


def _outline(time_s: Array, values: Array) -> list[tuple[float, float]]:
    """Few enough points to draw, with every peak and trough kept."""
    known = np.flatnonzero(~np.isnan(values))
    groups = np.array_split(known, min(len(known), _MOST_POINTS // 2)) if len(known) else []
    kept = sorted({g[end(values[g])] for g in groups for end in (np.argmin, np.argmax)})
    return [(float(time_s[at]), float(values[at])) for at in kept]


def _thinned(places: Array) -> list[tuple[float, float]]:
    return [(x, y) for x, y in [*places[:: len(places) // (4 * _MOST_POINTS) + 1], places[-1]]]
