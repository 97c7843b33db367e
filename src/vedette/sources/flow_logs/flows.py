"""What the flows of every log share: the opener comes first, with the traits that packets give."""

from vedette.compiler.native import kernel
from vedette.sources import icmp
from vedette.sources.network import layout
from vedette.sources.network.layout import IN, OUT
from vedette.sources.packets.layout import IPV4_MAPPED, TCP, UDP, Record

ETHERNET_BYTES = 14
_IPV4_BYTES, _IPV6_BYTES, _TCP_BYTES, _UDP_OR_ICMP_BYTES = 20, 40, 20, 8
_BROADCAST, _MULTICAST_NIBBLE, _MULTICAST_V6_BYTE = 0xFFFFFFFF, 0xE, 0xFF


@kernel
def is_ipv4(flow: Record) -> bool:
    return flow.src_high == 0 and flow.src_low >> 32 == IPV4_MAPPED >> 32


@kernel
def header_bytes(flow: Record) -> int:
    """Of a packet with no options."""
    transport_bytes = _TCP_BYTES if flow.protocol == TCP else _UDP_OR_ICMP_BYTES
    return (_IPV4_BYTES if is_ipv4(flow) else _IPV6_BYTES) + transport_bytes


@kernel
def tcp_outcome(flow: Record, went_on: bool, was_reset: bool, has_end: bool) -> int:
    """`was_reset` by the other side; `has_end` if either side sent a FIN or a reset."""
    if went_on or flow.payload_bytes[OUT] + flow.payload_bytes[IN] > 0:
        return layout.PROGRESSED | layout.CLOSED * has_end
    return layout.REFUSED * was_reset


@kernel
def _is_to_group(flow: Record) -> bool:
    """A log has no netmask: an unanswered datagram to x.x.x.255 is taken for a broadcast."""
    if not is_ipv4(flow):
        return flow.dst_high >> 56 & 0xFF == _MULTICAST_V6_BYTE
    address = flow.dst_low & _BROADCAST
    if flow.protocol == UDP and not flow.packets[IN] and address & 0xFF == 0xFF:
        return True
    return address == _BROADCAST or address >> 28 == _MULTICAST_NIBBLE


@kernel
def _turn_round(flow: Record) -> None:
    flow.src_high, flow.dst_high = flow.dst_high, flow.src_high
    flow.src_low, flow.dst_low = flow.dst_low, flow.src_low
    flow.src_port, flow.dst_port = flow.dst_port, flow.src_port
    for total in (flow.packets, flow.ip_bytes, flow.wire_bytes, flow.payload_bytes):
        total[OUT], total[IN] = total[IN], total[OUT]


@kernel
def finish(flow: Record, is_flipped: bool, tcp_traits: int) -> None:
    """`is_flipped` if the log's source is not who sent the first packet."""
    if is_flipped:
        _turn_round(flow)
    if icmp.has_counterpart(flow.protocol, flow.src_port):  # Zeek writes that in place of the code
        flow.dst_port = 0
    flow.packets[OUT] = max(flow.packets[OUT], 1)  # Zeek does not count those with a bad checksum
    traits = tcp_traits
    if flow.protocol != TCP:
        is_reply = icmp.is_reply_or_error(flow.protocol, flow.src_port)
        traits = layout.PROGRESSED * (flow.packets[IN] > 0) | layout.OPENS_AS_REPLY * is_reply
    flow.traits = traits | layout.TO_GROUP * _is_to_group(flow) | layout.FROM_LOG
