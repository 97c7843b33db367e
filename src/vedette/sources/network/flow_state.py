"""Which flow a packet belongs to, and what it adds to that flow."""

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.network import layout as flows
from vedette.sources.network.layout import IN, OUT, SECOND_US, TCP_FLAGS
from vedette.sources.network.recent import key_of
from vedette.sources.packets import layout as packets
from vedette.sources.packets.layout import ARP, ICMP, ICMPV6, TCP, Record

# Zeek's defaults, so that the two agree on where a flow ends.
TCP_IDLE_TIMEOUT_US = 300 * SECOND_US
IDLE_TIMEOUT_US = 60 * SECOND_US

_FIN, _SYN, _RST, _PSH, _ACK, _URG = (1 << bit for bit in range(len(TCP_FLAGS)))
_FLAG_COUNT = len(TCP_FLAGS)
ARP_REPLY = 2
_ECHO_REPLY, _UNREACHABLE, _ECHO, _TIME_EXCEEDED = 0, 3, 8, 11
_TIMESTAMP_REPLY, _INFORMATION_REPLY, _MASK_REPLY = 14, 16, 18
_UNREACHABLE_V6, _FIRST_INFORMATIONAL_V6, _ECHO_REPLY_V6 = 1, 128, 129


@kernel
def is_icmp(protocol: int) -> bool:
    return protocol in (ICMP, ICMPV6)


@kernel
def has_ports(protocol: int) -> bool:
    return not is_icmp(protocol) and protocol != ARP


@kernel
def network_low(high: int, low: int) -> int:
    """The low word of an address's /24 or /64. It takes arrays too."""
    return (low & ~0xFF) * (high == 0)


@kernel
def request_type(protocol: int, icmp_type: int) -> int:
    """The type of the ICMP request that this type answers, or else the type itself."""
    if protocol == ICMPV6:
        return icmp_type - (icmp_type == _ECHO_REPLY_V6)
    if icmp_type == _ECHO_REPLY:
        return _ECHO
    return icmp_type - (icmp_type in (_TIMESTAMP_REPLY, _INFORMATION_REPLY, _MASK_REPLY))


@kernel
def is_unreachable(protocol: int, icmp_type: int) -> bool:
    return is_icmp(protocol) and icmp_type == (
        _UNREACHABLE if protocol == ICMP else _UNREACHABLE_V6
    )


@kernel
def idle_timeout_us(flow: Record) -> int:
    return TCP_IDLE_TIMEOUT_US if flow.protocol == TCP else IDLE_TIMEOUT_US


@kernel
def flow_key(index: Array, packet: Record) -> int:
    """The same both ways, and for an ICMP or ARP request and its reply."""
    protocol, src_port, dst_port = packet.protocol, packet.src_port, packet.dst_port
    if not has_ports(protocol):
        src_port = dst_port = 0 if protocol == ARP else request_type(protocol, src_port)
    src = key_of(index, packet.src_high, packet.src_low)
    dst = key_of(index, packet.dst_high, packet.dst_low)
    return key_of(index, src, src_port << 16 | protocol) + key_of(
        index, dst, dst_port << 16 | protocol
    )


@kernel
def direction_of(flow: Record, packet: Record) -> int:
    same_host = packet.src_low == flow.src_low and packet.src_high == flow.src_high
    same_port = packet.src_port == flow.src_port or not has_ports(packet.protocol)
    return OUT if same_host and same_port else IN


@kernel
def starts_anew(flow: Record, packet: Record, way: int, clock_us: int) -> bool:
    """Whether the packet opens another flow between the same two ends."""
    if not flow.number or clock_us - flow.last_clock_us > idle_timeout_us(flow):
        return True
    if packet.protocol == TCP and packet.tcp_flags & (_SYN | _ACK) == _SYN:
        # A SYN that is sent again keeps its sequence number.
        return packet.detail != flow.detail[way] if flow.packets[way] else way == OUT
    if packet.protocol == ARP:
        # Whoever speaks unasked, or with another MAC, opens a flow, and so is named as its source.
        unasked = way == IN and not (packet.src_port == ARP_REPLY and flow.is_asked)
        return unasked or (flow.packets[way] > 0 and packet.detail != flow.detail[way])
    return False


