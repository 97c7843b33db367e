"""Packets as bytes: Ethernet frames cut at a snap length, with true headers and no payload."""

from typing import BinaryIO

import numpy as np

from vedette.graph import Array
from vedette.simulate.network import flows
from vedette.simulate.network.scene import BROADCAST, MULTICAST
from vedette.simulate.pcap import write_frames
from vedette.sources.packets.layout import ARP, ICMP, ICMPV6, TCP, UDP
from vedette.sources.packets.links import ETHER_IPV4, ETHER_IPV6
from vedette.sources.packets.transport import UDP_BYTES

SNAP_BYTES = 106
IPV6_PREFIX = bytes.fromhex("20010db8 00000000 00000000")
_IPV6_GROUP_PREFIX = bytes.fromhex("ff020000 00000000 00000000")
_ETHERNET_BYTES, _ARP_BYTES, _IPV4_BYTES, _IPV6_BYTES = 14, 28, 20, 40
_TCP_BYTES = 20
_SHORTEST_FRAME_BYTES = 60
_ETHER_ARP = 0x0806
_LOCAL_MAC, _GROUP_MAC, _BROADCAST_MAC = 0x0200, 0x0100, 0xFFFF  # the first two bytes
_IPV6_FRAGMENT = 44
_FRAGMENT_BYTES = 1448  # a multiple of 8 that fits Ethernet under either version of IP
_LARGEST_DATAGRAM_BYTES = 1480
_HOPS = 64
_ICMPV6_TYPES = np.arange(256)
_ICMPV6_TYPES[[flows.ECHO, flows.ECHO_REPLY, flows.UNREACHABLE]] = 128, 129, 1
_ICMPV6_TYPES[[flows.TIME_EXCEEDED, flows.TIMESTAMP]] = 3, 128
_ICMPV6_CODES = np.zeros(256, int)
_ICMPV6_CODES[[flows.PROHIBITED, flows.NO_HOST, flows.NO_PORT]] = 1, 3, 4


