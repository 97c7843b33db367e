"""The open incidents of one detector, and their reports."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from vedette.detect.allow import AllowList
from vedette.detect.incident import Incident, moment
from vedette.detect.network import grouping
from vedette.detect.network.grouping import INCIDENT, PEER, group_looks
from vedette.detect.network.judge import Judge
from vedette.detect.network.membership import ANCHOR, NONE, QUIET_BEFORE_ALERT_US, QUIET_US
from vedette.graph import Array, Detector
from vedette.sources.network import recent
from vedette.sources.network.features import ROW_WIDTH
from vedette.sources.network.layout import FLOW, OUT, SECOND_US, Looks
from vedette.sources.network.leases import mac_text
from vedette.sources.network.traffic import are_captures
from vedette.sources.packets.layout import ARP, ICMP, ICMPV6, Record
from vedette.sources.places import NEVER, PORT_PROTOCOLS, address_text, protocol_name
from vedette.sources.reading import Reading

_SLOTS = 4096
MOST_OPEN = _SLOTS // 2  # past this the oldest ends; the other slots hold strays
_ANCHORS, _PEERS = 1 << 15, 1 << 17
_BEACON_US = 3600 * SECOND_US
_WITH_PORTS = *PORT_PROTOCOLS, ICMP, ICMPV6  # ICMP's type and code stand in for them

# A report that lacks only its reasons, and the row of features that they will come from.
_Draft = tuple[Callable[..., Incident], Array]


def _details(incident: Record, look: Record) -> dict[str, list[str]]:
    details = {"packets": [str(incident["packets"])]}
    if look["protocol"] == ARP:
        details["src_mac"] = [mac_text(int(look["detail"][OUT]))]
    else:
        details["ports"] = [str(incident["ports"])]
    for name, kind, count in (
        ("src_ips", grouping.SOURCE, incident["sources"]),
        ("dest_ips", grouping.DESTINATION, incident["destinations"]),
    ):
        if 1 < count <= grouping.MOST_NAMED:
            details[name] = [address_text(*words) for words in incident["named"][kind][:count]]
    return details


class OpenIncidents:
    def __init__(self, detector: Detector, reading: Reading, numbers: Iterator[int]) -> None:
        self.judge = judge = Judge(detector, of_logs=not are_captures(reading))
        self._origins = [stream.name for stream in reading.streams] or [reading.name]
        self._numbers = numbers
        self._states = np.zeros(1, grouping.STATE)
        # To a baseline, a call to one strange service every few minutes is a beacon, not a stray.
        self._states["patience_us"] = _BEACON_US if judge.inputs.habits else QUIET_BEFORE_ALERT_US
        self._incidents, self._looks = np.zeros(_SLOTS, INCIDENT), np.zeros(_SLOTS, FLOW)
        self._rows = np.zeros((_SLOTS, ROW_WIDTH), np.float32)
        tables = *recent.new_table(ANCHOR, _ANCHORS), *recent.new_table(PEER, _PEERS)
        self._arrays = (
            self._incidents,
            self._looks,
            self._rows.ravel(),
            *tables,
            np.zeros(2 * _PEERS, np.int64),
        )
        self._open: dict[int, int] = {}  # the number of each slot's incident, the oldest first
        self._next_end_us = NEVER

    def add(self, looks: Looks, rows: Array, allow: AllowList | None = None) -> Iterator[Incident]:
        """Judges the looks, and gives the reports that fall due."""
        return self._explained(self._add(looks, rows, allow))

    def end_all(self) -> Iterator[Incident]:
        return self._explained(self._end_quiet(NEVER))

    def _explained(self, drafts: Iterable[_Draft]) -> Iterator[Incident]:
        """Several reports' reasons cost little more than one's."""
        if due := list(drafts):
            reasons = self.judge.reasons(np.array([row for _, row in due]))
            for (report, _), own in zip(due, reasons, strict=True):
                yield report(reasons=own)

    def _add(self, looks: Looks, rows: Array, allow: AllowList | None) -> Iterator[_Draft]:
        detector = self.judge.detector
        scores, verdicts = self.judge.verdicts(looks.flows, rows)
        flagged = np.flatnonzero(detector.is_attack[verdicts])
        if allow and len(flagged):
            is_allowed = allow.covers(looks.flows[flagged], verdicts[flagged], detector.classes)
            flagged = flagged[~is_allowed]
        self._states["next_look"] = 0
        given = self._states, looks.flows, rows.ravel(), verdicts, scores, flagged, looks.stream
        while len(flagged) and (slot := group_looks(*given, *self._arrays)) != NONE:
            clock_us = int(self._incidents["last_clock_us"][slot])
            yield from self._end_quiet(clock_us)
            self._open[slot] = self._open.get(slot) or next(self._numbers)
            self._next_end_us = min(self._next_end_us, clock_us + QUIET_US)
            yield self._report(slot, ended=False)
            if len(self._open) > MOST_OPEN:
                yield self._end(next(iter(self._open)))
        now_us = int(looks.flows["look_clock_us"][-1]) if len(rows) else looks.clock_us
        yield from self._end_quiet(now_us)

    def _end_quiet(self, clock_us: int) -> Iterator[_Draft]:
        if clock_us < self._next_end_us:
            return
        ends = {slot: self._incidents["last_clock_us"][slot] + QUIET_US for slot in self._open}
        self._next_end_us = min((end for end in ends.values() if end >= clock_us), default=NEVER)
        for slot in sorted(ends, key=ends.__getitem__):
            if ends[slot] < clock_us:
                yield self._end(slot, after_us=0 if clock_us == NEVER else QUIET_US)

    def _end(self, slot: int, after_us: int = 0) -> _Draft:
        self._incidents["due_us"][slot] += after_us
        report = self._report(slot, ended=True)
        self._incidents[slot] = np.zeros((), INCIDENT)
        del self._open[slot]
        return report

    def _report(self, slot: int, *, ended: bool) -> _Draft:
        found, look, detector = self._incidents[slot], self._looks[slot], self.judge.detector
        has_ports = look["protocol"] in _WITH_PORTS
        found["reports"] += 1
        report = partial(
            Incident,
            class_name=detector.classes[found["verdict"]],
            score=float(found["score"]),
            count=int(found["flows"]),
            origin=self._origins[found["stream"]],
            row=int(look["number"]),
            first_seen=moment(found["first_us"]),
            last_seen=moment(found["last_us"]),
            src_ip=address_text(look["src_high"], look["src_low"]),
            src_port=int(look["src_port"]) if has_ports else None,
            dst_ip=address_text(look["dst_high"], look["dst_low"]),
            dst_port=int(look["dst_port"]) if has_ports else None,
            protocol=protocol_name(int(look["protocol"])),
            sources=int(found["sources"]),
            destinations=int(found["destinations"]),
            number=self._open[slot],
            update=int(found["reports"]) - 1,
            ended=ended,
            alerted_at=moment(found["due_us"]),
            details=_details(found, look),
        )
        return report, self._rows[slot].copy()
