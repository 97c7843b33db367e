"""Groups flagged looks into incidents as they come, in fixed memory.

An incident starts with a pair of hosts and one class. A second source ties it to its victim, and a
second destination to its attacker. So a spoofed flood is one incident, and so is a sweep.
"""

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.graph import Array
from vedette.sources.network import recent
from vedette.sources.network.flow_state import has_ports
from vedette.sources.network.layout import FLOW, IN, OUT, SECOND_US
from vedette.sources.packets.layout import Record

QUIET_US = 300 * SECOND_US  # this long with no flagged look ends an incident
_QUIET_BEFORE_ALERT_US = 60 * SECOND_US
# Any of these is more than a stray: several flows, one that persists, or one that pours.
LEAST_FLOWS, LEAST_LOOKS = 5, 8
_POURING_LOOKS, _POURING_PACKETS = 3, 150
_FIRST_UPDATE_US, _LONGEST_BETWEEN_UPDATES_US = 60 * SECOND_US, 3600 * SECOND_US
# Past this many alerts in a burst, on one network or on any, the rest join the latest.
_BURST_US, _BURST_ON_NETWORK, _BURST_ANYWHERE = 5 * SECOND_US, 3, 50
_HOST_BITS_V4 = 8
_NEAR_SCORE = 0.01
# A large attack tips a few of its hosts' other flows into other classes. Those need more looks.
_SHADOW_US, _SHADOW_RATIO, _LOOKS_IN_SHADOW = 15 * SECOND_US, 20, 50
_ANY_CLASS = -1

INCIDENT = np.dtype(
    [
        *((name, "i8") for name in ("serial", "verdict", "has_alerted", "reports")),
        *(
            (name, "i8")
            for name in ("looks", "flows", "packets", "sources", "destinations", "ports")
        ),
        *((name, "i8") for name in ("first_us", "last_us", "last_clock_us", "due_us")),
        *((name, "i8") for name in ("alert_clock_us", "next_report_us", "stream")),
        ("score", "f8"),
        ("last_peers", "i8", 3),  # the keys of its latest source, destination and port
    ],
    align=True,
)
ANCHOR = np.dtype([(name, "i8") for name in ("serial", "slot", "alerts", "clock_us")], align=True)
SEEN = np.dtype([("is_seen", "i8")], align=True)
STATE = np.dtype([(name, "i8") for name in ("next_look", "serials", "next_slot")], align=True)
NONE = -1
_VICTIM, _ATTACKER, _NETWORK, _ANYWHERE, _SOURCE, _DESTINATION, _PORT = range(7)
_FLOWS_APART, _PREFETCH_AHEAD = 1_000_000_000_039, 12
_KEYS_PER_LOOK = 6


@kernel
def _anchor_key(index: Array, look: Record, verdict: int, kind: int) -> int:
    high, low = (
        (look.src_high, look.src_low) if kind == _ATTACKER else (look.dst_high, look.dst_low)
    )
    if kind == _NETWORK:
        low = 0 if high else low >> _HOST_BITS_V4
    place = 0 if kind == _ANYWHERE else recent.key_of(index, high, low)
    return recent.key_of(index, place, verdict << 8 | kind)


@kernel
def _claims(anchor: Record, kind: int, incident: Record, clock_us: int) -> bool:
    quiet_us = QUIET_US if incident.has_alerted else _QUIET_BEFORE_ALERT_US
    if not anchor.serial or anchor.serial != incident.serial:
        return False
    if kind in (_VICTIM, _ATTACKER):
        peers = incident.destinations if kind == _VICTIM else incident.sources
        is_own = peers == 1 or incident.sources > 1 and incident.destinations > 1  # noqa: RUF021
        return is_own and clock_us - incident.last_clock_us <= quiet_us
    least = _BURST_ON_NETWORK if kind == _NETWORK else _BURST_ANYWHERE
    return anchor.alerts >= least and clock_us - anchor.clock_us <= _BURST_US


@kernel
def _incident_for(
    look: Record, verdict: int, state: Record, incidents: Array, index: Array, anchors: Array
) -> int:
    """The first that claims the look and has been reported; else a pending one; else a new one."""
    pending, clock_us = NONE, look.look_clock_us
    for kind in range(_ANYWHERE + 1):
        anchor = anchors[recent.recall(index, anchors, _anchor_key(index, look, verdict, kind))]
        if _claims(anchor, kind, incidents[anchor.slot], clock_us):
            if incidents[anchor.slot].has_alerted:
                anchor.clock_us = clock_us
                return anchor.slot
            if pending == NONE or incidents[anchor.slot].looks > incidents[pending].looks:
                pending = anchor.slot
    if pending != NONE:
        return pending
    slot = state.next_slot
    while incidents[slot].has_alerted:
        slot = (slot + 1) % len(incidents)
    state.next_slot, state.serials = (slot + 1) % len(incidents), state.serials + 1
    incident = incidents[slot]
    incident.serial, incident.verdict, incident.score = state.serials, verdict, -1
    incident.looks = incident.flows = incident.packets = incident.reports = 0
    incident.sources = incident.destinations = incident.ports = incident.last_clock_us = 0
    incident.first_us = max(look.first_us, look.time_us - SECOND_US)
    incident.last_us = look.time_us
    _tie(look, slot, incident, index, anchors, _VICTIM)
    return slot


@kernel
def _tie(
    look: Record, slot: int, incident: Record, index: Array, anchors: Array, first: int
) -> None:
    """To its two hosts when it opens, and to its network and to anywhere when it alerts."""
    for kind in range(first, first + 2):
        key = _anchor_key(index, look, incident.verdict, kind)
        anchor = anchors[recent.recall(index, anchors, key)]
        in_burst = look.look_clock_us - anchor.clock_us <= _BURST_US
        anchor.alerts = 1 + (anchor.alerts if in_burst else 0)
        anchor.serial, anchor.slot, anchor.clock_us = incident.serial, slot, look.look_clock_us


