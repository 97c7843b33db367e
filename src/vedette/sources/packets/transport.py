"""Ports, flags and payload sizes, also for fragments that carry no transport header."""

import numpy as np

from vedette.compiler.native import kernel
from vedette.compiler.native.memory import be16, be32, mix, u8
from vedette.sources.packets.ip import FRAGMENT_OFFSET, MORE_FRAGMENTS
from vedette.sources.packets.layout import (
    ICMP,
    ICMPV6,
    LATER_FRAGMENT,
    SCTP,
    TCP,
    UDP,
    Bytes,
    Record,
    Records,
)
from vedette.sources.packets.outcomes import (
    BAD_TCP_OFFSET,
    BAD_TRANSPORT_HEADER,
    BAD_UDP_LENGTH,
    DECODED,
    HEADERS_CUT,
    TINY_FRAGMENT,
)

FIRST_FRAGMENT = np.dtype(
    [("datagram", "i8"), ("time_us", "i8"), ("src_port", "i4"), ("dst_port", "i4")], align=True
)
FRAGMENT_SLOTS = 1 << 12
UDP_BYTES = 8
SCRAMBLE = 0x2545F4914F6CDD1D  # no secret: a collision costs only a fragment's ports, or a repeat

_REASSEMBLY_US = 60_000_000  # RFC 8200, section 4.5
_PORTS_BYTES, _ICMP_BYTES, _SCTP_BYTES, _TCP_BYTES = 4, 8, 12, 20
_TCP_SEQUENCE_AT, _TCP_OFFSET_AT, _TCP_FLAGS_AT, _UDP_LENGTH_AT = 4, 12, 13, 4


@kernel
def read_transport(frame: Bytes, at: int, end: int, fragment: int, packet: Record) -> int:
    """Read the IP payload that lay between `at` and `end`. A broken header leaves the ports 0."""
    protocol, size, held = packet.protocol, end - at, min(len(frame), end)
    packet.payload_bytes = size
    if fragment & FRAGMENT_OFFSET:
        packet.traits |= LATER_FRAGMENT
        flags_at = at + _TCP_FLAGS_AT - (fragment & FRAGMENT_OFFSET)
        if protocol == TCP and at <= flags_at < held:  # `nmap -f` splits the header
            packet.tcp_flags = u8(frame, flags_at)
        return DECODED
    outcome = DECODED
    if protocol == TCP:
        header_bytes = _TCP_BYTES
        if at + _TCP_FLAGS_AT < held:
            header_bytes = (u8(frame, at + _TCP_OFFSET_AT) >> 4) * 4
            overruns = _TCP_BYTES <= size < header_bytes and not fragment & MORE_FRAGMENTS
            if overruns or header_bytes < _TCP_BYTES:
                return BAD_TCP_OFFSET
        else:
            outcome = HEADERS_CUT
    elif protocol == UDP:
        header_bytes = UDP_BYTES
        if at + UDP_BYTES <= held and not fragment & MORE_FRAGMENTS:
            stated = be16(frame, at + _UDP_LENGTH_AT)
            if UDP_BYTES <= stated <= size:
                size = stated
            elif size <= 0xFFFF:  # a longer one cannot state its length
                return BAD_UDP_LENGTH
    elif protocol in (ICMP, ICMPV6):
        header_bytes = _ICMP_BYTES
    elif protocol == SCTP:
        header_bytes = _SCTP_BYTES
    else:
        return DECODED

    if size < header_bytes:
        if not fragment & MORE_FRAGMENTS:
            return BAD_TRANSPORT_HEADER
        outcome = TINY_FRAGMENT
    packet.payload_bytes = max(size - header_bytes, 0)
    if at + _PORTS_BYTES > held:
        return TINY_FRAGMENT if outcome == TINY_FRAGMENT else HEADERS_CUT
    if protocol in (ICMP, ICMPV6):
        packet.src_port, packet.dst_port = u8(frame, at), u8(frame, at + 1)
    else:
        packet.src_port, packet.dst_port = be16(frame, at), be16(frame, at + 2)
    if protocol == TCP and at + _TCP_SEQUENCE_AT + 4 <= held:
        packet.detail = be32(frame, at + _TCP_SEQUENCE_AT)
        if at + _TCP_FLAGS_AT < held:
            packet.tcp_flags = u8(frame, at + _TCP_FLAGS_AT)
    return outcome


@kernel
def share_ports(fragment: int, packet: Record, first_fragments: Records) -> None:
    """Note a first fragment's ports, or give them to a later one. The newest keeps a slot."""
    datagram = fragment >> 16 << 8 | packet.protocol
    for word in (packet.src_high, packet.src_low, packet.dst_high, packet.dst_low):
        datagram = mix(datagram ^ word, SCRAMBLE)
    first = first_fragments[datagram & (FRAGMENT_SLOTS - 1)]
    if not fragment & FRAGMENT_OFFSET:
        first.datagram, first.time_us = datagram, packet.time_us
        first.src_port, first.dst_port = packet.src_port, packet.dst_port
    elif first.datagram == datagram and abs(packet.time_us - first.time_us) < _REASSEMBLY_US:
        packet.src_port, packet.dst_port = first.src_port, first.dst_port
