"""Which flow a packet belongs to, and what it adds to that flow."""

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.icmp import is_icmp, is_reply_or_error, request_type
from vedette.sources.network import layout as flows
from vedette.sources.network.layout import ACK, FIN, IN, OUT, RST, SECOND_US, SYN, TCP_FLAGS
from vedette.sources.network.recent import key_of
from vedette.sources.packets import layout as packets
from vedette.sources.packets.layout import ARP, TCP, Record

# Zeek's defaults, so that the two agree on where a flow ends.
TCP_IDLE_TIMEOUT_US = 300 * SECOND_US
IDLE_TIMEOUT_US = 60 * SECOND_US

_FLAG_COUNT = len(TCP_FLAGS)
ARP_REPLY = 2
_MOST_COUNTED = 2**31 - 2  # one more still fits a counter of 32 bits


@kernel
def has_ports(protocol: int) -> bool:
    return not is_icmp(protocol) and protocol != ARP


@kernel
def network_low(high: int, low: int) -> int:
    """The low word of an address's /24 or /64. It takes arrays too."""
    return (low & ~0xFF) * (high == 0)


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
    if packet.protocol == TCP and packet.tcp_flags & (SYN | ACK) == SYN:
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
        if flags & (SYN | ACK | FIN | RST) == SYN:
            return flows.OPENS_WITH_SYN
        is_reply = flags & RST or flags & (SYN | ACK) == SYN | ACK
        return flows.OPENS_AS_REPLY if is_reply else 0 if flags & ACK else flows.ODD_FLAGS
    is_reply = kind == ARP_REPLY if protocol == ARP else is_reply_or_error(protocol, kind)
    return flows.OPENS_AS_REPLY if is_reply else 0


@kernel
def _tcp_outcome(flow: Record, packet: Record, way: int) -> int:
    flags, traits = packet.tcp_flags, flow.traits
    if flags & (ACK | SYN | RST) == ACK:
        # A lone ACK proves nothing: it may be a probe, or a server's answer to a stray SYN.
        goes_on = way == OUT if traits & flows.OPENS_WITH_SYN else flow.packets[OUT] > 0
        if goes_on or packet.payload_bytes:
            traits |= flows.PROGRESSED
    if traits & flows.PROGRESSED:
        return traits | (flows.CLOSED if flags & (FIN | RST) else 0)
    return traits | (flows.REFUSED if flags & RST and way == IN else 0)


@kernel
def _hold_counters(flow: Record) -> None:
    """A backup or a VPN reaches two billion packets in hours. These stop there, and do not wrap."""
    for way in range(IN + 1):
        flow.data_packets[way] = min(flow.data_packets[way], _MOST_COUNTED)
    for bit in range(_FLAG_COUNT):
        flow.flag_packets[bit] = min(flow.flag_packets[bit], _MOST_COUNTED)


@kernel
def add_packet(flow: Record, packet: Record, way: int, clock_us: int) -> None:
    if flow.packets[OUT] + flow.packets[IN] > _MOST_COUNTED:
        _hold_counters(flow)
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
