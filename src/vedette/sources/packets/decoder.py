"""From frames to the innermost IP or ARP packet of each."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from vedette.compiler.native import entry, kernel
from vedette.compiler.native.memory import be32
from vedette.sources.packets.ip import (
    FRAGMENT_OFFSET,
    MORE_FRAGMENTS,
    read_arp,
    read_ipv4,
    read_ipv6,
)
from vedette.sources.packets.layout import (
    BATCH_FRAMES,
    FRAME,
    LINK_ETHERNET,
    PACKET,
    UDP,
    Bytes,
    Frames,
    Record,
    Records,
)
from vedette.sources.packets.links import (
    ARP_MESSAGE,
    ETHER_IPV4,
    ETHERNET,
    IPV4,
    IPV6,
    first_layer,
    read_ethernet,
    unwrap,
)
from vedette.sources.packets.outcomes import (
    AVTP,
    BAD_IP_LENGTH,
    COUNTERS,
    DECODED,
    FIRST_MALFORMED,
    HEADERS_CUT,
    NOT_IP,
    TOO_DEEP,
    TUNNELLED,
)
from vedette.sources.packets.transport import (
    FIRST_FRAGMENT,
    FRAGMENT_SLOTS,
    read_transport,
    share_ports,
)
from vedette.sources.packets.tunnels import may_be_tunnel, open_tunnel

MOST_TUNNELS = 4
_NO_PACKET = -1
_ETHER_TYPE_AT, _PLAIN_PAYLOAD_AT = 12, 34
_PLAIN_IPV4 = ETHER_IPV4 << 8 | 0x45  # then version 4, and a header of five words
_LONGEST_DATAGRAM_BYTES = 0xFFFF


@kernel
def _wire_end(stored: Record) -> int:
    return int(np.int64(stored.wire_bytes))  # or every reader would be compiled for two widths


@kernel
def _clear(packet: Record, stored: Record, position: int) -> None:
    packet.time_us, packet.wire_bytes, packet.frame = stored.time_us, stored.wire_bytes, position
    packet.protocol = _NO_PACKET
    packet.src_port = packet.dst_port = packet.payload_bytes = packet.detail = 0
    packet.tcp_flags = packet.traits = 0


@kernel
def _read_ordinary(frame: Bytes, end: int, packet: Record) -> bool:
    """A short cut for plain, whole IPv4 on Ethernet: the same readers, with offsets known."""
    if len(frame) < _PLAIN_PAYLOAD_AT or be32(frame, _ETHER_TYPE_AT) >> 8 != _PLAIN_IPV4:
        return False
    _, at = read_ethernet(frame, 0, packet)
    outcome, _, end, fragment = read_ipv4(frame, at, end, packet)
    return (
        outcome == DECODED
        and not fragment & (FRAGMENT_OFFSET | MORE_FRAGMENTS)
        and read_transport(frame, _PLAIN_PAYLOAD_AT, end, 0, packet) == DECODED
        and not may_be_tunnel(packet)
    )


@kernel
def _read_packet(
    frame: Bytes, layer: int, at: int, end: int, packet: Record, first_fragments: Records
) -> tuple[int, int, int]:
    """Read up to the transport header. Give the outcome or a tunnel's first layer, and its span."""
    while layer >= ETHERNET:
        layer, at = unwrap(frame, layer, at, end, packet)
    if layer == IPV4:
        outcome, at, end, fragment = read_ipv4(frame, at, end, packet)
    elif layer == IPV6:
        outcome, at, end, fragment = read_ipv6(frame, at, end, packet)
    else:
        return read_arp(frame, at, end, packet) if layer == ARP_MESSAGE else layer, at, end
    if outcome != DECODED and outcome != BAD_IP_LENGTH:
        return outcome, at, end
    outcome = max(outcome, read_transport(frame, at, end, fragment, packet))
    if fragment & (FRAGMENT_OFFSET | MORE_FRAGMENTS):
        share_ports(fragment, packet, first_fragments)
        if fragment & FRAGMENT_OFFSET:
            return outcome, at, end
        end = at + _LONGEST_DATAGRAM_BYTES  # a tunnelled packet goes on in later fragments
    if outcome == DECODED and may_be_tunnel(packet):
        outcome, at = open_tunnel(frame, at, end, packet)
    return outcome, at, end


@kernel
def _read_innermost(frame: Bytes, stored: Record, pair: Records, first_fragments: Records) -> int:
    """A tunnel's packet is read into the second of the pair, and replaces the first if it can."""
    layer, at, end = first_layer(stored.link_type), 0, _wire_end(stored)
    outer = pair[0]
    for depth in range(MOST_TUNNELS + 1):
        packet = pair[min(depth, 1)]
        _clear(packet, stored, outer.frame)
        layer, at, end = _read_packet(frame, layer, at, end, packet, first_fragments)
        if depth:
            if packet.protocol == _NO_PACKET or layer == HEADERS_CUT:
                by_chance = outer.protocol == UDP and layer >= FIRST_MALFORMED
                return DECODED if by_chance else layer  # any UDP may use a tunnel's port
            pair[0] = packet
        if layer < len(COUNTERS):
            return TUNNELLED if depth and layer == DECODED else layer
    return TOO_DEEP


@entry(np.uint8, FRAME, PACKET, FIRST_FRAGMENT, np.int64)
def decode_frames(
    data: Bytes,
    frames: Records,
    packets: Records,
    first_fragments: Records,
    tally: NDArray[np.int64],
) -> int:
    count = ordinary = 0
    for position in range(len(frames)):
        stored, packet = frames[position], packets[count]
        frame = data[stored.offset : stored.offset + stored.captured_bytes]
        _clear(packet, stored, position)
        if stored.link_type == LINK_ETHERNET and _read_ordinary(frame, _wire_end(stored), packet):
            ordinary += 1
            count += 1
            continue
        outcome = _read_innermost(frame, stored, packets[count : count + 2], first_fragments)
        found = packet.protocol != _NO_PACKET
        tally[DECODED if found and outcome in (NOT_IP, AVTP) else outcome] += 1
        count += found
    tally[DECODED] += ordinary
    return count


class Decoder:
    """Remembers first fragments from batch to batch, and counts each frame's outcome."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._packets = np.zeros(BATCH_FRAMES + 1, PACKET)
        self._first_fragments = np.zeros(FRAGMENT_SLOTS, FIRST_FRAGMENT)

    def decode(self, frames: Frames, into: Records | None = None) -> Records:
        """The packets, in `into` or else in a buffer that the next call overwrites."""
        packets = self._packets if into is None else into
        if len(packets) <= len(frames.index):
            raise ValueError("decoding needs room for one packet more than there are frames")
        tally = np.zeros(len(COUNTERS), np.int64)
        count = decode_frames(frames.data, frames.index, packets, self._first_fragments, tally)
        for name, frames_with_it in zip(COUNTERS, tally.tolist(), strict=True):
            if frames_with_it:
                self._counts[name] += frames_with_it
        return packets[:count]
