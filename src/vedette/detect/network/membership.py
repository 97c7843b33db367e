"""Which incident a flagged look belongs to.

An incident starts with a pair of hosts and one class. It takes whatever else its attackers do, and
whoever attacks its victim at the same time. So a sweep is one incident, and so is a spoofed flood,
while a second attacker who comes later has its own.
"""

import numpy as np

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.network import recent
from vedette.sources.network.flow_state import network_low
from vedette.sources.network.layout import SECOND_US
from vedette.sources.packets.layout import ARP, Record

QUIET_US = 300 * SECOND_US  # this long with no flagged look ends an incident
QUIET_BEFORE_ALERT_US = 60 * SECOND_US
_AT_ONCE_US = 5 * SECOND_US
_CROWD = 10  # with this many sources, an incident expects more, even after a pause
# Past this many alerts at once, on one network or on any, further floods join the latest.
_BURST_ON_NETWORK, _BURST_ANYWHERE = 3, 50
# A large attack tips a few of its hosts' other flows into other classes. Those need more looks.
_SHADOW_US, _SHADOW_RATIO, _LOOKS_IN_SHADOW = 15 * SECOND_US, 20, 50
_ANY_CLASS = -1

# Leads from a class and a place to an incident, for as long as that has this serial.
ANCHOR = np.dtype([(name, "i8") for name in ("serial", "slot", "alerts", "clock_us")], align=True)
VICTIM, ATTACKER, NETWORK, ANYWHERE = range(4)
ANCHORS_PER_LOOK = ANYWHERE + 3
NONE = -1


@kernel
def _anchor(look: Record, verdict: int, kind: int, index: Array, anchors: Array) -> Record:
    high, low = (look.src_high, look.src_low) if kind == ATTACKER else (look.dst_high, look.dst_low)
    low = network_low(high, low) if kind == NETWORK else low
    place = 0 if kind == ANYWHERE else recent.key_of(index, high, low)
    return anchors[recent.recall(index, anchors, recent.key_of(index, place, verdict << 8 | kind))]


@kernel
def _claims(anchor: Record, kind: int, incident: Record, clock_us: int, patience_us: int) -> bool:
    if not anchor.serial or anchor.serial != incident.serial:
        return False
    quiet_us = QUIET_US if incident.has_alerted else QUIET_BEFORE_ALERT_US
    if kind == VICTIM:
        if incident.sources == 1 and incident.destinations > 1:  # a sweep only passed by
            return False
        quiet_us = quiet_us if incident.sources >= _CROWD else _AT_ONCE_US
    elif kind == ATTACKER:
        if not incident.has_alerted and incident.destinations == incident.ports == 1:
            quiet_us = patience_us
    else:
        least = _BURST_ON_NETWORK if kind == NETWORK else _BURST_ANYWHERE
        is_burst = anchor.alerts >= least and clock_us - anchor.clock_us <= _AT_ONCE_US
        return is_burst and incident.sources > 1
    return clock_us - incident.last_clock_us <= quiet_us


@kernel
def _open(look: Record, verdict: int, state: Record, incidents: Array) -> int:
    """In the slot of the oldest stray. The last slot stays blank."""
    slot, slots = state.next_slot, len(incidents) - 1
    while incidents[slot].has_alerted:
        slot = (slot + 1) % slots
    state.next_slot, state.serials = (slot + 1) % slots, state.serials + 1
    incidents[slot] = incidents[slots]
    incident = incidents[slot]
    incident.serial, incident.verdict, incident.score = state.serials, verdict, -1
    incident.first_us, incident.last_us = max(look.first_us, look.time_us - SECOND_US), look.time_us
    return slot


@kernel
def incident_for(
    look: Record, verdict: int, state: Record, incidents: Array, index: Array, anchors: Array
) -> int:
    """The slot of one that claims the look, a reported one before a pending one; or a new one."""
    slot, clock_us = NONE, look.look_clock_us
    for kind in range(ANYWHERE + 1):
        anchor = _anchor(look, verdict, kind, index, anchors)
        found = incidents[anchor.slot]
        if not _claims(anchor, kind, found, clock_us, state.patience_us):
            continue
        if found.has_alerted:
            if kind == VICTIM and found.sources >= _CROWD:
                return anchor.slot
            slot, anchor.clock_us = anchor.slot, clock_us
            if kind != VICTIM:  # or else the attacker may yet have an incident of its own
                break
        elif slot == NONE or not (
            incidents[slot].has_alerted or incidents[slot].looks >= found.looks
        ):
            slot = anchor.slot
        if kind == ATTACKER and slot != NONE and incidents[slot].has_alerted:
            break
    slot = _open(look, verdict, state, incidents) if slot == NONE else slot
    tie(look, slot, incidents[slot], index, anchors, VICTIM)
    return slot


@kernel
def tie(
    look: Record, slot: int, incident: Record, index: Array, anchors: Array, first: int
) -> None:
    """To the look's two hosts, or at an alert to its network and to anywhere."""
    for kind in range(first, first + 2):
        anchor = _anchor(look, incident.verdict, kind, index, anchors)
        in_burst = look.look_clock_us - anchor.clock_us <= _AT_ONCE_US
        anchor.alerts = 1 + (anchor.alerts if in_burst else 0)
        anchor.serial, anchor.slot, anchor.clock_us = incident.serial, slot, look.look_clock_us


@kernel
def _is_dwarfed(incident: Record, other: Record) -> bool:
    """A flood from one socket has few looks, but many packets."""
    has_few_looks = incident.looks < min(_LOOKS_IN_SHADOW, other.looks / _SHADOW_RATIO)
    return has_few_looks and incident.packets < other.packets / _SHADOW_RATIO


@kernel
def is_in_shadow(look: Record, slot: int, incidents: Array, index: Array, anchors: Array) -> bool:
    """Of a far larger incident of another class, on the same victim or attacker. If there is no
    other, this one now casts its own."""
    incident = incidents[slot]
    for kind in range(ATTACKER + 1):
        anchor = _anchor(look, _ANY_CLASS, kind, index, anchors)
        other = incidents[anchor.slot]
        is_active = look.look_clock_us - other.last_clock_us <= _SHADOW_US
        if not (anchor.serial and anchor.serial == other.serial and is_active):
            anchor.serial, anchor.slot = incident.serial, slot
        elif other.verdict != incident.verdict and _is_dwarfed(incident, other):
            return look.protocol != ARP  # which is judged by claims that no flood changes
    return False
