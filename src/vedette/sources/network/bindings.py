"""Which MAC claims each address in ARP, and how that has changed."""

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.network import recent
from vedette.sources.network.context import (
    COUNTERS,
    FLOWS,
    LONG,
    MEDIUM,
    PACKETS,
    PEERS,
    SCOPES,
    TICK_BITS,
    add_gains,
)
from vedette.sources.network.layout import OPENS_AS_REPLY, OUT, SECOND_US
from vedette.sources.packets.layout import IPV4_MAPPED, Record

NO_RIVAL_S = 3600
KEYS_PER_CLAIM = 3
_ADDRESS, _MAC, _CLAIM = range(SCOPES, SCOPES + KEYS_PER_CLAIM)
_CHANGES, _UNASKED = FLOWS, PACKETS


@kernel
def add_claim(
    look: Record, way: int, row: Record, index: Array, tallies: Array, fading: Array, gains: Array
) -> None:
    """One side of an ARP flow says that an address is at its MAC. `row` keeps the worse side."""
    address, mac = look.src_low if way == OUT else look.dst_low, look.detail[way]
    if not look.new_packets[way] or address == IPV4_MAPPED:  # a probe from 0.0.0.0 claims nothing
        return
    now_us, tick = look.last_clock_us, look.look_clock_us >> TICK_BITS
    owner_key, mac_key = recent.key_of(index, _ADDRESS, address), recent.key_of(index, _MAC, mac)
    owner = tallies[recent.recall(index, tallies, owner_key)]
    card = tallies[recent.recall(index, tallies, mac_key)]
    claim = tallies[recent.recall(index, tallies, recent.key_of(index, mac_key + _CLAIM, address))]

    for counter in range(COUNTERS):
        gains[counter] = 0
    if way == OUT and look.traits & OPENS_AS_REPLY:
        gains[_UNASKED] = look.new_packets[OUT]
    if owner.claim_us and owner.mac != mac:
        gains[_CHANGES], owner.rival_us = 1, owner.claim_us
    owner.mac, owner.claim_us = mac, now_us
    claim_ticks, claim.tick = tick - claim.tick, tick
    for tally in (owner, card):
        add_gains(tally, fading, tick, gains, claim_ticks)

    rival_age_s = max(0, now_us - owner.rival_us) / SECOND_US if owner.rival_us else NO_RIVAL_S
    row.arp_rival_age_s = min(row.arp_rival_age_s, rival_age_s)
    row.arp_changes_100s = max(row.arp_changes_100s, owner.counters[LONG, _CHANGES])
    row.arp_unasked_10s = max(row.arp_unasked_10s, owner.counters[MEDIUM, _UNASKED])
    row.arp_unasked_100s = max(row.arp_unasked_100s, owner.counters[LONG, _UNASKED])
    row.arp_mac_addresses_100s = max(row.arp_mac_addresses_100s, card.counters[LONG, PEERS])
