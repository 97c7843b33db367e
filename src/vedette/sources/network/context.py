"""What the hosts of a flow have been doing lately, in fixed memory.

Each look adds to the counters of six scopes. Counters fade exponentially at three time scales, so
one that is named for 10 s holds about the last ten seconds' worth.
"""

import numpy as np

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.icmp import is_icmp, request_type
from vedette.sources.network import layout, recent
from vedette.sources.network.flow_state import has_ports
from vedette.sources.network.layout import IN, OUT, SECOND_US
from vedette.sources.network.ports import answers_from_service
from vedette.sources.packets.layout import ARP, IPV4_MAPPED, TCP, Record

# A port here is a protocol and a destination port, or ICMP's type.
SRC, DST, PAIR, SRC_SERVICE, DST_SERVICE, CHANNEL = range(6)
SCOPES = CHANNEL + 1

SCALES_S = (1, 10, 100)
SHORT, MEDIUM, LONG = range(len(SCALES_S))
SCALES = len(SCALES_S)
# Peers are distinct hosts, or for a pair distinct ports. Packets and bytes are the opener's.
FLOWS, PEERS, PROGRESSED, REFUSED, CLOSED, PACKETS, REPLIES, PAYLOAD_BYTES = range(8)
COUNTERS = PAYLOAD_BYTES + 1

TALLY = np.dtype(
    [
        ("counters", "f4", (SCALES, COUNTERS)),
        ("tick", "i8"),  # when they were last brought up to date
        # For an address in ARP: who claims it, and when another last did.
        ("mac", "i8"),
        ("claim_us", "i8"),
        ("rival_us", "i8"),
    ],
    align=True,
)
TICK_BITS = 16  # of microseconds
_LAST_TICK = (1 << 14) - 1  # eighteen minutes
_NEGLIGIBLE = np.float32(1e-3)  # below this a counter is zero, long before it is a slow denormal
_ZERO, _ONE = np.float32(0), np.float32(1)


def fading_table() -> Array:
    """What is left of a count after each number of ticks, at each scale."""
    seconds = (np.arange(_LAST_TICK + 1) << TICK_BITS) / SECOND_US
    left = np.exp(-seconds[:, np.newaxis] / SCALES_S)
    left[-1] = left[left < 1e-12] = 0
    return left.astype(np.float32).ravel()


@kernel
def left_after(fading: Array, ticks: int, scale: int) -> float:
    return fading[min(max(ticks, 0), _LAST_TICK) * SCALES + scale]


@kernel
def pair_key(index: Array, src: int, dst: int) -> int:
    return recent.key_of(index, src + PAIR, dst)


@kernel
def write_keys(index: Array, look: Record, keys: Array, first: int) -> None:
    src = recent.key_of(index, look.src_high, look.src_low)
    dst = recent.key_of(index, look.dst_high, look.dst_low)
    protocol, port = look.protocol, look.dst_port
    if protocol == ARP:
        if look.src_low == IPV4_MAPPED:  # every device that lacks an address probes from 0.0.0.0
            src = recent.key_of(index, src, look.detail[OUT])
    elif look.traits & layout.TO_GROUP:  # a group is no victim, so its senders are counted apart
        dst = recent.key_of(index, dst, src)
    if not has_ports(protocol):
        port = request_type(protocol, look.src_port) if is_icmp(protocol) else 0
    # Reflected traffic comes from one service to any port of its victim.
    served = ~look.src_port if answers_from_service(look) else port
    keys[first + SRC], keys[first + DST] = src, ~dst
    keys[first + PAIR] = pair_key(index, src, dst)
    keys[first + SRC_SERVICE] = recent.key_of(index, src + SRC_SERVICE, port << 16 | protocol)
    keys[first + DST_SERVICE] = recent.key_of(index, dst + DST_SERVICE, served << 16 | protocol)
    keys[first + CHANNEL] = recent.key_of(index, keys[first + PAIR], port << 16 | protocol)


@kernel
def write_gains(look: Record, gains: Array) -> None:
    """What this look adds to every scope, peers aside."""
    new = look.new_traits
    gains[FLOWS] = new & layout.FIRST_LOOK != 0
    gains[PROGRESSED] = new & layout.PROGRESSED != 0
    gains[REFUSED] = new & layout.REFUSED != 0
    # Only TCP holds anything open.
    gains[CLOSED] = new & (layout.CLOSED if look.protocol == TCP else layout.PROGRESSED) != 0
    gains[PACKETS], gains[REPLIES] = look.new_packets[OUT], look.new_packets[IN]
    gains[PAYLOAD_BYTES] = look.new_payload_bytes[OUT]


@kernel
def add_gains(tally: Record, fading: Array, tick: int, gains: Array, peer_ticks: int) -> None:
    """A peer last seen `peer_ticks` ago counts anew by as much as it has faded.

    A look that comes late, as in a log, counts for what would be left of it by now.
    """
    counters, ticks = tally.counters, tick - tally.tick
    for scale in range(SCALES):
        left, weight = left_after(fading, ticks, scale), left_after(fading, -ticks, scale)
        novelty = _ONE - left_after(fading, peer_ticks, scale)
        for counter in range(COUNTERS):
            gain = novelty if counter == PEERS else gains[counter]
            count = counters[scale, counter] * left + gain * weight
            counters[scale, counter] = count if count > _NEGLIGIBLE else _ZERO
    tally.tick = max(tick, tally.tick)
