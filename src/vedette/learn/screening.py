"""Keeps out of a baseline the attacks that a detector finds in unlabelled traffic."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import count

from vedette.compiler.native import prepare
from vedette.console import log
from vedette.detect.incident import Incident
from vedette.detect.network.grouping import group_looks
from vedette.detect.network.incidents import OpenIncidents
from vedette.detect.network.membership import QUIET_US
from vedette.graph import Array, Detector
from vedette.sources.network.layout import SECOND_US
from vedette.sources.network.traffic import described_looks, native_code
from vedette.sources.places import NEVER, network_words
from vedette.sources.reading import Reading
from vedette.sources.rules import NO_RULE, Rule, RuleSet

# An attack's first flows pass for ordinary, so looks wait this long to see what they lead to.
_LEAD_US = 120 * SECOND_US
_MOST_WAITING = 50_000
_MOST_LOGGED = 10

# Flows, their rows of features, and which of them are ordinary.
Batches = Iterator[tuple[Array, Array, Array]]


def _microseconds(time: datetime | None) -> int:
    assert time is not None
    return round(time.timestamp() * SECOND_US)


def _host(incident: Incident) -> str:
    """The attacker, or the victim of a crowd."""
    return str(incident.src_ip if incident.sources == 1 else incident.dst_ip)


def _suspicion(incident: Incident) -> Rule:
    """It lasts until the attack's counts have faded."""
    start = _microseconds(incident.first_seen) - _LEAD_US
    end = _microseconds(incident.last_seen) + QUIET_US if incident.ended else NEVER
    return Rule(0, start=start, end=end, src_ip=network_words(_host(incident)))


def _announce(incident: Incident) -> None:
    if incident.number == 1:
        log.warning(
            "The built-in detector finds attacks here, which are not learnt as normal. "
            "To decide that yourself, give --labels"
        )
    if incident.number <= _MOST_LOGGED:
        when = f"{incident.first_seen:%Y-%m-%d %H:%M:%S} UTC"
        log.warning("Leaving out %s around %s: %s", _host(incident), when, incident.class_name)


def screened(reading: Reading, detector: Detector) -> Batches:
    prepare(*native_code(reading), group_looks)
    incidents, suspicions = OpenIncidents(detector, reading, count(1)), dict[int, Rule]()
    waiting, looks_waiting = deque[tuple[Array, Array]](), 0

    def release() -> tuple[Array, Array, Array]:
        flows, rows = waiting.popleft()
        matches = RuleSet([*suspicions.values()], both_ways=True).first_match(flows)
        for number in [n for n, rule in suspicions.items() if rule.end < flows["time_us"][-1]]:
            del suspicions[number]
        return flows, rows, matches == NO_RULE

    for looks, rows in described_looks(reading, ()):
        for incident in incidents.add(looks, rows):
            suspicions[incident.number] = _suspicion(incident)
            if not incident.update:
                _announce(incident)
        if len(rows):
            waiting.append((looks.flows.copy(), rows))  # not the whole of its buffer
            looks_waiting += len(rows)
        while waiting and (
            looks_waiting > _MOST_WAITING
            or waiting[0][0]["look_clock_us"][-1] < waiting[-1][0]["look_clock_us"][-1] - _LEAD_US
        ):
            looks_waiting -= len(waiting[0][0])
            yield release()
    while waiting:
        yield release()
