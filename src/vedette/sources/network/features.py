"""From looks to rows of features. A feature's name keeps its meaning for good."""

import math
from typing import cast

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.compiler.native.memory import prefetch
from vedette.graph import Array, Input
from vedette.sources.icmp import is_icmp, is_unreachable
from vedette.sources.network import context, layout, ports, recent
from vedette.sources.network.bindings import KEYS_PER_CLAIM, NO_RIVAL_S, add_claim
from vedette.sources.network.context import (
    CHANNEL,
    FLOWS,
    LONG,
    MEDIUM,
    PACKETS,
    PAIR,
    PEERS,
    PROGRESSED,
    SCALES,
    SCOPES,
    SHORT,
    TALLY,
)
from vedette.sources.network.flow_state import has_ports, network_low
from vedette.sources.network.habits import HABIT
from vedette.sources.network.layout import FLOW, IN, OUT, SECOND_US, TCP_FLAGS
from vedette.sources.packets.layout import ARP, BATCH_FRAMES, TCP, UDP, Record

TALLY_CAPACITY = 1 << 17

_OF_FLOW = """
    is_tcp is_udp is_icmp is_arp to_group same_network
    opens_with_syn opens_as_reply odd_flags progressed refused closed first_look
    to_well_known_port to_ephemeral_port to_login_port to_web_port to_dns_port
    to_terminal_port to_traceroute_port from_well_known_port from_amplifier_port
    duration_s out_packets in_packets out_bytes in_bytes out_payload_bytes in_payload_bytes
    out_mean_bytes in_mean_bytes new_out_packets new_in_packets new_out_bytes new_in_bytes
    arp_announces arp_rival_age_s arp_changes_100s arp_unasked_10s arp_unasked_100s
    arp_mac_addresses_100s client_bytes_10s new_server_bytes
""".split()  # noqa: SIM905
# Zeek and Suricata do not log these, so they are missing there.
_OF_PACKETS = """
    out_data_packets in_data_packets out_max_bytes in_max_bytes bytes_deviation fragmented
    mean_gap_s max_gap_s gap_deviation_s
""".split()  # noqa: SIM905
PACKETS_ONLY = (*_OF_PACKETS, *(f"{flag}_packets" for flag in TCP_FLAGS))
# Each scope's prefix, and what its peers are.
_SCOPES = {
    "src": "hosts",
    "dst": "sources",
    "pair": "ports",
    "src_service": "hosts",
    "dst_service": "sources",
    "channel": None,
}
_OF_SCOPE = """
    flows_1s flows_10s flows_100s {0}_1s {0}_10s {0}_100s packets_1s packets_10s bytes_10s
    stalled_share_10s stalled_share_100s refused_share_100s reply_share_10s open_100s
"""
_FLOWS, _PEERS = 0, SCALES
(
    _PACKETS_1S,
    _PACKETS_10S,
    _BYTES_10S,
    _STALLED_10S,
    _STALLED_100S,
    _REFUSED_100S,
    _REPLIES_10S,
    _OPEN_100S,
    _SCOPE_WIDTH,
) = range(2 * SCALES, len(_OF_SCOPE.split()) + 1)

ROW = np.dtype(
    [
        *((name, "f4") for name in (*_OF_FLOW, *_OF_PACKETS)),
        ("flag_packets", "f4", len(TCP_FLAGS)),
        ("scopes", "f4", (SCOPES, _SCOPE_WIDTH)),
        (HABIT, "f4"),  # filled in only for a model that reads it
    ],
    align=True,
)
_ALL = [
    *_OF_FLOW,
    *PACKETS_ONLY,
    *(f"{s}_{name}" for s, peers in _SCOPES.items() for name in _OF_SCOPE.format(peers).split()),
    HABIT,
]
ROW_INPUTS, ROW_WIDTH = tuple(map(Input, _ALL)), len(_ALL)
# Where each feature lies in a row.
COLUMNS = {name: column for column, name in enumerate(_ALL) if "_None_" not in name}
FEATURES = tuple(name for name in COLUMNS if name != HABIT)

_FLAG_COUNT = len(TCP_FLAGS)
_KEYS_PER_LOOK = SCOPES + 2 * KEYS_PER_CLAIM
_PREFETCH_AHEAD = 2 * SCOPES
_ZERO, _ONE = cast(float, np.float32(0)), cast(float, np.float32(1))  # which keep sums in float32


