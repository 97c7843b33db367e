"""The headers below IP. Each reader returns the layer that follows and where it starts.

A layer is a number from the list below, or else an outcome, when nothing more can be read.
"""

import numpy as np

from vedette.compiler.native import kernel
from vedette.compiler.native.memory import be16, be32, le16, le32, u8
from vedette.sources.packets.layout import TO_GROUP, Bytes, Record
from vedette.sources.packets.outcomes import (
    AVTP,
    BAD_IP_VERSION,
    BAD_LINK_HEADER,
    COUNTERS,
    ENCRYPTED_WIFI,
    NOT_IP,
    UNKNOWN_LINK_TYPE,
    cut_or,
)

_LEAST_BYTES = [0] * len(COUNTERS)


def _layer(least_bytes: int) -> int:
    """Number a layer, whose reader may then take so many bytes for granted."""
    _LEAST_BYTES.append(least_bytes)
    return len(_LEAST_BYTES) - 1


IPV4 = _layer(0)
IPV6 = _layer(0)
ARP_MESSAGE = _layer(0)
ETHERNET = _layer(14)  # from here on, `unwrap` reads them
VLAN = _layer(4)
LLC = _layer(1)
SNAP = _layer(8)
MPLS = _layer(5)
PPPOE = _layer(6)
PPP = _layer(2)
RAW_IP = _layer(1)
COOKED = _layer(16)
COOKED_2 = _layer(20)
LOOPBACK = _layer(4)
NFLOG = _layer(4)
NFLOG_ATTRIBUTE = _layer(4)
RADIOTAP = _layer(8)
PPI = _layer(8)
PRISM = _layer(8)
WIFI = _layer(10)
WIFI_DATA = _layer(24)
_HEADER_BYTES = np.array(_LEAST_BYTES, np.uint8)

# https://www.tcpdump.org/linktypes.html
LINK_LAYERS = {
    0: LOOPBACK,
    1: ETHERNET,
    9: PPP,
    12: RAW_IP,  # DLT_RAW, which some writers store in place of 101
    14: RAW_IP,  # the same on OpenBSD
    50: PPP,
    51: PPPOE,
    101: RAW_IP,
    104: PPP,  # Cisco HDLC
    105: WIFI,
    108: LOOPBACK,
    113: COOKED,
    119: PRISM,
    127: RADIOTAP,
    163: PRISM,  # AVS
    192: PPI,
    228: IPV4,
    229: IPV6,
    239: NFLOG,
    276: COOKED_2,
}
_FIRST_LAYERS = np.array(
    [LINK_LAYERS.get(link_type, UNKNOWN_LINK_TYPE) for link_type in range(max(LINK_LAYERS) + 1)],
    np.uint8,
)

ETHER_IPV4, ETHER_IPV6, ETHER_VLAN = 0x0800, 0x86DD, 0x8100
_ETHER_ARP, _ETHER_BRIDGED, _ETHER_PPP, _ETHER_PPPOE = 0x0806, 0x6558, 0x880B, 0x8864
_ETHER_SERVICE_VLAN, _ETHER_OLD_QINQ = 0x88A8, 0x9100
_ETHER_MPLS, _ETHER_MPLS_MULTICAST = 0x8847, 0x8848
_ETHER_AVTP = 0x22F0
_LONGEST_802_3 = 1500
_SNAP_PREFIX, _SNAP_BRIDGE_TUNNEL = 0xAAAA0300, 0x00F8
_PPP_ALL_STATIONS, _CISCO_HDLC = 0xFF03, 0x0F00
_PPP_IPV4, _PPP_IPV6, _PPP_MPLS = 0x21, 0x57, 0x281
_SENT_TO_BROADCAST, _SENT_TO_MULTICAST = 1, 2
_IP_FAMILIES = sum(1 << family for family in (2, 10, 23, 24, 28, 30))  # AF_INET6 varies by system
_NFLOG_PAYLOAD = 9
_AVS_MAGIC = 0x8021100
_WIFI_KIND, _WIFI_CARRIES_DATA, _WIFI_QOS = 0x4F, 0x08, 0x80
_WIFI_TO_DS, _WIFI_BOTH_DS, _WIFI_PROTECTED, _WIFI_ORDER, _WIFI_AGGREGATE = 1, 3, 0x40, 0x80, 0x80


@kernel
def first_layer(link_type: int) -> int:
    if 0 <= link_type < len(_FIRST_LAYERS):
        return u8(_FIRST_LAYERS, link_type)
    return UNKNOWN_LINK_TYPE


@kernel
def ether_layer(ether_type: int) -> int:
    if ether_type == ETHER_IPV4:
        return IPV4
    if ether_type == ETHER_IPV6:
        return IPV6
    if ether_type == _ETHER_ARP:
        return ARP_MESSAGE
    if ether_type in (ETHER_VLAN, _ETHER_SERVICE_VLAN, _ETHER_OLD_QINQ):
        return VLAN
    if ether_type in (_ETHER_MPLS, _ETHER_MPLS_MULTICAST):
        return MPLS
    if ether_type == _ETHER_PPPOE:
        return PPPOE
    if ether_type == _ETHER_PPP:
        return PPP
    if ether_type == _ETHER_BRIDGED:
        return ETHERNET
    if ether_type == _ETHER_AVTP:
        return AVTP
    return LLC if 0 < ether_type <= _LONGEST_802_3 else NOT_IP


@kernel
def read_ethernet(frame: Bytes, at: int, packet: Record) -> tuple[int, int]:
    packet.traits = TO_GROUP * (u8(frame, at) & 1)
    return ether_layer(be16(frame, at + 12)), at + 14