@kernel
def _peer_key(index: Array, look: Record, kind: int, serial: int) -> int:
    high, low = look.src_high, look.src_low
    if kind == _DESTINATION:
        high, low = look.dst_high, look.dst_low
    elif kind == _PORT:
        high, low = look.protocol, look.dst_port if has_ports(look.protocol) else 0
    return recent.key_of(index, recent.key_of(index, high, low), serial << 8 | kind)


@kernel
def _count_peers(look: Record, coming: Record, incident: Record, index: Array, seen: Array) -> None:
    """`coming` is a later look, which in a flood will be of the same incident."""
    for kind in range(_SOURCE, _PORT + 1):
        key = _peer_key(index, look, kind, incident.serial)
        if key != incident.last_peers[kind - _SOURCE]:
            incident.last_peers[kind - _SOURCE] = key
            recent.expect(index, seen, _peer_key(index, coming, kind, incident.serial), key)
            mark = seen[recent.recall(index, seen, key)]
            is_new, mark.is_seen = not mark.is_seen, True
            incident.sources += is_new and kind == _SOURCE
            incident.destinations += is_new and kind == _DESTINATION
            incident.ports += is_new and kind == _PORT


@kernel
def _count(look: Record, incident: Record, counted_flows: Array) -> None:
    # Flows are numbered in turn, so those near in time never share a place.
    mark = look.number + incident.serial * _FLOWS_APART
    at = mark & (len(counted_flows) - 1)
    incident.flows += counted_flows[at] != mark
    counted_flows[at] = mark
    incident.looks += 1
    incident.packets += look.new_packets[OUT] + look.new_packets[IN]
    incident.last_us = max(incident.last_us, look.time_us)
    incident.last_clock_us = max(incident.last_clock_us, look.look_clock_us)
    incident.due_us = look.time_us + max(0, look.look_clock_us - look.last_clock_us)


@kernel
def _is_more_than_a_stray(incident: Record) -> bool:
    pours = incident.looks >= _POURING_LOOKS and incident.packets >= _POURING_PACKETS
    return pours or incident.flows >= LEAST_FLOWS or incident.looks >= LEAST_LOOKS


@kernel
def _is_in_shadow(look: Record, slot: int, incidents: Array, index: Array, anchors: Array) -> bool:
    """Of a far larger incident on the same victim or attacker. If not, it now casts its own."""
    looks = incidents[slot].looks
    for kind in range(_ATTACKER + 1):
        anchor = anchors[recent.recall(index, anchors, _anchor_key(index, look, _ANY_CLASS, kind))]
        other = incidents[anchor.slot]
        is_active = look.look_clock_us - other.last_clock_us <= _SHADOW_US
        if not (anchor.serial and anchor.serial == other.serial and is_active):
            anchor.serial, anchor.slot = incidents[slot].serial, slot
        elif other.looks > _SHADOW_RATIO * looks and looks < _LOOKS_IN_SHADOW:
            return True
    return False


@entry(
    *(STATE, FLOW, np.float32, np.int32, np.float32, np.int64, int),
    *(INCIDENT, FLOW, np.float32, np.int64, ANCHOR, np.int64, SEEN, np.int64),
)
def group_looks(
    states: Array,
    looks: Array,
    rows: Array,
    verdicts: Array,
    scores: Array,
    flagged: Array,
    stream: int,
    incidents: Array,
    strongest_looks: Array,
    strongest_rows: Array,
    anchor_index: Array,
    anchors: Array,
    seen_index: Array,
    seen: Array,
    counted_flows: Array,
) -> int:
    """Stops at each incident that is due a report, and gives its slot; NONE at the end."""
    state, width = states[0], len(strongest_rows) // len(incidents)
    while state.next_look < len(flagged):
        at = flagged[state.next_look]
        state.next_look += 1
        for index in (anchor_index, seen_index):
            if not recent.has_room(index, _KEYS_PER_LOOK):
                recent.forget_old(index)
        look = looks[at]
        slot = _incident_for(look, verdicts[at], state, incidents, anchor_index, anchors)
        incident, clock_us = incidents[slot], look.look_clock_us
        coming = looks[flagged[min(state.next_look + _PREFETCH_AHEAD, len(flagged) - 1)]]
        _count_peers(look, coming, incident, seen_index, seen)
        _count(look, incident, counted_flows)
        # Of looks that score alike, a later one says more: its counts have grown.
        has_doubled = incident.looks & (incident.looks - 1) == 0
        if scores[at] > incident.score - (_NEAR_SCORE if has_doubled else 0):
            incident.score, incident.stream = max(incident.score, scores[at]), stream
            strongest_looks[slot] = looks[at]
            for column in range(width):
                strongest_rows[slot * width + column] = rows[at * width + column]
        if not incident.has_alerted:
            if not _is_more_than_a_stray(incident) or _is_in_shadow(
                look, slot, incidents, anchor_index, anchors
            ):
                continue
            incident.has_alerted, incident.alert_clock_us = True, clock_us
            _tie(look, slot, incident, anchor_index, anchors, _NETWORK)
        elif clock_us < incident.next_report_us:
            continue
        wait_us = max(_FIRST_UPDATE_US, 2 * (clock_us - incident.alert_clock_us))
        incident.next_report_us = clock_us + min(wait_us, _LONGEST_BETWEEN_UPDATES_US)
        return slot
    return NONE