@kernel
def _describe_kind(look: Record, row: Record) -> None:
    protocol, traits = look.protocol, look.traits
    row.is_tcp, row.is_udp = protocol == TCP, protocol == UDP
    row.is_icmp, row.is_arp = is_icmp(protocol), protocol == ARP
    row.to_group = traits & layout.TO_GROUP != 0
    is_near = network_low(look.src_high, look.src_low) == network_low(look.dst_high, look.dst_low)
    row.same_network = look.src_high == look.dst_high and is_near
    row.opens_with_syn = traits & layout.OPENS_WITH_SYN != 0
    row.opens_as_reply = traits & layout.OPENS_AS_REPLY != 0
    row.odd_flags = traits & layout.ODD_FLAGS != 0
    row.progressed = traits & layout.PROGRESSED != 0
    row.refused = traits & layout.REFUSED != 0
    row.closed = traits & layout.CLOSED != 0
    row.first_look = look.new_traits & layout.FIRST_LOOK != 0

    src, dst = (look.src_port, look.dst_port) if has_ports(protocol) else (0, 0)
    row.to_well_known_port = 0 < dst < ports.FIRST_REGISTERED_PORT
    row.to_ephemeral_port = dst >= ports.FIRST_EPHEMERAL_PORT
    row.to_login_port = protocol == TCP and ports.is_kind(dst, ports.LOGIN)
    row.to_terminal_port = protocol == TCP and ports.is_kind(dst, ports.TERMINAL)
    row.to_traceroute_port = protocol == UDP and ports.is_kind(dst, ports.TRACEROUTE)
    row.to_web_port = ports.is_kind(dst, ports.WEB)
    row.to_dns_port = dst == ports.DNS_PORT
    row.from_well_known_port = 0 < src < ports.FIRST_REGISTERED_PORT
    row.from_amplifier_port = protocol == UDP and ports.is_kind(src, ports.AMPLIFIER)

    row.arp_announces = protocol == ARP and look.src_low == look.dst_low
    row.arp_rival_age_s = NO_RIVAL_S
    row.arp_changes_100s = row.arp_unasked_10s = row.arp_unasked_100s = 0
    row.arp_mac_addresses_100s = 0


@kernel
def _deviation(squares: float, total: float, count: float) -> float:
    return math.sqrt(max(0.0, squares / count - (total / count) * (total / count)))


@kernel
def _describe_volume(look: Record, row: Record) -> None:
    row.duration_s = look.duration_us / SECOND_US
    row.out_packets, row.in_packets = look.packets[OUT], look.packets[IN]
    row.out_bytes, row.in_bytes = look.ip_bytes[OUT], look.ip_bytes[IN]
    row.out_payload_bytes, row.in_payload_bytes = look.payload_bytes[OUT], look.payload_bytes[IN]
    row.out_mean_bytes = row.out_bytes / max(row.out_packets, _ONE)
    row.in_mean_bytes = row.in_bytes / max(row.in_packets, _ONE)
    row.new_out_packets, row.new_in_packets = look.new_packets[OUT], look.new_packets[IN]
    row.new_out_bytes, row.new_in_bytes = look.new_payload_bytes[OUT], look.new_payload_bytes[IN]

    known = np.float32(math.nan if look.traits & layout.FROM_LOG else 1)
    packets = look.packets[OUT] + look.packets[IN]
    ip_bytes, gaps = look.ip_bytes[OUT] + look.ip_bytes[IN], max(packets - 1, 1)
    row.out_data_packets = known * look.data_packets[OUT]
    row.in_data_packets = known * look.data_packets[IN]
    row.out_max_bytes = known * look.max_ip_bytes[OUT]
    row.in_max_bytes = known * look.max_ip_bytes[IN]
    row.bytes_deviation = known * _deviation(look.squared_ip_bytes, ip_bytes, max(packets, 1))
    row.fragmented = known * (look.traits & layout.FRAGMENTED != 0)
    row.mean_gap_s = known * row.duration_s / gaps
    row.max_gap_s = known * look.max_gap_us / SECOND_US
    spread_us = _deviation(look.squared_gaps_us, look.duration_us, gaps)
    row.gap_deviation_s = known * spread_us / SECOND_US
    for flag in range(_FLAG_COUNT):
        row.flag_packets[flag] = known * look.flag_packets[flag]


@kernel
def _share(part: float, whole: float) -> float:
    return min(max(part, _ZERO) / max(whole, _ONE), _ONE)


