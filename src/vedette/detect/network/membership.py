"""Which incident a flagged look belongs to.

An incident starts with a pair of hosts and one class. It takes whatever else its attackers do, and
whoever attacks its victim at the same time. So a sweep is one incident, and so is a spoofed flood,
while a second attacker who comes later has its own. It is a *stray* until its first alert.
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

# Leads from a class and a place to an incident's slot, until another serial takes that slot.
ANCHOR = np.dtype([(name, "i8") for name in ("serial", "slot", "alerts", "clock_us")], align=True)
VICTIM, ATTACKER, NETWORK, ANYWHERE = range(4)
_HOSTS, SURROUNDINGS = (VICTIM, ATTACKER), (NETWORK, ANYWHERE)
ANCHORS_PER_LOOK = 2 * len(_HOSTS) + len(SURROUNDINGS)  # the hosts also have one for any class
NONE = -1


@kernel
def _anchor(look: Record, verdict: int, kind: int, index: Array, anchors: Array) -> Record:
    high, low = (look.src_high, look.src_low) if kind == ATTACKER else (look.dst_high, look.dst_low)
    low = network_low(high, low) if kind == NETWORK else low
    place = 0 if kind == ANYWHERE else recent.key_of(index, high, low)
    return anchors[recent.recall(index, anchors, recent.key_of(index, place, verdict << 8 | kind))]


@kernel
def _is_current(anchor: Record, incident: Record) -> bool:
    return anchor.serial != 0 and anchor.serial == incident.serial


@kernel
def _quiet_us(incident: Record) -> int:
    return QUIET_US if incident.has_alerted else QUIET_BEFORE_ALERT_US


@kernel
def _by_victim(look: Record, verdict: int, incidents: Array, index: Array, anchors: Array) -> int:
    anchor = _anchor(look, verdict, VICTIM, index, anchors)
    incident = incidents[anchor.slot]
    is_sweep = incident.sources == 1 and incident.destinations > 1  # which only passed by
    if not _is_current(anchor, incident) or is_sweep:
        return NONE
    quiet_us = _quiet_us(incident) if incident.sources >= _CROWD else _AT_ONCE_US
    return anchor.slot if look.look_clock_us - incident.last_clock_us <= quiet_us else NONE


@kernel
def _by_attacker(
    look: Record, verdict: int, patience_us: int, incidents: Array, index: Array, anchors: Array
) -> int:
    anchor = _anchor(look, verdict, ATTACKER, index, anchors)
    incident = incidents[anchor.slot]
    if not _is_current(anchor, incident):
        return NONE
    may_be_beacon = not incident.has_alerted and incident.destinations == incident.ports == 1
    quiet_us = patience_us if may_be_beacon else _quiet_us(incident)
    return anchor.slot if look.look_clock_us - incident.last_clock_us <= quiet_us else NONE


@kernel
def _by_burst(look: Record, verdict: int, incidents: Array, index: Array, anchors: Array) -> int:
    """The latest flood of a burst of alerts. Each look that joins it keeps the burst going."""
    for kind, least in ((NETWORK, _BURST_ON_NETWORK), (ANYWHERE, _BURST_ANYWHERE)):
        anchor = _anchor(look, verdict, kind, index, anchors)
        incident = incidents[anchor.slot]
        is_burst = anchor.alerts >= least and look.look_clock_us - anchor.clock_us <= _AT_ONCE_US
        if is_burst and _is_current(anchor, incident) and incident.sources > 1:
            anchor.clock_us = look.look_clock_us
            return anchor.slot
    return NONE


@kernel
def _preferred(victims: int, attackers: int, incidents: Array) -> int:
    """Of two slots: a reported incident, the attacker's first; or else the one with more looks."""
    if attackers == NONE:
        return victims
    if victims == NONE or incidents[attackers].has_alerted:
        return attackers
    is_larger = incidents[victims].looks >= incidents[attackers].looks
    return victims if incidents[victims].has_alerted or is_larger else attackers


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
    """The slot of the incident that the look joins, or of a new one."""
    victims = _by_victim(look, verdict, incidents, index, anchors)
    if victims != NONE and incidents[victims].has_alerted and incidents[victims].sources >= _CROWD:
        return victims  # a spoofed flood, whose sources are not worth remembering
    attackers = _by_attacker(look, verdict, state.patience_us, incidents, index, anchors)
    slot = _preferred(victims, attackers, incidents)
    if attackers == NONE or not incidents[slot].has_alerted:
        bursts = _by_burst(look, verdict, incidents, index, anchors)
        slot = slot if bursts == NONE else bursts
    if slot == NONE:
        slot = _open(look, verdict, state, incidents)
    tie(look, slot, incidents[slot], index, anchors, _HOSTS)
    return slot


@kernel
def tie(
    look: Record, slot: int, incident: Record, index: Array, anchors: Array, kinds: tuple[int, int]
) -> None:
    """Makes the look's anchors of these kinds lead to the incident."""
    for kind in kinds:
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
    """Whether a far larger incident of another class is active on the same victim or attacker.

    On a host with no active incident, this one becomes the one that later ones are compared with.
    """
    incident = incidents[slot]
    for kind in _HOSTS:
        anchor = _anchor(look, _ANY_CLASS, kind, index, anchors)
        other = incidents[anchor.slot]
        is_active = look.look_clock_us - other.last_clock_us <= _SHADOW_US
        if not (_is_current(anchor, other) and is_active):
            anchor.serial, anchor.slot = incident.serial, slot
        elif other.verdict != incident.verdict and _is_dwarfed(incident, other):
            return look.protocol != ARP  # a flood does not change ARP's features
    return False