def write_packets(file: BinaryIO, packets: Array, start_us: int, is_ipv6: bool) -> None:
    """Long datagrams leave as fragments, so there may be more frames than `packets`."""
    protocol = packets["protocol"]
    header_bytes = np.select(
        [protocol == TCP, (protocol == UDP) | (protocol == ICMP)],
        [_TCP_BYTES + packets["option_bytes"].astype(int), UDP_BYTES],
    )
    whole_bytes = header_bytes + packets["payload_bytes"]
    is_split = (protocol != TCP) & (whole_bytes > _LARGEST_DATAGRAM_BYTES)
    datagram, piece = flows.repeats(np.where(is_split, -(-whole_bytes // _FRAGMENT_BYTES), 1))
    packets, is_split, offset = packets[datagram], is_split[datagram], piece * _FRAGMENT_BYTES
    left_bytes = whole_bytes[datagram] - offset
    has_more = is_split & (left_bytes > _FRAGMENT_BYTES)
    carried_bytes = np.where(has_more, _FRAGMENT_BYTES, left_bytes)

    network = _ipv6 if is_ipv6 else _ipv4
    transport = _transport(packets, left_bytes, is_ipv6) * (piece == 0)[:, None]
    frames, ip_bytes = network(packets, transport, carried_bytes, datagram, offset, has_more)
    is_arp = packets["protocol"] == ARP
    frames[is_arp] = _arp(packets[is_arp])
    wire_bytes = np.maximum(
        _ETHERNET_BYTES + np.where(is_arp, _ARP_BYTES, ip_bytes), _SHORTEST_FRAME_BYTES
    )
    time_us = start_us + np.rint(packets["time_s"] * 1e6).astype(np.int64)
    write_frames(file, time_us, frames, np.minimum(wire_bytes, SNAP_BYTES), wire_bytes)


def _lay_out(count: int, width: int, *fields: tuple[Array | int, int] | Array) -> Array:
    """Rows of bytes from big-endian numbers, given with their sizes, and blocks of bytes."""
    rows, place = np.zeros((count, width), np.uint8), 0
    for field in fields:
        if isinstance(field, tuple):
            value, size = field
            field = np.asarray(value).astype(f">u{size}")[..., None].view(np.uint8)
        rows[:, place : place + field.shape[-1]] = field
        place += field.shape[-1]
    return rows


def _is_group(address: Array) -> Array:
    return address >= int(MULTICAST.network_address)


def _ethernet(src: Array, dst: Array, ether_type: int) -> Array:
    """A host's MAC is its address after 02:00, which marks it as locally administered."""
    prefix = np.select([dst == BROADCAST, _is_group(dst)], [_BROADCAST_MAC, _GROUP_MAC], _LOCAL_MAC)
    fields = (prefix, 2), (dst, 4), (_LOCAL_MAC, 2), (src, 4), (ether_type, 2)
    return _lay_out(len(src), _ETHERNET_BYTES, *fields)


def _transport(packets: Array, length: Array, is_ipv6: bool) -> Array:
    protocol, src_port, dst_port = packets["protocol"], packets["src_port"], packets["dst_port"]
    kind, code = src_port & 0xFF, dst_port & 0xFF
    if is_ipv6:
        kind, code = _ICMPV6_TYPES[kind], _ICMPV6_CODES[code]
    is_tcp, is_icmp = protocol == TCP, protocol == ICMP
    return _lay_out(
        len(packets),
        _TCP_BYTES,
        (np.where(is_icmp, kind << 8 | code, src_port), 2),
        (np.where(is_icmp, 0, dst_port), 2),
        (np.select([is_tcp, protocol == UDP], [packets["detail"], length << 16]), 4),
        (0, 4),  # acknowledgement number
        (is_tcp * (_TCP_BYTES + packets["option_bytes"]) // 4 << 4, 1),
        (packets["flags"], 1),
        (is_tcp * 64_240, 2),  # window
    )


def _ipv4(
    packets: Array, transport: Array, carried: Array, number: Array, offset: Array, has_more: Array
) -> tuple[Array, Array]:
    src, dst, length = packets["src"], packets["dst"], _IPV4_BYTES + carried
    header = _lay_out(
        len(packets),
        _IPV4_BYTES,
        *((0x4500, 2), (length, 2), (number, 2), (has_more << 13 | offset // 8, 2)),
        *((_HOPS, 1), (packets["protocol"], 1), (0, 2), (src, 4), (dst, 4)),
    )
    words = header.view(">u2")
    words[:, 5] = -words.sum(axis=1, dtype=np.int64) % 0xFFFF  # the checksum of RFC 1071
    return _lay_out(
        len(packets), SNAP_BYTES, _ethernet(src, dst, ETHER_IPV4), header, transport
    ), length


def _ipv6(
    packets: Array, transport: Array, carried: Array, number: Array, offset: Array, has_more: Array
) -> tuple[Array, Array]:
    src, dst, count = packets["src"], packets["dst"], len(packets)
    protocol = np.where(packets["protocol"] == ICMP, ICMPV6, packets["protocol"])
    is_piece = has_more | (offset > 0)
    fragment = _lay_out(count, 8, (protocol, 1), (0, 1), (offset | has_more, 2), (number, 4))
    length = carried + is_piece * fragment.shape[1]
    unicast, group = np.frombuffer(IPV6_PREFIX + _IPV6_GROUP_PREFIX, np.uint8).reshape(2, -1)
    frames = _lay_out(
        count,
        SNAP_BYTES,
        _ethernet(src, dst, ETHER_IPV6),
        *((6 << 28, 4), (length, 2), (np.where(is_piece, _IPV6_FRAGMENT, protocol), 1), (_HOPS, 1)),
        *(unicast, (src, 4), np.where(_is_group(dst)[:, None], group, unicast), (dst, 4)),
        np.where(is_piece[:, None], np.hstack([fragment, transport[:, :12]]), transport),
    )
    return frames, _IPV6_BYTES + length


def _arp(packets: Array) -> Array:
    owner, target, operation = packets["detail"], packets["dst"], packets["src_port"]
    is_reply = operation == flows.ARP_REPLY
    return _lay_out(
        len(packets),
        SNAP_BYTES,
        _ethernet(owner, np.where(packets["flags"], BROADCAST, target), _ETHER_ARP),
        *((1, 2), (ETHER_IPV4, 2), (6, 1), (4, 1), (operation, 2)),  # Ethernet and IPv4, RFC 826
        *((_LOCAL_MAC, 2), (owner, 4), (packets["src"], 4)),
        *((is_reply * _LOCAL_MAC, 2), (is_reply * target, 4), (target, 4)),
    )