@kernel
def _describe_scope(tally: Record, row: Record, scope: int) -> None:
    counts, out = tally.counters, row.scopes
    for scale in range(SCALES):
        out[scope, _FLOWS + scale] = counts[scale, FLOWS]
        out[scope, _PEERS + scale] = counts[scale, PEERS]
    out[scope, _PACKETS_1S] = counts[SHORT, PACKETS]
    out[scope, _PACKETS_10S] = counts[MEDIUM, PACKETS]
    out[scope, _BYTES_10S] = counts[MEDIUM, context.PAYLOAD_BYTES]
    flows, progressed = counts[MEDIUM, FLOWS], counts[MEDIUM, PROGRESSED]
    out[scope, _STALLED_10S] = _share(flows - progressed, flows)
    flows, progressed = counts[LONG, FLOWS], counts[LONG, PROGRESSED]
    out[scope, _STALLED_100S] = _share(flows - progressed, flows)
    out[scope, _REFUSED_100S] = _share(counts[LONG, context.REFUSED], flows)
    replies = counts[MEDIUM, context.REPLIES]
    out[scope, _REPLIES_10S] = _share(replies, replies + counts[MEDIUM, PACKETS])
    out[scope, _OPEN_100S] = max(progressed - counts[LONG, context.CLOSED], _ZERO)


@kernel
def _describe_roles(look: Record, row: Record) -> None:
    """A flow that was met midway may have been opened by a packet of its server's."""
    if ports.opener_serves(look):
        row.client_bytes_10s, row.new_server_bytes = row.new_in_bytes, row.new_out_bytes
    else:
        row.client_bytes_10s, row.new_server_bytes = (
            row.scopes[CHANNEL, _BYTES_10S],
            row.new_in_bytes,
        )


@kernel
def _add_refusals(look: Record, index: Array, tallies: Array, src: int, dst: int) -> None:
    """An ICMP unreachable refuses a flow that went the other way."""
    for key in (dst, context.pair_key(index, dst, src)):
        counters = tallies[recent.recall(index, tallies, key)].counters
        for scale in range(SCALES):
            counters[scale, context.REFUSED] += look.new_packets[OUT]


@entry(FLOW, ROW, np.int64, np.int64, TALLY, np.float32, np.float32)
def describe_looks(
    looks: Array,
    rows: Array,
    keys: Array,
    index: Array,
    tallies: Array,
    fading: Array,
    gains: Array,
) -> int:
    for at in range(len(looks)):
        prefetch(looks, at + _PREFETCH_AHEAD)
        context.write_keys(index, looks[at], keys, at * SCOPES)
    for at in range(len(looks)):
        look, row, first = looks[at], rows[at], at * SCOPES
        if not recent.has_room(index, _KEYS_PER_LOOK):
            recent.forget_old(index)
        _describe_kind(look, row)
        _describe_volume(look, row)
        context.write_gains(look, gains)
        tick = look.look_clock_us >> context.TICK_BITS
        pair_ticks = channel_ticks = 0
        # A scope's peers are new if a narrower scope is, so those come first.
        for scope in (
            CHANNEL,
            PAIR,
            context.SRC,
            context.DST,
            context.SRC_SERVICE,
            context.DST_SERVICE,
        ):
            coming = first + scope + _PREFETCH_AHEAD
            recent.expect(index, tallies, keys[coming + _PREFETCH_AHEAD], keys[coming])
            tally = tallies[recent.recall(index, tallies, keys[first + scope])]
            if scope == CHANNEL:
                channel_ticks = tick - tally.tick
            elif scope == PAIR:
                pair_ticks = tick - tally.tick
            by_host = scope < PAIR or (
                scope == context.DST_SERVICE and ports.answers_from_service(look)
            )
            context.add_gains(tally, fading, tick, gains, pair_ticks if by_host else channel_ticks)
            _describe_scope(tally, row, scope)
        _describe_roles(look, row)
        if look.protocol == ARP:
            for way in range(IN + 1):
                add_claim(look, way, row, index, tallies, fading, gains)
        elif is_unreachable(look.protocol, look.src_port):
            _add_refusals(
                look, index, tallies, keys[first + context.SRC], ~keys[first + context.DST]
            )
    return len(looks)


class Describer:
    """Keeps the host context, so it must see every look, in order."""

    def __init__(self, capacity: int = TALLY_CAPACITY) -> None:
        keys = np.zeros(BATCH_FRAMES * SCOPES + 2 * _PREFETCH_AHEAD, np.int64)
        gains = np.zeros(context.COUNTERS, np.float32)
        self._arrays = keys, *recent.new_table(TALLY, capacity), context.fading_table(), gains

    def rows(self, looks: Array) -> Array:
        """A row for each look. See COLUMNS."""
        assert len(looks) <= BATCH_FRAMES
        describe_looks(looks, rows := np.empty(len(looks), ROW), *self._arrays)
        return rows.view(np.float32).reshape(len(looks), ROW_WIDTH)