@kernel
def open_flow(flow: Record, packet: Record, number: int, clock_us: int) -> None:
    """`flow` is blank."""
    flow.src_high, flow.src_low, flow.src_port = packet.src_high, packet.src_low, packet.src_port
    flow.dst_high, flow.dst_low, flow.dst_port = packet.dst_high, packet.dst_low, packet.dst_port
    flow.protocol, flow.first_us = packet.protocol, packet.time_us
    flow.number, flow.last_clock_us = number, clock_us
    traits = _opening_traits(packet.protocol, packet.src_port, packet.tcp_flags)
    flow.traits = traits | (flows.TO_GROUP if packet.traits & packets.TO_GROUP else 0)
    flow.new_traits = flow.traits | flows.FIRST_LOOK


@kernel
def _opening_traits(protocol: int, kind: int, flags: int) -> int:
    if protocol == TCP:
        if flags & (_SYN | _ACK | _FIN | _RST) == _SYN:
            return flows.OPENS_WITH_SYN
        is_reply = flags & _RST or flags & (_SYN | _ACK) == _SYN | _ACK
        return flows.OPENS_AS_REPLY if is_reply else 0 if flags & _ACK else flows.ODD_FLAGS
    if protocol == ICMP:
        is_reply = request_type(protocol, kind) != kind or kind in (_UNREACHABLE, _TIME_EXCEEDED)
    elif protocol == ICMPV6:
        is_reply = kind == _ECHO_REPLY_V6 or kind < _FIRST_INFORMATIONAL_V6
    else:
        is_reply = protocol == ARP and kind == ARP_REPLY
    return flows.OPENS_AS_REPLY if is_reply else 0


@kernel
def _tcp_outcome(flow: Record, packet: Record, way: int) -> int:
    flags, traits = packet.tcp_flags, flow.traits
    if flags & (_ACK | _SYN | _RST) == _ACK:
        # A lone ACK proves nothing: it may be a probe, or a server's answer to a stray SYN.
        goes_on = way == OUT if traits & flows.OPENS_WITH_SYN else flow.packets[OUT] > 0
        if goes_on or packet.payload_bytes:
            traits |= flows.PROGRESSED
    if traits & flows.PROGRESSED:
        return traits | (flows.CLOSED if flags & (_FIN | _RST) else 0)
    return traits | (flows.REFUSED if flags & _RST and way == IN else 0)


@kernel
def add_packet(flow: Record, packet: Record, way: int, clock_us: int) -> None:
    traits = flow.traits | (flows.PROGRESSED if way == IN else 0)
    if packet.traits & packets.LATER_FRAGMENT:
        traits = flow.traits | flows.FRAGMENTED
    elif packet.protocol == TCP:
        traits = _tcp_outcome(flow, packet, way)
        for bit in range(_FLAG_COUNT):
            flow.flag_packets[bit] += packet.tcp_flags >> bit & 1
    elif packet.protocol == ARP:
        flow.is_asked = packet.src_port != ARP_REPLY
    flow.new_traits |= traits & ~flow.traits
    flow.traits = traits

    gap_us = clock_us - flow.last_clock_us
    flow.time_us, flow.last_clock_us = packet.time_us, clock_us
    flow.duration_us += gap_us
    flow.max_gap_us = max(flow.max_gap_us, gap_us)
    flow.squared_gaps_us += float(gap_us) * gap_us

    if not flow.packets[way]:
        flow.detail[way] = packet.detail
    flow.packets[way] += 1
    flow.new_packets[way] += 1
    flow.ip_bytes[way] += packet.ip_bytes
    flow.wire_bytes[way] += packet.wire_bytes
    flow.payload_bytes[way] += packet.payload_bytes
    flow.new_payload_bytes[way] += packet.payload_bytes
    flow.data_packets[way] += packet.payload_bytes > 0
    flow.max_ip_bytes[way] = max(flow.max_ip_bytes[way], packet.ip_bytes)
    flow.squared_ip_bytes += float(packet.ip_bytes) * packet.ip_bytes
