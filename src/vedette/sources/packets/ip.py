"""IPv4, IPv6 and ARP headers.

The IP readers return an outcome, where the payload starts and ends on the wire, and a fragment
word laid out as in IPv6: the identifier above 16 bits, then the offset in bytes, and bit 0 for
"more fragments". A packet exists as soon as its `protocol` is set, whatever the outcome.
"""

from vedette.compiler.native import kernel
from vedette.compiler.native.memory import be16, be32, be64, u8
from vedette.sources.packets.layout import ARP, IPV4_MAPPED, Bytes, Record
from vedette.sources.packets.links import ETHER_IPV4
from vedette.sources.packets.outcomes import (
    BAD_ARP,
    BAD_IP_HEADER,
    BAD_IP_LENGTH,
    BAD_IP_VERSION,
    BAD_IPV6_EXTENSION,
    DECODED,
    NOT_IP,
    cut_or,
)

FRAGMENT_OFFSET, MORE_FRAGMENTS = 0xFFF8, 1

_IPV4_BYTES, _IPV6_BYTES, _ARP_BYTES, _EXTENSION_BYTES = 20, 40, 28, 8
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _DESTINATION = 0, 43, 44, 51, 60
_IPV4_MORE_FRAGMENTS_BIT, _IPV4_OFFSET = 13, 0x1FFF
_LONGEST_PADDED_BYTES = 64
_ARP_FOR_IPV4_OVER_MAC = ETHER_IPV4 << 16 | 6 << 8 | 4


@kernel
def _set_ipv4_addresses(packet: Record, source: int, destination: int) -> None:
    packet.src_high = packet.dst_high = 0
    packet.src_low = IPV4_MAPPED | source
    packet.dst_low = IPV4_MAPPED | destination


@kernel
def read_ipv4(frame: Bytes, at: int, end: int, packet: Record) -> tuple[int, int, int, int]:
    if at + _IPV4_BYTES > min(len(frame), end):
        return cut_or(BAD_IP_HEADER, at + _IPV4_BYTES, end), at, end, 0
    if u8(frame, at) >> 4 != 4:
        return BAD_IP_VERSION, at, end, 0
    header_bytes = (u8(frame, at) & 0xF) * 4
    total_bytes = be16(frame, at + 2)
    if total_bytes == 0:  # left for the network card to fill in: segmentation offload
        total_bytes = end - at
    if not _IPV4_BYTES <= header_bytes <= total_bytes:
        return BAD_IP_HEADER, at, end, 0
    _set_ipv4_addresses(packet, be32(frame, at + 12), be32(frame, at + 16))
    packet.protocol = u8(frame, at + 9)
    packet.ip_bytes = total_bytes
    place = be16(frame, at + 6)
    more = place >> _IPV4_MORE_FRAGMENTS_BIT & 1
    fragment = be16(frame, at + 4) << 16 | (place & _IPV4_OFFSET) * 8 | more
    outcome = DECODED if at + total_bytes <= end else BAD_IP_LENGTH
    return outcome, at + header_bytes, at + total_bytes, fragment


@kernel
def read_ipv6(frame: Bytes, at: int, end: int, packet: Record) -> tuple[int, int, int, int]:
    if at + _IPV6_BYTES > min(len(frame), end):
        return cut_or(BAD_IP_HEADER, at + _IPV6_BYTES, end), at, end, 0
    if u8(frame, at) >> 4 != 6:
        return BAD_IP_VERSION, at, end, 0
    total_bytes = _IPV6_BYTES + be16(frame, at + 4)
    if total_bytes == _IPV6_BYTES and end - at > _LONGEST_PADDED_BYTES:  # offload, or a jumbogram
        total_bytes = end - at
    packet.src_high, packet.src_low = be64(frame, at + 8), be64(frame, at + 16)
    packet.dst_high, packet.dst_low = be64(frame, at + 24), be64(frame, at + 32)
    packet.ip_bytes = total_bytes
    outcome = DECODED if at + total_bytes <= end else BAD_IP_LENGTH
    protocol, fragment = u8(frame, at + 6), 0
    at, end = at + _IPV6_BYTES, at + total_bytes
    while protocol in (_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _DESTINATION):
        if at + _EXTENSION_BYTES > min(len(frame), end):
            outcome = cut_or(BAD_IPV6_EXTENSION, at + _EXTENSION_BYTES, end)
            break
        size = _EXTENSION_BYTES
        if protocol == _FRAGMENT:
            fragment = be32(frame, at + 4) << 16 | be16(frame, at + 2)
        else:
            size += u8(frame, at + 1) * (4 if protocol == _AUTHENTICATION else 8)
        if at + size > end:
            outcome = BAD_IPV6_EXTENSION
            break
        protocol, at = u8(frame, at), at + size
        if fragment & FRAGMENT_OFFSET:  # what follows is data
            break
    packet.protocol = protocol
    return outcome, at, end, fragment


@kernel
def read_arp(frame: Bytes, at: int, end: int, packet: Record) -> int:
    if at + _ARP_BYTES > min(len(frame), end):
        return cut_or(BAD_ARP, at + _ARP_BYTES, end)
    if be32(frame, at + 2) != _ARP_FOR_IPV4_OVER_MAC:
        return NOT_IP
    _set_ipv4_addresses(packet, be32(frame, at + 14), be32(frame, at + 24))
    packet.protocol = ARP
    packet.ip_bytes = _ARP_BYTES
    packet.src_port = be16(frame, at + 6)
    packet.detail = be16(frame, at + 8) << 32 | be32(frame, at + 10)
    return DECODED
