"""The incidents of a run on one time axis: a lane for each class, then each incident in turn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from vedette.detect import Incident
from vedette.detect.incident import moment
from vedette.detect.terminal import parties
from vedette.report.figures import significant
from vedette.report.plot import Axis
from vedette.report.render import template
from vedette.sources.places import PORT_PROTOCOLS, protocol_name

_MINUTE_S, _HOUR_S, _DAY_S = 60, 3600, 86_400
_STEPS_S = (
    *(unit * n for unit in (1, _MINUTE_S) for n in (1, 2, 5, 10, 15, 30)),
    *(_HOUR_S * n for n in (1, 2, 3, 6, 12)),
    *(_DAY_S * n * 10**power for power in range(7) for n in (1, 2, 5)),
)
_MOST_STEPS = 5  # their labels must fit on a phone
_UNITS = ((_DAY_S, "days"), (_HOUR_S, "h"), (_MINUTE_S, "min"))
_COLOURS = ("orange", "blue", "green", "purple")
_WITH_SERVICES = {*map(protocol_name, PORT_PROTOCOLS)}
_UNDATED = datetime.max.replace(tzinfo=UTC)


def time_axis(first: datetime, last: datetime) -> Axis:
    """In seconds since 1970, from the round time at or before `first` to the one after `last`."""
    low, high = first.timestamp(), last.timestamp()
    step = next(step for step in _STEPS_S if high // step - low // step < _MOST_STEPS)
    marks = [n * step for n in range(int(low // step), int(high // step) + 2)]
    form = "%H:%M:%S" if step < _MINUTE_S else "%H:%M" if step < _DAY_S else "%Y-%m-%d"
    if step < _DAY_S and first.date() != last.date():
        form = "%d %b " + form
    ticks = tuple((mark, moment(mark * 10**6).strftime(form)) for mark in marks)
    return Axis("UTC", marks[0], marks[-1], ticks)


def _duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    size, unit = next(((size, unit) for size, unit in _UNITS if seconds >= 2 * size), (1, "s"))
    return f"{significant(round(seconds / size, 3))} {unit}"


@dataclass(frozen=True)
class _Entry:
    number: int
    incident: Incident
    span: tuple[float, float] | None  # its left edge and its width, as percentages of the axis

    @property
    def parties(self) -> str:
        return parties(self.incident)

    @property
    def example(self) -> str:
        """Its most suspicious record."""
        found = self.incident
        has_ports = found.protocol in _WITH_SERVICES
        places = (
            address + f" port {port}" * (has_ports and port is not None)
            for address, port in ((found.src_ip, found.src_port), (found.dst_ip, found.dst_port))
            if address
        )
        return ", ".join(filter(None, [" to ".join(places), found.protocol]))


def _span(axis: Axis | None, incident: Incident) -> tuple[float, float] | None:
    if not (axis and (first := incident.first_seen)):
        return None
    left, right = (100 * axis.fraction(t.timestamp()) for t in (first, incident.last_seen or first))
    return round(left, 2), round(max(0, right - left), 2)


def timeline_page(
    incidents: Sequence[Incident], title: str, totals: Mapping[str, int] | None = None
) -> str:
    """`totals` counts the incidents of each class, if only the largest are given."""
    totals = Counter(totals or [found.class_name for found in incidents])
    times = [t for found in incidents for t in (found.first_seen, found.last_seen) if t]
    period = (min(times), max(times)) if times else None
    axis = time_axis(*period) if period else None
    in_order = sorted(incidents, key=lambda found: (found.first_seen or _UNDATED, -found.count))
    entries = [_Entry(n, found, _span(axis, found)) for n, found in enumerate(in_order, 1)]
    lanes: dict[str, list[_Entry]] = {}
    for entry in entries:
        lanes.setdefault(entry.incident.class_name, []).append(entry)
    filters = {"duration": _duration, "clock": "{:%Y-%m-%d %H:%M:%S}".format}
    return template("timeline.html.jinja", filters).render(
        title=title,
        totals=totals,
        period=period,
        axis=axis,
        entries=entries,
        lanes=lanes,
        colours={name: _COLOURS[at % len(_COLOURS)] for at, name in enumerate(lanes)},
    )
