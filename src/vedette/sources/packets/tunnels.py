"""Find what a tunnel carries: its first layer and where that starts, or else an outcome."""

from vedette.compiler.native import kernel
from vedette.compiler.native.memory import be16, u8
from vedette.sources.packets.layout import TCP, UDP, Bytes, Record
from vedette.sources.packets.links import ETHERNET, IPV4, IPV6, MPLS, RAW_IP, ether_layer
from vedette.sources.packets.outcomes import BAD_TUNNEL_HEADER, DECODED, cut_or
from vedette.sources.packets.transport import UDP_BYTES

_IP_IN_IP, _IPV6_IN_IP, _GRE, _MPLS_IN_IP = 4, 41, 47, 137
_GTP_U_PORT, _VXLAN_PORT, _GENEVE_PORT, _LINUX_VXLAN_PORT = 2152, 4789, 6081, 8472
_GRE_BYTES, _UDP_TUNNEL_BYTES = 4, 8
_GRE_CHECKSUM, _GRE_ROUTING, _GRE_KEY, _GRE_SEQUENCE = 0x8000, 0x4000, 0x2000, 0x1000
_GRE_ACKNOWLEDGES, _GRE_VERSION = 0x80, 7
_ERSPAN, _ERSPAN_2_BYTES, _ERSPAN_3, _ERSPAN_3_BYTES = 0x88BE, 8, 0x22EB, 12
_VXLAN_HAS_NETWORK = 0x08
_GTP_KIND, _GTP_1_USER_DATA = 0xF0FF, 0x30FF
_GTP_HAS_OPTIONS, _GTP_HAS_EXTENSION = 0x07, 0x04


@kernel
def _gre(frame: Bytes, at: int, end: int) -> tuple[int, int]:
    """RFC 2784 and 2890, PPTP's version 1 of RFC 2637, and the three kinds of ERSPAN."""
    held = min(len(frame), end)
    if at + _GRE_BYTES > held:
        return cut_or(BAD_TUNNEL_HEADER, at + _GRE_BYTES, end), at
    flags, carried = be16(frame, at), be16(frame, at + 2)
    numbered, pptp = flags & _GRE_SEQUENCE != 0, flags & _GRE_VERSION == 1
    if flags & _GRE_ROUTING or flags & _GRE_VERSION > 1 or (pptp and not numbered):
        return DECODED, at
    fields = (flags & _GRE_CHECKSUM != 0) + (flags & _GRE_KEY != 0) + numbered
    at += _GRE_BYTES + 4 * (fields + (pptp and flags & _GRE_ACKNOWLEDGES != 0))
    if carried == _ERSPAN:
        return ETHERNET, at + _ERSPAN_2_BYTES * numbered  # type I has no header of its own
    if carried != _ERSPAN_3:
        return ether_layer(carried), at
    at += _ERSPAN_3_BYTES
    if at > held:
        return cut_or(BAD_TUNNEL_HEADER, at, end), at
    return ETHERNET, at + 8 * (u8(frame, at - 1) & 1)  # an optional subheader


@kernel
def _over_udp(frame: Bytes, at: int, held: int, port: int) -> tuple[int, int]:
    """Anyone may use these ports, so a header that does not fit is no fault."""
    after = at + _UDP_TUNNEL_BYTES
    if after > held:
        return DECODED, at
    first = u8(frame, at)
    if port == _GENEVE_PORT:  # RFC 8926: version 0, and the length of the options
        return ether_layer(be16(frame, at + 2)) if first >> 6 == 0 else DECODED, after + first * 4
    if port != _GTP_U_PORT:  # RFC 7348
        return ETHERNET if first & _VXLAN_HAS_NETWORK else DECODED, after
    if be16(frame, at) & _GTP_KIND != _GTP_1_USER_DATA:  # 3GPP TS 29.281, section 5
        return DECODED, at
    if first & _GTP_HAS_OPTIONS:
        after += 4
    # Each extension starts with its length, and ends with the type of the next.
    while first & _GTP_HAS_EXTENSION and after < held and u8(frame, after - 1):
        if u8(frame, after) == 0:
            return DECODED, at
        after += u8(frame, after) * 4
    return RAW_IP, after


@kernel
def may_be_tunnel(packet: Record) -> bool:
    protocol, port = packet.protocol, packet.dst_port
    if protocol == UDP:
        return port in (_GTP_U_PORT, _VXLAN_PORT, _GENEVE_PORT, _LINUX_VXLAN_PORT)
    return protocol != TCP and protocol in (_IP_IN_IP, _IPV6_IN_IP, _GRE, _MPLS_IN_IP)


@kernel
def open_tunnel(frame: Bytes, at: int, end: int, packet: Record) -> tuple[int, int]:
    """Look into the IP payload at `at`. The outcome DECODED says that it is no tunnel after all."""
    protocol = packet.protocol
    if protocol == UDP:
        return _over_udp(frame, at + UDP_BYTES, min(len(frame), end), packet.dst_port)
    if protocol == _GRE:
        return _gre(frame, at, end)
    return IPV4 if protocol == _IP_IN_IP else IPV6 if protocol == _IPV6_IN_IP else MPLS, at