@kernel
def _ppp(frame: Bytes, at: int) -> tuple[int, int]:
    protocol = be16(frame, at)
    if protocol == _PPP_ALL_STATIONS:
        return PPP, at + 2
    if protocol & 0x7FFF == _CISCO_HDLC:  # which ends in an EtherType, just as a VLAN tag does
        return VLAN, at
    if protocol & 0x100:  # an odd first byte is the whole of a compressed field
        protocol, at = protocol >> 8, at - 1
    if protocol == _PPP_IPV4:
        return IPV4, at + 2
    if protocol == _PPP_IPV6:
        return IPV6, at + 2
    return MPLS if protocol == _PPP_MPLS else NOT_IP, at + 2


@kernel
def _wifi_data(frame: Bytes, at: int, held: int, packet: Record) -> tuple[int, int]:
    flags = u8(frame, at + 1)
    if flags & _WIFI_PROTECTED:
        return ENCRYPTED_WIFI, at
    packet.traits = TO_GROUP * (u8(frame, at + (16 if flags & _WIFI_TO_DS else 4)) & 1)
    size = 30 if flags & _WIFI_BOTH_DS == _WIFI_BOTH_DS else 24
    if u8(frame, at) & _WIFI_QOS:
        aggregate = at + size < held and u8(frame, at + size) & _WIFI_AGGREGATE != 0
        size += 6 if flags & _WIFI_ORDER else 2
        if aggregate:  # the first subframe's header has the shape of Ethernet's
            return ETHERNET, at + size
    if at + size < held and u8(frame, at + size) != _SNAP_PREFIX >> 24:
        size += size & 2  # some drivers pad the header to four bytes
    return LLC, at + size


@kernel
def _capture_header(frame: Bytes, layer: int, at: int) -> tuple[int, int]:
    """What a capturing system puts before the frame, or in place of its link header."""
    if layer == LOOPBACK and be16(frame, at) == _CISCO_HDLC:  # as some routers' captures have it
        return PPP, at
    if layer in (LOOPBACK, NFLOG):
        family = u8(frame, at)
        if layer == LOOPBACK:
            family |= u8(frame, at + 3)  # in the byte order of whichever machine captured
        if family >= 32 or not _IP_FAMILIES >> family & 1:
            return NOT_IP, at
        return RAW_IP if layer == LOOPBACK else NFLOG_ATTRIBUTE, at + 4
    if layer == NFLOG_ATTRIBUTE:
        if u8(frame, at + 2) | u8(frame, at + 3) == _NFLOG_PAYLOAD:
            return RAW_IP, at + 4
        little_endian = u8(frame, at + 2) != 0  # attribute types fit in one byte
        following, size = NFLOG_ATTRIBUTE, le16(frame, at) if little_endian else be16(frame, at)
        size = (size + 3) & ~3
    elif layer == PRISM:
        avs = be32(frame, at) >> 4 == _AVS_MAGIC
        little_endian = not avs and le32(frame, at + 4) < be32(frame, at + 4)
        following, size = WIFI, le32(frame, at + 4) if little_endian else be32(frame, at + 4)
    else:
        following = WIFI if layer == RADIOTAP else first_layer(le32(frame, at + 4))
        size = le16(frame, at + 2)
    return following if size >= u8(_HEADER_BYTES, layer) else BAD_LINK_HEADER, at + size


@kernel
def _untyped_header(frame: Bytes, layer: int, at: int) -> tuple[int, int]:
    """Headers that do not name what follows by an EtherType."""
    first = u8(frame, at)
    if layer == RAW_IP:
        return IPV4 if first >> 4 == 4 else IPV6 if first >> 4 == 6 else BAD_IP_VERSION, at
    if layer == LLC:
        return SNAP if first == _SNAP_PREFIX >> 24 else NOT_IP, at
    if layer == PPPOE:
        return PPP if u8(frame, at + 1) == 0 else NOT_IP, at + 6
    if layer == PPP:
        return _ppp(frame, at)
    if layer == WIFI:
        return WIFI_DATA if first & _WIFI_KIND == _WIFI_CARRIES_DATA else NOT_IP, at
    if layer != MPLS:
        return _capture_header(frame, layer, at)
    if not u8(frame, at + 2) & 1:  # not yet the bottom of the stack
        return MPLS, at + 4
    version = u8(frame, at + 4) >> 4
    if version == 0:  # the control word of an Ethernet pseudowire, RFC 4385
        return ETHERNET, at + 8
    return IPV4 if version == 4 else IPV6 if version == 6 else NOT_IP, at + 4


@kernel
def unwrap(frame: Bytes, layer: int, at: int, end: int, packet: Record) -> tuple[int, int]:
    """Read one header, of a frame or tunnel that ran to `end` on the wire."""
    held = min(len(frame), end)
    after = at + u8(_HEADER_BYTES, layer)
    if after > held:
        return cut_or(BAD_LINK_HEADER, after, end), at
    if layer == ETHERNET:
        return read_ethernet(frame, at, packet)
    type_at = after - 2
    if layer in (COOKED, COOKED_2):
        sent_to = u8(frame, at + (1 if layer == COOKED else 10))
        packet.traits = TO_GROUP * (_SENT_TO_BROADCAST <= sent_to <= _SENT_TO_MULTICAST)
        type_at = type_at if layer == COOKED else at
    elif layer == SNAP:
        if be32(frame, at) != _SNAP_PREFIX or be16(frame, at + 4) & ~_SNAP_BRIDGE_TUNNEL:
            return NOT_IP, at
    elif layer == WIFI_DATA:
        return _wifi_data(frame, at, held, packet)
    elif layer != VLAN:
        return _untyped_header(frame, layer, at)
    return ether_layer(be16(frame, type_at)), after
