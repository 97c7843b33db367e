"""Suricata's EVE flow events. Their bytes include link headers, and they do not count payload."""

from vedette.compiler.native import kernel
from vedette.graph import Array
from vedette.sources.flow_logs import cells, flows
from vedette.sources.network import layout
from vedette.sources.network.layout import ACK, FIN, IN, OUT, PSH, RST, SYN
from vedette.sources.packets.layout import TCP, Bytes, Record

_VLAN_BYTES, _COMMA = 4, ord(",")
_USUAL_OPTION_BYTES = 12  # TCP timestamps; more than Ethernet's padding of a bare segment, too
_SYN_OPTION_BYTES = 12  # what a SYN may have beyond those


@kernel
def _tcp_payload_bytes(beyond_headers: int, packets: int, flags: int, all_flags: int) -> int:
    beyond_options = beyond_headers - packets * _USUAL_OPTION_BYTES
    if flags & PSH and flags & ACK:
        return max(beyond_options, 1)
    # Suricata records no flags for a connection whose start it missed.
    return 0 if all_flags else max(beyond_options - packets * _SYN_OPTION_BYTES, 0)


@kernel
def _tcp_traits(flow: Record, sent: int, received: int, is_flipped: bool) -> int:
    """Each side's flags are those of all its packets together."""
    has_data = flow.payload_bytes[OUT] + flow.payload_bytes[IN] > 0
    is_lone_reply = sent & (SYN | ACK) == SYN | ACK and not flow.packets[IN] and not has_data
    opens_with_syn = sent & SYN != 0 and not is_lone_reply
    if sent & SYN:
        # An ACK bit that could be that of a reset alone says nothing, unless there was a SYN-ACK.
        went_on = opens_with_syn and sent & ACK != 0 and (not sent & RST or received & SYN != 0)
    else:
        went_on = flow.packets[OUT] > 1 and flow.packets[IN] > 0 and not received & RST
    was_reset = (sent if is_flipped else received) & RST != 0
    return (
        layout.OPENS_WITH_SYN * opens_with_syn
        | layout.OPENS_AS_REPLY * (is_flipped or is_lone_reply or sent & ~ACK == RST)
        | layout.ODD_FLAGS * (sent != 0 and not sent & (SYN | ACK | RST))
        | flows.tcp_outcome(flow, went_on, was_reset, (sent | received) & (FIN | RST) != 0)
    )


@kernel
def complete(flow: Record, numbers: Array, vlans: Bytes, sent: int, received: int) -> None:
    """With its totals and traits. `sent` and `received` are the TCP flags of the log's source."""
    link_bytes, header_bytes = flows.ETHERNET_BYTES, flows.header_bytes(flow)
    for at in range(len(vlans)):
        link_bytes += _VLAN_BYTES * (at == 0 or vlans[at] == _COMMA)
    for way in range(IN + 1):
        packets, wire_bytes = numbers[cells.PACKETS + way], numbers[cells.WIRE_BYTES + way]
        payload_bytes = max(wire_bytes - packets * (link_bytes + header_bytes), 0)
        flow.packets[way], flow.wire_bytes[way] = packets, wire_bytes
        flow.ip_bytes[way] = payload_bytes + packets * header_bytes
        if flow.protocol == TCP:
            flags = sent if way == OUT else received
            payload_bytes = _tcp_payload_bytes(payload_bytes, packets, flags, sent | received)
        flow.payload_bytes[way] = payload_bytes
    # Picking a connection up at its SYN-ACK, Suricata makes the sender the server.
    is_flipped = received & SYN != 0 and not sent & SYN
    flows.finish(flow, is_flipped, _tcp_traits(flow, sent, received, is_flipped))
