"""Adds flagged looks to their incidents, in fixed memory, and says when a report is due."""

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.detect.network import membership
from vedette.detect.network.membership import ANCHOR, NONE
from vedette.graph import Array
from vedette.sources.network import recent
from vedette.sources.network.flow_state import has_ports
from vedette.sources.network.layout import FLOW, IN, OUT, SECOND_US
from vedette.sources.packets.layout import Record

# Any of these is more than a stray: several flows, one that persists, or one that pours.
_LEAST_FLOWS, _LEAST_LOOKS = 5, 8
_POURING_LOOKS, _POURING_PACKETS = 3, 150
_FIRST_UPDATE_US, _LONGEST_BETWEEN_UPDATES_US = 60 * SECOND_US, 3600 * SECOND_US
# A source with this many looks, in a crowd of far quieter ones, gets an update that names it.
_LOOKS_THAT_STAND_OUT, _TIMES_THE_MEAN = 32, 4
_NEAR_SCORE = 0.01

SOURCE, DESTINATION, PORT = range(3)
MOST_NAMED = 16
_COUNTS = "serial verdict has_alerted reports stream looks flows packets sources destinations ports"
_TIMES = "first_us last_us last_clock_us due_us alert_clock_us next_report_us"
INCIDENT = np.dtype(
    [
        *((name, "i8") for name in f"{_COUNTS} {_TIMES}".split()),
        ("score", "f8"),
        ("named", "i8", (DESTINATION + 1, MOST_NAMED, 2)),  # its first addresses, as two words
    ],
    align=True,
)
PEER = np.dtype([("looks", "i8")], align=True)
STATE = np.dtype(
    [(name, "i8") for name in ("next_look", "serials", "next_slot", "patience_us")], align=True
)
_FLOWS_APART, _PREFETCH_AHEAD = 1_000_000_000_039, 12


@kernel
def _peer(look: Record, kind: int) -> tuple[int, int]:
    if kind == PORT:
        return 0, look.protocol << 16 | (look.dst_port if has_ports(look.protocol) else 0)
    return (look.src_high, look.src_low) if kind == SOURCE else (look.dst_high, look.dst_low)


@kernel
def _peer_key(index: Array, look: Record, kind: int, serial: int) -> int:
    high, low = _peer(look, kind)
    return recent.key_of(index, recent.key_of(index, high, low), serial << 8 | kind)


@kernel
def _count_peers(look: Record, incident: Record, index: Array, peers: Array) -> int:
    """Gives how many looks its source has had in this incident."""
    looks = 0
    for kind in (PORT, DESTINATION, SOURCE):
        peer = peers[recent.recall(index, peers, _peer_key(index, look, kind, incident.serial))]
        peer.looks = looks = peer.looks + 1
        if looks == 1:
            known = incident.sources if kind == SOURCE else incident.destinations
            if kind != PORT and known < MOST_NAMED:
                incident.named[kind, known, 0], incident.named[kind, known, 1] = _peer(look, kind)
            incident.sources += kind == SOURCE
            incident.destinations += kind == DESTINATION
            incident.ports += kind == PORT
    return looks


@kernel
def _count(look: Record, incident: Record, counted_flows: Array) -> None:
    # A flow counts once in each incident. Flows are numbered in turn, so those near in time never
    # share a place in `counted_flows`.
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
    return pours or incident.flows >= _LEAST_FLOWS or incident.looks >= _LEAST_LOOKS


@entry(
    *(STATE, FLOW, np.float32, np.int32, np.float32, np.int64, int),
    *(INCIDENT, FLOW, np.float32, np.int64, ANCHOR, np.int64, PEER, np.int64),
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
    peer_index: Array,
    peers: Array,
    counted_flows: Array,
) -> int:
    """Stops at each incident that is due a report, and gives its slot; NONE at the end."""
    state, width = states[0], len(strongest_rows) // len(incidents)
    while state.next_look < len(flagged):
        at = flagged[state.next_look]
        state.next_look += 1
        for index in (anchor_index, peer_index):
            if not recent.has_room(index, membership.ANCHORS_PER_LOOK):
                recent.forget_old(index)
        look = looks[at]
        slot = membership.incident_for(look, verdicts[at], state, incidents, anchor_index, anchors)
        incident, clock_us = incidents[slot], look.look_clock_us
        # Prefetch for a later look, which in a flood is of the same incident.
        coming = looks[flagged[min(state.next_look + _PREFETCH_AHEAD, len(flagged) - 1)]]
        recent.expect(peer_index, peers, _peer_key(peer_index, coming, SOURCE, incident.serial), 0)
        of_source = _count_peers(look, incident, peer_index, peers)
        _count(look, incident, counted_flows)
        stands_out = of_source == _LOOKS_THAT_STAND_OUT and (
            of_source * incident.sources > _TIMES_THE_MEAN * incident.looks
        )
        # Of looks that score alike, a later one says more: its counts have grown.
        has_doubled = incident.looks & (incident.looks - 1) == 0
        if stands_out or scores[at] > incident.score - (_NEAR_SCORE if has_doubled else 0):
            incident.score, incident.stream = max(incident.score, scores[at]), stream
            strongest_looks[slot] = looks[at]
            for column in range(width):
                strongest_rows[slot * width + column] = rows[at * width + column]
        if not incident.has_alerted:
            if not _is_more_than_a_stray(incident):
                continue
            if membership.is_in_shadow(look, slot, incidents, anchor_index, anchors):
                continue
            incident.has_alerted, incident.alert_clock_us = True, clock_us
            membership.tie(look, slot, incident, anchor_index, anchors, membership.SURROUNDINGS)
        elif clock_us < incident.next_report_us:
            # A botnet's many busy sources must not each get one.
            if stands_out and incident.reports < MOST_NAMED:
                return slot
            continue
        wait_us = max(_FIRST_UPDATE_US, 2 * (clock_us - incident.alert_clock_us))
        incident.next_report_us = clock_us + min(wait_us, _LONGEST_BETWEEN_UPDATES_US)
        return slot
    return NONE
